"""The step-budget loop, which drives any trainer: advance, evaluate, report and stop."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass

import msgspec
import numpy as np

from tandem.loops.interfaces import Trainer
from tandem.runs.directory import RunDirectory
from tandem.runs.manager import RunManager
from tandem.runs.options import RunOptions
from tandem.runs.progress import StepProgress
from tandem.runs.results import Report, Run, StopReason
from tandem.runs.scoring import Scorer
from tandem.settings import JsonObject

type Callback = Callable[[Report], object]

MIN_AUTO_EVAL_INTERVAL, MAX_AUTO_EVAL_INTERVAL = 1_000, 50_000

logger = logging.getLogger("tandem")


@dataclass
class LoopState:
    """The schedule of periodic work, which is due when the step count crosses a threshold."""

    elapsed_seconds: float = 0.0
    last_report_step: int = 0
    last_evaluation_step: int = 0
    """Of the last scheduled evaluation. The evaluation at the end of a call does not change it."""
    evaluation_step_count: int = 0
    """The total length of that evaluation's episodes."""
    is_pretraining_reported: bool = False

    def get_next_evaluation_step(self, eval_every: int | str) -> float:
        """Return the step at which an evaluation is due, or infinity if `eval_every` is 0."""
        last_step = self.last_evaluation_step
        if isinstance(eval_every, int):
            return _get_next_multiple(last_step, eval_every) if eval_every else math.inf
        interval = max(self.evaluation_step_count, min(last_step // 10, MAX_AUTO_EVAL_INTERVAL))
        delay = max(0, interval - MIN_AUTO_EVAL_INTERVAL)
        return _get_next_multiple(last_step + delay, MIN_AUTO_EVAL_INTERVAL)


def _get_next_multiple(steps: int, interval: int) -> int:
    return (steps // interval + 1) * interval


class TrainingLoop:
    """Advances a restored `trainer` to `options.steps`, under the supervision of `manager`."""

    def __init__(
        self,
        manager: RunManager,
        trainer: Trainer,
        options: RunOptions,
        scorer: Scorer,
        callback: Callback | None,
    ):
        self._manager, self._trainer, self._options = manager, trainer, options
        self._scorer, self._callback = scorer, callback
        self._state = msgspec.convert(manager.stored_metadata.get("loop", {}), LoopState)
        self._last_report = self._state.elapsed_seconds, trainer.steps
        self._progress: StepProgress | None = None
        self._has_progressed = False

    @property
    def steps(self) -> int:
        """The environment steps so far."""
        return self._trainer.steps

    def get_metadata(self) -> JsonObject:
        """Return the state of the loop and its scorer, for a checkpoint."""
        self._state.elapsed_seconds = self._manager.elapsed_seconds
        return {
            # Environments step together, so the trainer may be past the requested steps.
            "steps": min(self.steps, self._options.steps),
            "loop": asdict(self._state),
            "scores": asdict(self._scorer.state),
        }

    def save_outputs(self, directory: RunDirectory) -> None:
        """Write the latest policy."""
        self._trainer.get_policy().save(directory.latest_policy_file)

    def run_training(self, config: Mapping[str, object]) -> Run:
        """Write `config` to `config.toml`, and train until a stop condition holds."""
        manager, options, scorer = self._manager, self._options, self._scorer
        if options.progress:
            self._progress = StepProgress(options.steps, self.steps)
        with manager.supervise_loop(
            self,
            config,
            elapsed_seconds=self._state.elapsed_seconds,
            checkpoint_seconds=options.checkpoint_seconds,
            progress=self._progress,
            tensorboard=options.tensorboard,
        ):
            if scorer.best and self._get_update_count() == 0:
                scorer.discard_best()  # Format version 1 kept untrained policies.
            is_idle = self._is_finished() or self._has_reached_stop_at()
            if scorer.is_stale and not (scorer.is_presumed_current and is_idle):
                self._refresh_scores()
            stop_reason = self._train_until_stop()
        run = Run(
            self._trainer.get_policy(),
            scorer.get_score(self.steps),
            scorer.best,
            self.steps,
            self._state.elapsed_seconds,
            manager.directory.path if manager.directory else None,
            stop_reason if self._has_progressed else "already_finished",
            self._get_update_count(),
        )
        is_notable = run.updates == 0 or (options.progress and run.stop_reason != "steps")
        logger.log(logging.WARNING if is_notable else logging.INFO, "%s", run.summary)
        return run

    def _get_update_count(self) -> int | None:
        update_count = self._trainer.get_metrics().get("updates")
        return None if update_count is None else int(update_count)

    def _refresh_scores(self) -> None:
        scorer, trainer = self._scorer, self._trainer
        is_reported = self._state.is_pretraining_reported
        needs_score = scorer.state.step == self.steps or (is_reported and self._is_finished())
        scorer.rescore_best()
        if needs_score:
            policy, metrics = trainer.get_policy(), trainer.get_metrics()
            if evaluation := scorer.score_policy(policy, self.steps, metrics):
                seconds = self._manager.elapsed_seconds
                report = Report(self.steps, seconds, 0.0, evaluation.mean, metrics, policy)
                self._manager.write_metrics(report.to_row())
        scorer.state.method = scorer.method

    def _train_until_stop(self) -> StopReason:
        if self._run_pretraining() and self._publish_report(is_after_pretraining=True):
            return "callback"
        while not self._has_reached_stop_at():
            if self._is_report_due():
                if self._publish_report():
                    return "callback"
            elif self._is_finished():
                return "steps"
            else:
                self._advance_to_report()
        return "stop_at"

    def _run_pretraining(self) -> bool:
        """Run the updates that precede the first step, and return whether a report is due."""
        completed, total = self._trainer.pretraining_progress
        while completed < total:
            self._advance_trainer()
            completed, total = self._trainer.pretraining_progress
            if self._progress and self._progress.is_due():
                self._progress.show_line(0, f"cloning  {completed:,}/{total:,} updates")
        return total > 0 and not self._state.is_pretraining_reported

    def _advance_trainer(self) -> None:
        self._manager.poll_events()
        self._trainer.advance()
        self._has_progressed = True

    def _advance_to_report(self) -> None:
        target_step = min(self._get_next_report_step(), self._options.steps)
        while self._trainer.steps < target_step:
            self._advance_trainer()
            if self._progress and self._progress.is_due():
                self._progress.show_steps(self.steps)

    def _is_finished(self) -> bool:
        return self.steps >= self._options.steps

    def _get_next_report_step(self) -> float:
        report_step = _get_next_multiple(self._state.last_report_step, self._options.report_every)
        return min(report_step, self._state.get_next_evaluation_step(self._options.eval_every))

    def _is_report_due(self) -> bool:
        if self._is_finished():
            return self.steps > self._state.last_report_step
        return self.steps >= self._get_next_report_step()

    def _has_reached_stop_at(self) -> bool:
        stop_at, score = self._options.stop_at, self._scorer.get_score(self.steps)
        return stop_at is not None and score is not None and score >= stop_at

    def _publish_report(self, is_after_pretraining: bool = False) -> bool:
        """Evaluate if due, send a report to every output, and return whether to stop."""
        steps, state, eval_every = self.steps, self._state, self._options.eval_every
        policy, metrics = self._trainer.get_policy(), self._trainer.get_metrics()
        evaluation, is_scheduled = None, steps >= state.get_next_evaluation_step(eval_every)
        if is_scheduled or (eval_every and (is_after_pretraining or self._is_finished())):
            evaluation = self._scorer.score_policy(policy, steps, metrics)
        if is_scheduled:
            state.last_evaluation_step = steps
            state.evaluation_step_count = sum(evaluation.lengths) if evaluation else 0
        seconds, (last_seconds, last_steps) = self._manager.elapsed_seconds, self._last_report
        speed = (steps - last_steps) / max(seconds - last_seconds, 1e-9)
        eval_return = evaluation.mean if evaluation else None
        report = Report(steps, seconds, speed, eval_return, metrics, policy)
        self._last_report, self._has_progressed = (seconds, steps), True
        state.last_report_step, state.is_pretraining_reported = steps, True
        self._manager.write_metrics(report.to_row())
        if self._progress:
            self._progress.show_report(report)
        response = self._callback(report) if self._callback else None
        return isinstance(response, bool | np.bool_) and bool(response)
