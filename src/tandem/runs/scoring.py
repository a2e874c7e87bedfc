"""Scores a run's policies, and keeps the best one under the current scoring method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tandem.policy import Policy
from tandem.runs.evaluation import Evaluation
from tandem.runs.manager import RunManager
from tandem.settings import JsonObject


@dataclass
class ScoreState:
    """The checkpointed state of a `Scorer`."""

    step: int = -1
    """The step of the most recently scored policy."""
    score: float | None = None
    method: JsonObject | None = None
    """The scoring method of `score` and of the best policy. Format version 1 did not record it."""


@dataclass
class Scorer:
    """Scores policies by `evaluate_policy`, or without one by their training episodes."""

    manager: RunManager
    evaluate_policy: Callable[[Policy], Evaluation] | None
    method: JsonObject | None
    """Everything besides the policy that determines a score. None disables scoring."""
    min_training_episodes: int
    state: ScoreState
    best: Policy | None
    is_presumed_current: bool = False
    """Whether scores without a recorded method may be kept while there is nothing to train."""

    @property
    def is_stale(self) -> bool:
        """Whether the recorded scores are not known to come from `method`."""
        return self.method is not None and self.state.method != self.method

    def get_score(self, steps: int) -> float | None:
        """Return the score of the policy at `steps`, if that is the last one that was scored."""
        return self.state.score if self.state.step == steps else None

    def score_policy(
        self, policy: Policy, steps: int, metrics: Mapping[str, float]
    ) -> Evaluation | None:
        """Score `policy`, keep it if it is the best, and return its evaluation if it had one."""
        evaluation = self._run_evaluation(policy)
        score = evaluation.mean if evaluation else None
        if evaluation is None and metrics.get("episodes", 0) >= self.min_training_episodes:
            score = metrics.get("train_return")
        self.state.step, self.state.score = steps, score
        best_score = self.best.origin.score if self.best else None
        is_trained = metrics.get("updates") != 0
        if is_trained and score is not None and (best_score is None or score > best_score):
            self._save_best(policy, score)
        return evaluation

    def rescore_best(self) -> None:
        """Discard the recorded scores, and score the best policy by the current method.

        Training episodes cannot score an earlier policy, so the next scored policy replaces it.
        """
        # Committed first: after a crash, the file of the best policy may have either score.
        self.state = ScoreState(method={})
        if self.best:
            self.manager.save_checkpoint()
            evaluation = self._run_evaluation(self.best)
            self._save_best(self.best, evaluation.mean if evaluation else None)

    def discard_best(self) -> None:
        """Forget the best policy, and delete its file."""
        self.best = None
        if directory := self.manager.directory:
            directory.delete_best_policy()

    def _run_evaluation(self, policy: Policy) -> Evaluation | None:
        if self.evaluate_policy is None:
            return None
        with self.manager.signals.allow_interrupts():
            return self.evaluate_policy(policy)

    def _save_best(self, policy: Policy, score: float | None) -> None:
        self.best = replace(policy, origin=replace(policy.origin, score=score))
        if directory := self.manager.directory:
            self.best.save(directory.best_policy_file)
