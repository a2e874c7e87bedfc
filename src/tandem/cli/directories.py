"""The default output directory of the commands that train."""

import re
import secrets
import time
from pathlib import Path


def make_run_directory_name(algorithm_name: str, task_name: str) -> Path:
    """Return a unique path under `runs/` for a run of `algorithm_name` on `task_name`."""
    task_name = re.sub(r"[^\w.-]+", "-", task_name)
    timestamp = time.strftime("%Y%m%d-%H%M%S")
    return Path("runs", f"{algorithm_name}-{task_name}-{timestamp}-{secrets.token_hex(2)}")
