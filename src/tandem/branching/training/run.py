"""The entry point and the loop of a branching run, whose budget is wall time."""

import itertools
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from tandem.branching.comparison import Comparison
from tandem.branching.rule import Rule, format_solver_parameters, load
from tandem.branching.solver.instances import InstancePath, InstancePaths, list_instance_files
from tandem.branching.solver.pool import SolverPool, SolverTask
from tandem.branching.solver.solving import compile_network
from tandem.branching.training.settings import BranchingRunOptions, BranchingSettings
from tandem.branching.training.trainer import BranchingTrainer
from tandem.errors import DivergedError, Error
from tandem.nn.compiled import release_stale_programs
from tandem.runs.directory import RunDirectory
from tandem.runs.identity import require_same_identity
from tandem.runs.manager import RunManager
from tandem.runs.progress import ProgressDisplay
from tandem.settings import JsonObject, reject_unknown_names, validate_value
from tandem.storage import COMPARISON_FILE

ALGORITHM_NAME = "branch"
REPORT_INTERVAL_SECONDS = 5.0
CHECKPOINT_INTERVAL_SECONDS = 1.0
"""Applies while there are unsaved samples. Otherwise the interval is that of the reports."""
VALIDATION_SECONDS, VALIDATION_FRACTION = 3.0, 0.02
"""The time for validating files at the start. The others are validated when they are solved."""


@dataclass(frozen=True)
class Training:
    """The result of `train`. The counters are totals over all calls with the same `out`."""

    policy: Rule
    comparison: Comparison | None
    """The comparison on the held-out instances, or None unless `method` is "auto"."""
    samples: int
    """The number of recorded decisions."""
    solves: int
    seconds: float
    out: Path | None


def train(
    instances: InstancePaths,
    *,
    out: InstancePath | None = None,
    ray: str | None = None,
    **values: Any,
) -> Training:
    """Train a branching rule, or resume the run in `out`.

    Args:
        instances: A directory of MPS or LP files, or a list of files and directories.
        out: The run directory. With None, nothing is written.
        ray: The address of a Ray cluster to solve on.
        **values: Fields of `BranchingRunOptions`, such as `minutes`, and of `BranchingSettings`,
            such as `method`. A resumed run takes the omitted settings from its checkpoint.
    """
    start_time = time.monotonic()
    reject_unknown_names(
        values, BranchingRunOptions.get_field_types() | BranchingSettings.get_field_types()
    )
    options = BranchingRunOptions(**BranchingRunOptions.pop_fields(values))
    files = list_instance_files(instances)
    release_stale_programs()
    with RunManager(out, ALGORITHM_NAME) as manager:
        settings = _resolve_settings(manager, values)
        pool = manager.enter_context(SolverPool(options.workers, ray))
        trainer = BranchingTrainer(settings, files, pool)
        # A new run validates its files before it creates its directory.
        if is_resuming := bool(manager.stored_metadata):
            manager.restore_trainer(trainer, settings)
        if (budget_seconds := 60 * options.minutes) > trainer.counters.seconds:
            _validate_files(pool, files, settings, budget_seconds)
            trainer.counters.seconds += time.monotonic() - start_time
            # Not counted, or the first run on a machine would spend a short budget on compiling.
            function = partial(compile_network, weights=trainer.learner.get_weights())
            list(pool.run_tasks([SolverTask(function, files[0])] * pool.size))
        if not is_resuming:
            manager.restore_trainer(trainer, settings)
        return BranchingLoop(manager, trainer, options).run_training()


def _resolve_settings(manager: RunManager, values: JsonObject) -> BranchingSettings:
    if not (manager.directory and manager.stored_identity):
        return BranchingSettings(**values)
    # Unlike `restore_settings`, this compares method="auto", and applies no current default.
    settings = BranchingSettings.from_stored(manager.stored_identity)
    types = BranchingSettings.get_field_types()
    given = {name: validate_value(name, value, types[name]) for name, value in values.items()}
    require_same_identity(manager.directory.path, "run", settings.to_dict(), given)
    return settings


def _validate_files(
    pool: SolverPool, files: Sequence[Path], settings: BranchingSettings, budget_seconds: float
) -> None:
    deadline = time.monotonic() + VALIDATION_SECONDS + VALIDATION_FRACTION * budget_seconds
    files_until_deadline = itertools.takewhile(lambda _: time.monotonic() < deadline, files)
    pool.validate_files(files_until_deadline, settings.sense_override)


