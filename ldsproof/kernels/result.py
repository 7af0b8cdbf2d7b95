"""The formula that a contract gives for each element of D."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ldsproof.audit.launch import BROADCAST_ROLES, Launch, Scalar
from ldsproof.audit.reference import limits
from ldsproof.model.reals import ACTIVATIONS, Real, Result, real, result_of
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
    activation, dtype = launch.activation, next(region.dtype for region in regions if region.role == "D")

    def activated(value: Real) -> Real:
        if not activation:
            return value
        return ACTIVATIONS[activation.name](value, *(float(np.float32(x)) for x in activation.numbers))

    ends = None if dtype == "i32" else limits(dtype, launch.clamp)
    return Result(result_of(given, activated, ends), dtype, launch.rounding)
