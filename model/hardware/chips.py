"""How many compute units a GPU has, and how many workgroups each holds. No proof reads this."""

from __future__ import annotations

from ldsproof.model.hardware.facts import Evidence, documented, unknown
from ldsproof.model.hardware.targets import SIMDS, Target
from ldsproof.model.rounding import round_up

COMPUTE_UNITS: dict[str, tuple[int, Evidence]] = {
    "gfx942": (304, documented("GPU specifications")),  # MI325X
    "gfx950": (256, documented("GPU specifications")),  # MI350X and MI355X
    "gfx1250": (256, unknown("GPU specifications")),  # that of gfx950, for want of any
}


def occupancy(gpu: Target, waves: int, lds_bytes: int) -> int:
    """Workgroups on one compute unit, as far as LDS and wave slots limit them."""
    return min(SIMDS * gpu.wave_slots // waves, gpu.lds_bytes // round_up(lds_bytes, gpu.lds_granule))


def room(gpu: Target, waves: int, registers: int, lds_bytes: int) -> int:
    """The same, as registers limit them too."""
    most = occupancy(gpu, waves, lds_bytes)
    return sum(gpu.registers_per_wave(count * waves) >= registers for count in range(1, most + 1))
