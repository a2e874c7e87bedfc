"""Shows throughput, return and remaining time: as a bar in a terminal, and as lines in a log."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tandem.runs.results import Report

LOG_INTERVAL_SECONDS = 10.0
REDRAW_INTERVAL_SECONDS = 0.2
SPEED_AVERAGE_SECONDS = 10.0


class ProgressDisplay:
    """Shows on standard error how much of `total` is `completed`, in any unit."""

    def __init__(self, total: float, completed: float):
        self._bar = None
        if sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=12),
                progress.TextColumn("{task.description}", markup=False),
                console=console.Console(stderr=True),
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._task = self._bar.add_task("starting", total=total, completed=int(completed))
            self._bar.start()
        self._interval_seconds = REDRAW_INTERVAL_SECONDS if self._bar else LOG_INTERVAL_SECONDS
        self._due_time = time.monotonic() + self._interval_seconds

    def is_due(self) -> bool:
        """Return whether the display interval has passed since the last `show_line`."""
        return time.monotonic() >= self._due_time

    def show_line(self, completed: float, line: str) -> None:
        """Move the bar to `completed`, and show `line`."""
        self._due_time = time.monotonic() + self._interval_seconds
        if self._bar:
            self._bar.update(self._task, completed=completed, description=line, refresh=True)
        else:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        """Restore the terminal."""
        if self._bar:
            self._bar.stop()


class StepProgress(ProgressDisplay):
    """The progress of a run that is at `steps` of `total_steps` environment steps."""

    def __init__(self, total_steps: int, steps: int):
        super().__init__(total_steps, steps)
        self._total_steps, self._last_steps = total_steps, steps
        self._start_time = self._last_time = time.monotonic()
        self._steps_per_second = 0.0
        self._returns: dict[str, float] = {}

    def show_report(self, report: Report) -> None:
        """Record the returns of `report`, and show them after an evaluation or the last step."""
        if "train_return" in report.metrics:
            self._returns["return"] = report.metrics["train_return"]
        if report.eval_return is not None:
            self._returns["eval"] = report.eval_return
        if report.eval_return is not None or report.steps >= self._total_steps:
            self.show_steps(report.steps)

    def show_steps(self, steps: int) -> None:
        """Update the throughput estimate, and show the line for `steps`."""
        now = time.monotonic()
        if not steps:
            self._start_time = self._last_time = now  # Pretraining does not count as throughput.
        elif steps > self._last_steps:
            # An exponential moving average, so that start-up soon has no weight.
            interval = now - self._last_time
            weight = min(1.0, interval / min(now - self._start_time, SPEED_AVERAGE_SECONDS))
            speed = (steps - self._last_steps) / interval
            self._steps_per_second += weight * (speed - self._steps_per_second)
            self._last_time, self._last_steps = now, steps
        self.show_line(steps, self._format_line(steps))

    def _format_line(self, steps: int) -> str:
        columns = [f"{steps:,}/{self._total_steps:,} steps", f"{self._steps_per_second:,.0f}/s"]
        for name, value in self._returns.items():
            columns.append(f"{name} {value:,.1f}" if abs(value) >= 10 else f"{name} {value:.3g}")
        if self._steps_per_second:
            seconds = round(max(0, self._total_steps - steps) / self._steps_per_second)
            columns.append(f"{timedelta(seconds=seconds)} left")
        return "  ".join(columns)
