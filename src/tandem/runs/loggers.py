"""Writes metric rows to `metrics.jsonl` and to TensorBoard."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import msgspec

from tandem import storage
from tandem.errors import require_extra


def read_metrics(path: Path) -> list[dict[str, float]]:
    """Return the rows of the metrics file at `path`, skipping truncated or corrupt lines."""
    rows = []
    for line in storage.read_bytes(path).splitlines():
        with suppress(ValueError, RecursionError):
            if "steps" in (row := msgspec.convert(json.loads(line), dict[str, int | float])):
                rows.append(row)
    return rows


class MetricsFile:
    """Appends to the file at `path`, after dropping the rows past `steps`, which will recur."""

    def __init__(self, path: Path, steps: int):
        self._path, rows = path, read_metrics(path) if path.exists() else []
        lines = (json.dumps(row) + "\n" for row in rows if row["steps"] <= steps)
        storage.write_atomically(path, "".join(lines).encode())

    def write_row(self, row: Mapping[str, float]) -> None:
        """Append `row` as one line."""
        storage.append_bytes(self._path, (json.dumps(row) + "\n").encode())


def import_tensorboard() -> ModuleType:
    """Return tensorboardX, or raise `MissingExtraError`."""
    with require_extra("tensorboard"):
        import tensorboardX
    return tensorboardX


class TensorBoard:
    """Writes an event file in `directory`, which supersedes the events past `steps`.

    Writes are synchronous: `SummaryWriter` blocks forever after an I/O error in its thread.
    """

    def __init__(self, directory: Path, steps: int):
        self._directory, self._library = directory, import_tensorboard()
        with storage.translate_write_errors(directory):
            directory.mkdir(exist_ok=True)
            self._writer = self._library.event_file_writer.EventsWriter(str(directory / "events"))
        session_log = self._library.proto.event_pb2.SessionLog
        self._write_event(steps + 1, file_version="brain.Event:2")
        self._write_event(steps + 1, session_log=session_log(status=session_log.START))

    def write_row(self, row: Mapping[str, float]) -> None:
        """Add each value of `row` as a scalar at `row["steps"]`."""
        for name, value in row.items():
            if name != "steps":
                summary = self._library.summary.scalar(name, value)
                self._write_event(int(row["steps"]), summary=summary)

    def close(self) -> None:
        """Close the event file."""
        with storage.translate_write_errors(self._directory):
            self._writer.close()

    def _write_event(self, step: int, **fields: object) -> None:
        event = self._library.proto.event_pb2.Event(wall_time=time.time(), step=step, **fields)
        with storage.translate_write_errors(self._directory):
            self._writer.write_event(event)
            self._writer.flush()
