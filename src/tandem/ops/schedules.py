"""Decay schedules, from 1 at the start of a run to a final factor at its horizon."""

import math
from typing import Literal

Schedule = Literal["constant", "linear", "cosine"]


def compute_decay_factor(schedule: Schedule, progress: float, final: float) -> float:
    """Return the factor of `schedule`: 1 at `progress` 0, and `final` from `progress` 1 on."""
    progress = min(progress, 1.0)
    remaining = {
        "constant": 1.0,
        "linear": 1 - progress,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
    }[schedule]
    return 1 - (1 - final) * (1 - remaining)
