"""Records the progress of a sweep in its directory, and displays it."""

import sys
from dataclasses import replace
from pathlib import Path

from tandem.loops.interfaces import Algorithm
from tandem.runs.config import read_toml, write_config
from tandem.runs.progress import ProgressDisplay
from tandem.settings import JsonObject
from tandem.storage import CONFIG_FILE
from tandem.sweeps.manifest import RunOutcome, SweepManifest
from tandem.sweeps.redaction import redact_error_text
from tandem.sweeps.worker import JobSpec, ProgressMessage

BEST_SETTINGS_FILE = "best.toml"


class SweepTracker:
    """The state that a sweep's strategy reads and updates.

    Args:
        directory: The sweep's directory.
        manifest: The sweep's manifest, which is saved after each change.
        base_job: The arguments that all runs share.
        config: The contents of `best.toml`, except the best trial's settings.
        run_count: The number of runs, for the progress display. None disables the display.
    """

    def __init__(
        self,
        directory: Path,
        manifest: SweepManifest,
        base_job: JobSpec,
        config: JsonObject,
        run_count: int | None,
    ):
        self.directory, self.manifest, self.base_job = directory, manifest, base_job
        self._config, self._run_count = config, run_count or 0
        self._display = ProgressDisplay(run_count, 0) if run_count else None
        self._completed_fractions: dict[str, float] = {}
        # Format version 1 stored error messages without redaction.
        manifest.runs = {name: self._redact_outcome(run) for name, run in manifest.runs.items()}

    def build_job(self, algorithm: Algorithm, seeds: dict[str, int]) -> JobSpec:
        """Return the job that trains `algorithm` on `seeds`, which are keyed by run name."""
        return replace(self.base_job, algorithm=algorithm, seeds=seeds)

    def inherit_auto_values(self, algorithm: Algorithm, run_name: str) -> Algorithm:
        """Resolve the "auto" settings of `algorithm` as the existing run `run_name` resolved them.

        Seeds that are added to a sweep then match the earlier seeds after a default has changed.
        """
        if not (file := self.directory / run_name / CONFIG_FILE).is_file():
            return algorithm
        return algorithm.resolve_auto_values(**algorithm.pop_fields(read_toml(file)))

    def mark_completed(self, run_name: str) -> None:
        """Count the run `run_name` as ended in the progress display."""
        self._completed_fractions[run_name] = 1

    def record_progress(self, message: ProgressMessage) -> None:
        """Update the progress display with `message`."""
        fractions = self._completed_fractions
        total_steps = max(self.base_job.options["steps"], 1)
        fractions[message.run_name] = min(message.steps / total_steps, 0.999)
        if self._display and self._display.is_due():
            ended_count, total = list(fractions.values()).count(1), sum(fractions.values())
            self._display.show_line(
                total,
                f"{ended_count}/{self._run_count} runs  {total / self._run_count:.0%} of the steps",
            )

    def record_outcome(self, outcome: RunOutcome) -> None:
        """Store `outcome` in the manifest, and display it unless the run is resumable."""
        self.manifest.runs[outcome.name] = outcome = self._redact_outcome(outcome)
        self.save_manifest()
        if outcome.state != "running":
            self.mark_completed(outcome.name)
            if self._display:
                print(outcome, file=sys.stderr, flush=True)

    def save_manifest(self) -> None:
        """Write `sweep.json`."""
        self.manifest.save(self.directory)

    def save_best_settings(self) -> None:
        """Write `best.toml`, if a trial has completed."""
        if trial := self.manifest.get_best_trial():
            write_config(
                self.directory / BEST_SETTINGS_FILE,
                self._config | trial.settings,
                f"The settings of {trial.name}",
            )

    def close(self) -> None:
        """Close the progress display."""
        if self._display:
            self._display.close()

    def _redact_outcome(self, outcome: RunOutcome) -> RunOutcome:
        if outcome.error is None:
            return outcome
        return replace(outcome, error=redact_error_text(outcome.error, self.base_job))
