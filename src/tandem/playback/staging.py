"""Builds an output directory under a hidden name, so that it appears complete or not at all."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tandem import storage

PREFIX = ".recording-"
LOCK_FILE = "lock"


@contextmanager
def stage_directory(out: Path) -> Iterator[Path]:
    """Yield an unused path beside `out`, and rename it to `out` unless the block raises."""
    with ExitStack() as stack:
        with storage.translate_write_errors(out):
            out.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned_directories(out.parent)
            # The environment may change the working directory.
            target = out.absolute()
            temporary_directory = Path(tempfile.mkdtemp(prefix=PREFIX, dir=target.parent))
            stack.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
            stack.enter_context(FileLock(temporary_directory / LOCK_FILE))
        yield temporary_directory / "dataset"
        with storage.translate_write_errors(out):
            (temporary_directory / "dataset").replace(target)


def _remove_abandoned_directories(parent: Path) -> None:
    """Remove what killed processes left in `parent`. A running process holds its lock."""
    for directory in parent.glob(f"{PREFIX}*"):
        if re.fullmatch(r"\w{8}", directory.name.removeprefix(PREFIX)):
            with suppress(OSError), FileLock(directory / LOCK_FILE, blocking=False):
                shutil.rmtree(directory)
