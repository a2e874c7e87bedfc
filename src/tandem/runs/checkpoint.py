"""Incremental checkpoints, whose cost does not grow with the replay buffer.

New buffer rows go into separate files. Replacing the state file, which lists the row files, is the
atomic commit, so a crash at any point leaves a complete checkpoint.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tandem import storage
from tandem.errors import SettingError, StorageError
from tandem.settings import JsonObject

if TYPE_CHECKING:
    from tandem.loops.interfaces import Resumable

# Serialising a file takes several times its size in memory.
MAX_ROW_FILE_BYTES = 8_000_000


@dataclass(frozen=True)
class CheckpointMetadata:
    """The metadata of the state file."""

    run: JsonObject
    trainer: JsonObject
    spans: list[tuple[int, int]]
    """The start and stop index of each row file."""


class Checkpoint:
    """Reads and writes the checkpoint in `directory`.

    Attributes:
        run_metadata: The run's metadata in the checkpoint that existed at construction, or None.
    """

    def __init__(self, directory: Path):
        self._directory = directory
        self._state_file = directory / "state.safetensors"
        self._spans: list[tuple[int, int]] = []
        self._trainer_state: storage.Payload | None = None
        self.run_metadata: JsonObject | None = None
        if self._state_file.exists():
            payload = storage.read_payload(self._state_file, "checkpoint")
            with storage.translate_format_errors(self._state_file):
                metadata = msgspec.convert(payload.metadata, CheckpointMetadata)
            self.run_metadata, self._spans = metadata.run, metadata.spans
            self._trainer_state = storage.Payload(metadata.trainer, payload.arrays)

    def restore_trainer(self, trainer: Resumable) -> None:
        """Load the stored rows and state into `trainer`, if there is a checkpoint."""
        if self._trainer_state is None:
            return
        for start, stop in self._spans:
            rows = storage.read_payload(self._get_row_file(start, stop), "rows")
            trainer.buffer.import_rows(start, rows.arrays)
        try:
            trainer.set_state(self._trainer_state)
        except storage.MismatchError as error:
            raise SettingError(
                f"{self._directory.parent} holds a run with other networks or optimisers: {error}. "
                "Pass the original networks, or choose another out."
            ) from None

    def save_trainer(self, trainer: Resumable, run_metadata: JsonObject) -> None:
        """Write the new rows of `trainer`, commit its state, and delete the evicted rows."""
        state, buffer = trainer.get_state(), trainer.buffer
        spans = [(start, stop) for start, stop in self._spans if stop > buffer.first_index]
        start = spans[-1][1] if spans else buffer.first_index
        try:
            while start < buffer.count:
                stop = min(start + MAX_ROW_FILE_BYTES // buffer.row_bytes + 1, buffer.count)
                rows = storage.Payload({}, buffer.export_rows(start, stop))
                storage.write_payload(self._get_row_file(start, stop), "rows", rows)
                spans.append((start, stop))
                start = stop
            metadata = vars(CheckpointMetadata(run_metadata, state.metadata, spans))
            payload = storage.Payload(metadata, state.arrays)
            storage.write_payload(self._state_file, "checkpoint", payload)
        except StorageError:
            self._delete_unlisted_rows()
            raise
        self._spans = spans
        self._delete_unlisted_rows()

    def _delete_unlisted_rows(self) -> None:
        listed_files = {self._get_row_file(*span) for span in self._spans}
        with storage.translate_write_errors(self._directory):
            for file in set(self._directory.glob("*rows-*")) - listed_files:
                file.unlink()

    def _get_row_file(self, start: int, stop: int) -> Path:
        return self._directory / f"rows-{start:d}-{stop:d}.safetensors"
