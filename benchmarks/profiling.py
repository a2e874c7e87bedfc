"""Time, memory and disk measurements of the current process."""

import json
import resource
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median


def get_peak_megabytes() -> int:
    """Return the peak resident set size, in MiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def measure_median_seconds(function: Callable[[], object], call_count: int = 200) -> float:
    """Return the median wall time of `call_count` calls, after one warm-up call."""
    function()
    return median(timeit.repeat(function, number=1, repeat=call_count))


def measure_storage(run_directory: str) -> dict[str, int]:
    """Return the peak resident set size and the size of `run_directory`, in 10^6 bytes."""
    disk_bytes = sum(path.stat().st_size for path in Path(run_directory).rglob("*"))
    return {
        "peak_megabytes": get_peak_megabytes() * 2**20 // 10**6,
        "disk_megabytes": disk_bytes // 10**6,
    }


def read_metrics(path: Path) -> list[dict]:
    """Return the complete lines of a `metrics.jsonl`, which may be in use or not exist yet."""
    return list(map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else []))
