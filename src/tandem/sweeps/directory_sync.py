"""Replicates a run directory between machines as a sequence of deltas."""

from pathlib import Path
from typing import NamedTuple

from tandem import storage

CHECKPOINT_STATE_FILE = Path("checkpoint", "state.safetensors")


class DirectoryDelta(NamedTuple):
    """The changes to a directory, by relative path."""

    written_files: dict[Path, bytes]
    deleted_files: list[Path]

    def apply_to(self, directory: Path) -> None:
        """Apply the changes in a checkpoint's write order, so `directory` is always resumable."""
        for path in sorted(
            self.written_files,
            key=lambda path: ("rows" not in path.name, path != CHECKPOINT_STATE_FILE),
        ):
            with storage.translate_write_errors(directory):
                (directory / path).parent.mkdir(parents=True, exist_ok=True)
            storage.write_atomically(directory / path, self.written_files[path])
        with storage.translate_write_errors(directory):
            for path in self.deleted_files:
                (directory / path).unlink(missing_ok=True)


class DirectoryMonitor:
    """Detects changes to `directory`. The first delta contains all of its files."""

    def __init__(self, directory: Path):
        self._directory = directory
        self._collected_versions: dict[Path, tuple[int, ...]] = {}

    def has_new_checkpoint(self) -> bool:
        """Return whether a checkpoint has been written since the last delta."""
        version = self._read_versions().get(CHECKPOINT_STATE_FILE)
        return version != self._collected_versions.get(CHECKPOINT_STATE_FILE)

    def collect_delta(self) -> DirectoryDelta:
        """Return the changes since the last call."""
        previous_versions, versions = self._collected_versions, self._read_versions()
        self._collected_versions = versions
        written_files = {
            path: storage.read_bytes(self._directory / path)
            for path, version in versions.items()
            if previous_versions.get(path) != version
        }
        return DirectoryDelta(written_files, list(previous_versions.keys() - versions.keys()))

    def _read_versions(self) -> dict[Path, tuple[int, ...]]:
        statuses = {file: file.stat() for file in self._directory.rglob("[!.]*") if file.is_file()}
        return {
            file.relative_to(self._directory): (status.st_ino, status.st_mtime_ns, status.st_size)
            for file, status in statuses.items()
            if file.name != "lock"
        }
