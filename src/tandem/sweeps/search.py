"""The strategy of a hyperparameter search: Optuna's TPE sampler and median pruner."""

import random
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from tandem.errors import SettingError, require_extra
from tandem.sweeps.manifest import RunOutcome, RunState, Trial
from tandem.sweeps.search_space import SearchPoint, SearchSpace
from tandem.sweeps.tracker import SweepTracker
from tandem.sweeps.worker import JobSpec, ProgressMessage

with require_extra("search"):
    import optuna
    from optuna.trial import TrialState

MILESTONES_PER_SEED = 10
FIRST_PRUNING_MILESTONE = 3
MIN_COMPLETED_TRIALS_FOR_PRUNING = 4
RANDOM_TRIAL_COUNT = 6


class SearchStrategy:
    """Runs trials until the manifest has `trial_count` of them, or `space` is exhausted.

    A trial trains its `seeds` sequentially, so that pruning it saves the remaining seeds.
    """

    def __init__(
        self, tracker: SweepTracker, space: SearchSpace, seeds: Sequence[int], trial_count: int
    ):
        self._tracker, self._space = tracker, space
        self._seeds, self._trial_count = seeds, trial_count
        self._trials = tracker.manifest.trials
        self._rng = random.Random(len(self._trials))
        self._study = _create_study(seed=len(self._trials))
        self._optuna_trials: dict[str, optuna.Trial] = {}
        self._pending_trials: deque[Trial] = deque()
        for trial in self._trials:
            optuna_trial = self._start_optuna_trial(space.encode_settings(trial.settings))
            self._optuna_trials[trial.name] = optuna_trial
            for milestone, score in trial.milestones.items():
                optuna_trial.report(score, milestone)
            if trial.state in ("running", "failed"):
                trial.state = "running"
                self._pending_trials.append(trial)
            else:
                self._report_to_study(trial)
        tracker.save_manifest()
        tracker.save_best_settings()

    def get_next_job(self) -> JobSpec | None:
        while (
            trial := self._pending_trials.popleft() if self._pending_trials else self._add_trial()
        ):
            scores = self._get_seed_scores(trial)
            if len(scores) == len(self._seeds):
                trial.score = fmean(scores)
                self._end_trial(trial, "done")
                continue
            seed = self._seeds[len(scores)]
            run_name = _get_run_name(trial, seed)
            try:
                algorithm = self._tracker.base_job.algorithm.replace_values(**trial.settings)
            except SettingError as error:
                self.record_outcome(RunOutcome(run_name, seed, "failed", error=str(error)))
                continue
            first_run_name = _get_run_name(trial, self._seeds[0])
            algorithm = self._tracker.inherit_auto_values(algorithm, first_run_name)
            return self._tracker.build_job(algorithm, {run_name: seed})
        return None

    def should_stop(self, message: ProgressMessage) -> bool:
        self._tracker.record_progress(message)
        trial = self._get_trial(message.run_name)
        scores, steps = self._get_seed_scores(trial), self._tracker.base_job.options["steps"]
        tenths = min(MILESTONES_PER_SEED * message.steps // max(steps, 1), MILESTONES_PER_SEED)
        milestone = MILESTONES_PER_SEED * len(scores) + tenths
        is_new_milestone = tenths > 0 and milestone not in trial.milestones
        if message.score is not None and is_new_milestone and trial.state == "running":
            trial.milestones[milestone] = trial.score = fmean([*scores, message.score])
            optuna_trial = self._optuna_trials[trial.name]
            optuna_trial.report(trial.score, milestone)
            is_prunable = FIRST_PRUNING_MILESTONE <= tenths < MILESTONES_PER_SEED
            if is_prunable and optuna_trial.should_prune():
                self._end_trial(trial, "pruned")
            else:
                self._tracker.save_manifest()
        return trial.state == "pruned"

    def record_outcome(self, outcome: RunOutcome) -> None:
        trial = self._get_trial(outcome.name)
        if trial.state == "pruned":
            outcome = replace(outcome, state="pruned")
        elif outcome.state == "done" and outcome.score is None:
            outcome = replace(outcome, state="failed", error="The run ended without a score.")
        self._tracker.record_outcome(outcome)
        if outcome.state == "failed":
            trial.score = None
            self._end_trial(trial, "failed")
        elif outcome.state == "done":
            self._pending_trials.appendleft(trial)

    def _add_trial(self) -> Trial | None:
        if len(self._trials) >= self._trial_count:
            return None
        # TPE repeats its best points.
        tried_points = self._get_points("running", "done", "pruned", "failed")
        point = self._space.find_untried_point(self._propose_point(), tried_points, self._rng)
        if point is None:
            self._trial_count = len(self._trials)
            return None
        trial = Trial(f"trial-{len(self._trials)}", self._space.decode_point(point))
        self._trials.append(trial)
        self._optuna_trials[trial.name] = self._start_optuna_trial(point)
        self._tracker.save_manifest()
        return trial

    def _propose_point(self) -> SearchPoint:
        optuna_trial = self._study.ask(self._space.distributions)
        self._study.tell(optuna_trial, state=TrialState.FAIL)  # TPE ignores FAIL trials.
        # TPE's kernels extend far into a failing region that borders on the optimum.
        successes, failures = self._get_points("done", "pruned"), self._get_points("failed")
        return self._space.avoid_failures(optuna_trial.params, successes, failures, self._rng)

    def _get_points(self, *states: RunState) -> list[SearchPoint]:
        trials = (trial for trial in self._trials if trial.state in states)
        return [self._space.encode_settings(trial.settings) for trial in trials]

    def _start_optuna_trial(self, point: SearchPoint) -> optuna.Trial:
        self._study.enqueue_trial(point)
        return self._study.ask(self._space.distributions)

    def _end_trial(self, trial: Trial, state: RunState) -> None:
        trial.state = state
        self._report_to_study(trial)
        self._tracker.save_manifest()
        if state == "done":
            self._tracker.save_best_settings()

    def _report_to_study(self, trial: Trial) -> None:
        optuna_trial = self._optuna_trials[trial.name]
        if trial.state == "done":
            self._study.tell(optuna_trial, trial.score)
            return
        if trial.state == "failed":
            # TPE ranks an infeasible trial below all others, and the pruner's median excludes it.
            optuna_trial.set_constraint("failed", 1)
        self._study.tell(optuna_trial, state=TrialState.PRUNED)

    def _get_trial(self, run_name: str) -> Trial:
        return self._trials[int(run_name.partition("/")[0].removeprefix("trial-"))]

    def _get_seed_scores(self, trial: Trial) -> list[float]:
        """Return the final score of each completed seed of `trial`."""
        runs = (self._tracker.manifest.runs.get(_get_run_name(trial, seed)) for seed in self._seeds)
        return [run.score for run in runs if run and run.state == "done" and run.score is not None]


def _get_run_name(trial: Trial, seed: int) -> str:
    return f"{trial.name}/seed-{seed}"


def _create_study(seed: int) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIAL_COUNT),
            pruner=optuna.pruners.MedianPruner(
                MIN_COMPLETED_TRIALS_FOR_PRUNING, FIRST_PRUNING_MILESTONE
            ),
        )
    finally:
        optuna.logging.set_verbosity(verbosity)