class BranchingLoop:
    """The `RunLoop` that runs `trainer` under `manager` for `options.minutes`."""

    def __init__(
        self, manager: RunManager, trainer: BranchingTrainer, options: BranchingRunOptions
    ):
        self._manager, self._trainer, self._options = manager, trainer, options
        self._has_selected_rule = bool(
            manager.directory
            and manager.stored_metadata.get("has_chosen")
            and manager.directory.latest_policy_file.exists()
        )
        """Whether the policy file is from a finished selection, which only another replaces."""
        self._finished_selection: Comparison | None = None
        self._latest_metrics: dict[str, float] = {}
        self._saved_sample_count = 0

    @property
    def steps(self) -> int:
        return self._trainer.counters.samples

    def get_metadata(self) -> JsonObject:
        """Update the trainer's elapsed time, and return the loop's state for a checkpoint."""
        self._trainer.counters.seconds = self._manager.elapsed_seconds
        self._saved_sample_count = self.steps
        return {"has_chosen": self._has_selected_rule or self._finished_selection is not None}

    def save_outputs(self, directory: RunDirectory) -> None:
        """Write the policy file, and the comparison of a finished selection, to `directory`."""
        if self._finished_selection or not self._has_selected_rule:
            self._build_rule().save(directory.latest_policy_file)
        if self._finished_selection:
            self._finished_selection.save(directory.path / COMPARISON_FILE)

    def run_training(self) -> Training:
        """Train until the budget is spent."""
        manager, trainer, options = self._manager, self._trainer, self._options
        counters, budget_seconds = trainer.counters, 60 * options.minutes
        identity = {"algorithm": ALGORITHM_NAME, "instances": trainer.instances_digest}
        with manager.supervise_loop(
            self,
            identity | trainer.settings.to_dict() | options.to_dict(),
            elapsed_seconds=counters.seconds,
            checkpoint_seconds=REPORT_INTERVAL_SECONDS,
            progress=ProgressDisplay(budget_seconds, counters.seconds)
            if options.progress
            else None,
            config_comment=f"SCIP's settings in training: {format_solver_parameters('learned')}",
        ):
            try:
                self._run_until(budget_seconds)
            except BaseException as error:
                if not (manager.signals.is_forced or isinstance(error, DivergedError)):
                    with suppress(Error):  # The original error is the one to report.
                        trainer.interrupt_solves()
                raise
            self._write_report()
            if (comparison := trainer.build_comparison()) and comparison.rules:
                self._finished_selection = comparison
        rule, directory = self._build_rule(), manager.directory
        if directory and self._has_selected_rule and not self._finished_selection:
            rule = load(directory.latest_policy_file)
        out = directory.path if directory else None
        return Training(rule, comparison, counters.samples, counters.solves, counters.seconds, out)

    def _run_until(self, budget_seconds: float) -> None:
        manager = self._manager
        report_time = manager.elapsed_seconds + REPORT_INTERVAL_SECONDS
        for _ in self._trainer.run_until(budget_seconds, lambda: manager.elapsed_seconds):
            if (now := manager.elapsed_seconds) >= report_time:
                self._write_report()
                report_time = now + REPORT_INTERVAL_SECONDS
            has_unsaved_samples = self.steps > self._saved_sample_count
            manager.checkpoint_seconds = (
                CHECKPOINT_INTERVAL_SECONDS if has_unsaved_samples else REPORT_INTERVAL_SECONDS
            )
            manager.poll_events()
            if manager.progress and manager.progress.is_due():
                manager.progress.show_line(now, self._format_progress(budget_seconds - now))

    def _build_rule(self) -> Rule:
        trainer, comparison = self._trainer, self._trainer.build_comparison()
        chosen = comparison.chosen if comparison else "learned"
        return Rule(trainer.learner.get_weights(), chosen, trainer.settings.to_dict())

    def _write_report(self) -> None:
        if metrics := self._trainer.pop_metrics():
            self._latest_metrics |= metrics
            totals = {"steps": self.steps, "seconds": round(self._manager.elapsed_seconds, 3)}
            self._manager.write_metrics(
                totals | {"solves": self._trainer.counters.solves} | metrics
            )

    def _format_progress(self, remaining_seconds: float) -> str:
        trainer = self._trainer
        columns = [trainer.phase, f"{trainer.counters.solves:,} solves", f"{self.steps:,} samples"]
        for name, format_spec in ("nodes", ",.0f"), ("agreement", ".0%"):
            if name in self._latest_metrics:
                columns.append(f"{name} {self._latest_metrics[name]:{format_spec}}")
        return "  ".join([*columns, f"{timedelta(seconds=round(max(remaining_seconds, 0)))} left"])
