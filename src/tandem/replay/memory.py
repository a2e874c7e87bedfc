"""Rejects a replay buffer that would not fit in memory, before it is filled."""

from contextlib import suppress
from pathlib import Path

import psutil

from tandem.errors import SettingError

MAX_MEMORY_FRACTION = 0.8


def require_memory(row_count: int, row_bytes: int) -> None:
    """Raise `SettingError` if `row_count` rows of `row_bytes` exceed the usable memory."""
    memory = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # A container may allow less than the machine has.
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    usable_bytes = int(MAX_MEMORY_FRACTION * memory)
    if row_count * row_bytes > usable_bytes:
        raise SettingError(
            f"A replay of {row_count:,} transitions needs {row_count * row_bytes / 1e9:,.1f} GB, "
            f"and this machine has {memory / 1e9:.1f} GB of memory. "
            f"Set replay_size to {usable_bytes // row_bytes:,} or less (on-policy: rollout_steps)."
        )
