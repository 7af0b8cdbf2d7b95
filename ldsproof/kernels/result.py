"""The formula that a contract gives for each element of D."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ldsproof.audit.launch import BROADCAST_ROLES, Launch, Scalar
from ldsproof.audit.reference import limits
from ldsproof.model.reals import Result, addend_of, finished, product_of, real
from ldsproof.prove.lift.launches import Region


def result_under(launch: Launch, regions: Sequence[Region]) -> Result:
    """The scales of an operand are part of it if they are floats, and each covers all of K."""
    scalars = [arg.role for arg in launch.args if isinstance(arg, Scalar) and arg.role]
    given = {role: real(launch.factor(role, 1)) for role in scalars}
    for region in regions:
        is_wide = region.dtype in ("f32", "f16", "bf16") and region.shape and region.shape[-1].number == 1
        if (
            region.role in BROADCAST_ROLES
            or (region.role == "C" and launch.factor("beta", 0))
            or (region.role in ("scaleA", "scaleB") and is_wide)
        ):
            given[region.role] = real(region.role) * given.get(region.role, 1)
    value = product_of(given) + addend_of(given) if "C" in given else product_of(given)
    asked, dtype = launch.activation, next(region.dtype for region in regions if region.role == "D")
    activation = (asked.name, np.array(asked.numbers, np.float32).tolist()) if asked else None
    ends = None if dtype == "i32" else limits(dtype, launch.clamp)
    return Result(
        finished(value, given, activation, ends), dtype, launch.rounding, launch.tensors["D"].fill == 0
    )
