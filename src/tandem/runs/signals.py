"""Defers SIGINT and SIGTERM until the run's state is consistent and can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

# Programs such as `timeout` send one signal twice: to the process, and to its group.
DUPLICATE_SIGNAL_SECONDS = 1.0


class SignalGuard(ExitStack):
    """Defers the first signal. A later one is raised immediately, in case the environment hangs.

    Attributes:
        is_forced: Whether a later signal interrupted the run at an arbitrary point.
    """

    def __init__(self) -> None:
        super().__init__()
        self.is_forced = False
        self._signal_number: int | None = None
        self._signal_time = 0.0
        self._is_interruptible = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for signal_number in signal.SIGINT, signal.SIGTERM:
                previous_handler = signal.signal(signal_number, self._handle_signal)
                self.callback(signal.signal, signal_number, previous_handler or signal.SIG_DFL)
        return self

    @property
    def is_pending(self) -> bool:
        """Whether a signal has been received."""
        return self._signal_number is not None

    def raise_pending(self) -> None:
        """Raise `KeyboardInterrupt` for a deferred SIGINT, or `SystemExit` for SIGTERM."""
        if self._signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        if self._signal_number:
            raise SystemExit(128 + self._signal_number)

    @contextmanager
    def allow_interrupts(self) -> Iterator[None]:
        """Raise signals immediately, during long work that does not change the run's state."""
        self._is_interruptible = True
        try:
            self.raise_pending()
            yield
        finally:
            self._is_interruptible = False

    def _handle_signal(self, signal_number: int, frame: object) -> None:
        if self._signal_number is None:
            self._signal_number, self._signal_time = signal_number, time.monotonic()
        self.is_forced = time.monotonic() - self._signal_time > DUPLICATE_SIGNAL_SECONDS
        if self.is_forced or self._is_interruptible:
            self.raise_pending()
