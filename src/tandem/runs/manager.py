"""The run manager, which the step-budget loop and the seconds-budget branching loop share."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Protocol, Self

from tandem.errors import DivergedError, Error
from tandem.runs.config import write_config
from tandem.runs.directory import RunDirectory
from tandem.runs.identity import require_same_identity, restore_settings
from tandem.runs.loggers import MetricsFile, TensorBoard
from tandem.runs.progress import ProgressDisplay
from tandem.runs.signals import SignalGuard
from tandem.settings import JsonObject, Settings
from tandem.storage import expand_path

if TYPE_CHECKING:
    from tandem.loops.interfaces import Resumable

logger = logging.getLogger("tandem")


class RunLoop(Protocol):
    """What `RunManager.supervise_loop` needs from a training loop."""

    @property
    def steps(self) -> int:
        """The current value of the key `steps` in `metrics.jsonl`."""

    def get_metadata(self) -> JsonObject:
        """Return the loop's state, which a later call finds in `RunManager.stored_metadata`."""

    def save_outputs(self, directory: RunDirectory) -> None:
        """Write the policy file and any other results. This follows each checkpoint."""


class RunManager(ExitStack):
    """Owns a run's directory, lock, identity, checkpoints, metrics, signals, clock and progress.

    Enter it, then call `restore_settings`, `restore_trainer` and `supervise_loop` in that order.

    Args:
        out: The run directory. With None, nothing is read or written.
        algorithm_name: The algorithm that a stored run must have.

    Attributes:
        stored_metadata: What `RunLoop.get_metadata` returned at the last checkpoint of an earlier
            call, with the run's `identity`. It is empty for a new run.
        checkpoint_seconds: The interval between checkpoints. A loop may change it at any time.
        progress: The display that `supervise_loop` opened, if any.
    """

    def __init__(self, out: str | os.PathLike[str] | None, algorithm_name: str):
        super().__init__()
        self.directory = None
        self.stored_metadata: JsonObject = {}
        if out is not None:
            self.directory = self.enter_context(RunDirectory(expand_path(out)))
        self.signals = SignalGuard()
        self.checkpoint_seconds = 0.0
        self.progress: ProgressDisplay | None = None
        self._identity: JsonObject = {"algorithm": algorithm_name}
        self._metric_writers: list[MetricsFile | TensorBoard] = []
        self._start_time = self._checkpoint_time = time.monotonic()

    def __enter__(self) -> Self:
        # Locks before any environment exists, so that a second process sends nothing to hardware.
        with ExitStack() as on_error:
            on_error.callback(self.close)
            if self.directory:
                self.stored_metadata = self.directory.read_run_metadata() or {}
            self.require_identity(self._identity)
            on_error.pop_all()
        return self

    @property
    def stored_identity(self) -> JsonObject:
        """The identity and the settings of the stored run. It is empty for a new run."""
        return self.stored_metadata.get("identity", {})

    @property
    def elapsed_seconds(self) -> float:
        """The wall time of the run over all calls, from `supervise_loop` onwards."""
        return time.monotonic() - self._start_time

    def require_identity(self, identity: Mapping[str, object]) -> None:
        """Raise `SettingError` if the stored run differs in a key of `identity`, else record it.

        A key that the stored run lacks is not compared: the run is older than that key.
        """
        if self.directory and (stored := self.stored_identity):
            comparable = {name: value for name, value in identity.items() if name in stored}
            require_same_identity(self.directory.path, "run", stored, comparable)
        self.record_identity(identity)

    def record_identity(self, identity: Mapping[str, object]) -> None:
        """Add JSON values to the run's identity, without comparing them with the stored run."""
        self._identity |= identity

    def restore_settings[T: Settings](self, settings: T) -> T:
        """Return the stored run's settings, or `settings` for a new run.

        Raises:
            SettingError: A setting that the caller gave differs from the stored value.
        """
        if not (self.directory and self.stored_identity):
            return settings
        return restore_settings(self.directory.path, "run", self.stored_identity, settings)

    def restore_trainer(self, trainer: Resumable, settings: Settings) -> None:
        """Load the checkpoint, if there is one, and record the resolved `settings`.

        This creates and locks a new run directory, so validate all input first.
        """
        self._trainer = trainer
        self.record_identity(settings.to_dict())
        if self.directory:
            self.directory.require_unchanged(self.stored_metadata)
            self.directory.checkpoint.restore_trainer(trainer)

    @contextmanager
    def supervise_loop(
        self,
        loop: RunLoop,
        config: Mapping[str, object],
        *,
        elapsed_seconds: float,
        checkpoint_seconds: float,
        progress: ProgressDisplay | None = None,
        config_comment: str = "",
        tensorboard: bool = False,
    ) -> Iterator[None]:
        """Defer signals around a training loop, and checkpoint before it and however it ends.

        Args:
            loop: Provides the metadata and the outputs of each checkpoint.
            config: The contents of `config.toml`.
            elapsed_seconds: The wall time of earlier calls.
            checkpoint_seconds: The interval at which `poll_events` writes a checkpoint.
            progress: A display, which is closed at the end.
            config_comment: The first line of `config.toml`.
            tensorboard: Whether `write_metrics` also writes TensorBoard events.
        """
        self._loop, self.checkpoint_seconds, self.progress = loop, checkpoint_seconds, progress
        self._start_time = time.monotonic() - elapsed_seconds
        with self.signals, ExitStack() as outputs:
            if progress:
                outputs.enter_context(closing(progress))
            self.save_checkpoint()
            if self.directory:
                write_config(self.directory.config_file, config, config_comment)
                self._metric_writers = [MetricsFile(self.directory.metrics_file, loop.steps)]
                if tensorboard:
                    events = TensorBoard(self.directory.path / "tensorboard", loop.steps)
                    self._metric_writers.append(outputs.enter_context(closing(events)))
            try:
                yield
            except BaseException as error:
                # After a forced interrupt the trainer's state may be inconsistent.
                if not (self.signals.is_forced or isinstance(error, DivergedError)):
                    self._save_after_error(error)
                raise
            self.save_checkpoint()
            self.signals.raise_pending()

    def poll_events(self) -> None:
        """Raise a deferred signal, or write a checkpoint if one is due.

        Call this between units of work, while the trainer's state is consistent.
        """
        self.signals.raise_pending()
        if time.monotonic() >= self._checkpoint_time + self.checkpoint_seconds:
            self.save_checkpoint()

    def save_checkpoint(self) -> None:
        """Write a checkpoint, and then the loop's outputs."""
        metadata = {"identity": self._identity, **self._loop.get_metadata()}
        if self.directory:
            self.directory.checkpoint.save_trainer(self._trainer, metadata)
            self._loop.save_outputs(self.directory)
        self._checkpoint_time = time.monotonic()

    def write_metrics(self, row: Mapping[str, float]) -> None:
        """Append `row`, which has the key `steps`, to `metrics.jsonl` and TensorBoard."""
        for writer in self._metric_writers:
            writer.write_row(row)

    def _save_after_error(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            with suppress(Error):  # The original error is the one to report.
                self.save_checkpoint()
        elif self.directory:
            self.save_checkpoint()
            logger.warning(
                "Interrupted, and saved at step %d in %s. Train with the same out to resume.",
                self._loop.steps,
                self.directory.path,
            )
