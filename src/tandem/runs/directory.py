"""The files of a run directory, and its lock."""

from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from tandem import storage
from tandem.errors import StorageError
from tandem.runs.checkpoint import Checkpoint
from tandem.settings import JsonObject


class RunDirectory(ExitStack):
    """Creates nothing before `checkpoint` is first used, so invalid input leaves no files."""

    def __init__(self, path: Path):
        super().__init__()
        self.path = path
        self.config_file = path / storage.CONFIG_FILE
        self.metrics_file = path / storage.METRICS_FILE
        self.latest_policy_file = path / storage.LATEST_POLICY_FILE
        self.best_policy_file = path / storage.BEST_POLICY_FILE
        self._checkpoint_directory = path / storage.CHECKPOINT_DIRECTORY

    def read_run_metadata(self) -> JsonObject | None:
        """Return the metadata of the stored run, and lock the directory, if there is such a run."""
        return self.checkpoint.run_metadata if self._checkpoint_directory.is_dir() else None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The run's checkpoint. The first use locks the directory against other processes."""
        if not self._checkpoint_directory.is_dir():
            self._require_no_results()
        self.enter_context(lock_directory(self._checkpoint_directory / "lock", self.path))
        checkpoint = Checkpoint(self._checkpoint_directory)
        if checkpoint.run_metadata is None:
            self._require_no_results()
        return checkpoint

    def require_unchanged(self, expected_metadata: JsonObject) -> None:
        """Lock the directory, and raise if a run was stored since `read_run_metadata`."""
        if self.checkpoint.run_metadata and not expected_metadata:
            raise StorageError(
                f"Another process started a run in {self.path}. "
                "Repeat this call to resume it, or choose another out."
            )

    def delete_best_policy(self) -> None:
        """Delete the file of the best policy, if it exists."""
        with storage.translate_write_errors(self.best_policy_file):
            self.best_policy_file.unlink(missing_ok=True)

    def _require_no_results(self) -> None:
        files = self.latest_policy_file, self.best_policy_file, self.metrics_file, self.config_file
        for file in files:
            if file.exists():
                raise StorageError(
                    f"{self.path} has {file.name} but no checkpoint to resume from, and training "
                    "would overwrite it. Choose another out."
                )


def lock_directory(lock_file: Path, directory: Path) -> AbstractContextManager[object]:
    """Acquire `lock_file`, which guards `directory`, or raise `StorageError` without waiting."""
    with storage.translate_write_errors(directory):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(lock_file, blocking=False).acquire()
        except Timeout:
            raise StorageError(
                f"Another process is training in {directory}. Wait for it, or choose another out."
            ) from None
