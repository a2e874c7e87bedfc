"""The strategy of a sweep over seeds."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

from tandem.errors import SettingError
from tandem.runs.config import read_toml
from tandem.runs.loggers import read_metrics
from tandem.storage import CONFIG_FILE, LATEST_POLICY_FILE, METRICS_FILE
from tandem.sweeps.manifest import RunOutcome
from tandem.sweeps.tracker import SweepTracker
from tandem.sweeps.worker import JobSpec, ProgressMessage


class SeedStrategy:
    """Trains each of `seeds` whose run is incomplete, `batch_size` seeds in each job."""

    def __init__(self, tracker: SweepTracker, seeds: Sequence[int], batch_size: int):
        self._tracker, outcomes = tracker, tracker.manifest.runs
        seeds_by_name = {f"seed-{seed}": seed for seed in seeds}
        completed_names = [name for name in seeds_by_name if self._is_complete(name)]
        for name in completed_names:
            tracker.mark_completed(name)
            del seeds_by_name[name]
        if seeds_by_name:
            self._reject_longer_runs(completed_names)
        for name in seeds_by_name.keys() & outcomes.keys():
            # Its state and score belong to an earlier call, and this call may be interrupted.
            outcomes[name] = replace(outcomes[name], state="running", score=None, error=None)
        tracker.save_manifest()
        self._algorithm = tracker.base_job.algorithm
        if started_name := next((name for name, run in outcomes.items() if run.steps), None):
            self._algorithm = tracker.inherit_auto_values(self._algorithm, started_name)
        self._batches = deque(map(dict, batched(seeds_by_name.items(), batch_size, strict=False)))

    def get_next_job(self) -> JobSpec | None:
        if not self._batches:
            return None
        return self._tracker.build_job(self._algorithm, self._batches.popleft())

    def should_stop(self, message: ProgressMessage) -> bool:
        self._tracker.record_progress(message)
        return False

    def record_outcome(self, outcome: RunOutcome) -> None:
        self._tracker.record_outcome(outcome)

    def _is_complete(self, run_name: str) -> bool:
        """Return whether the stored outcome describes the run's files and satisfies this call."""
        outcome, options = self._tracker.manifest.runs.get(run_name), self._tracker.base_job.options
        directory = self._tracker.directory / run_name
        files = directory / LATEST_POLICY_FILE, directory / METRICS_FILE
        if not (outcome and outcome.state == "done" and all(file.exists() for file in files)):
            return False
        # `train` may have extended or replaced the run since the sweep scored it.
        rows = read_metrics(directory / METRICS_FILE)
        last_row = rows[-1] if rows else {}
        if last_row.get("steps") != outcome.steps:
            return False
        if outcome.score is None:
            return options["eval_every"] == 0 and outcome.steps >= options["steps"]
        if last_row.get("eval_return", outcome.score) != outcome.score:
            return False
        has_reached_goal = options["stop_at"] is not None and outcome.score >= options["stop_at"]
        return has_reached_goal or outcome.steps >= options["steps"]

    def _reject_longer_runs(self, run_names: Sequence[str]) -> None:
        """Scores after different numbers of steps must not be aggregated."""
        steps = self._tracker.base_job.options["steps"]
        for name in run_names:
            directory = self._tracker.directory / name
            # A run exceeds its target by less than one step of its vector environment.
            target_steps = read_toml(directory / CONFIG_FILE).get("steps", 0)
            if steps < (run_steps := min(target_steps, self._tracker.manifest.runs[name].steps)):
                raise SettingError(
                    f"steps is {steps:,}, and the run in {directory} is at {run_steps:,} already. "
                    "Increase steps, or choose another out."
                )
