"""The reports and the result that `train` gives its caller."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tandem.policy import Policy

type StopReason = Literal["steps", "stop_at", "callback", "already_finished"]

_STOP_REASON_SENTENCES: dict[StopReason, str] = {
    "steps": "The run reached the requested steps.",
    "stop_at": "The run stopped because its score reached stop_at.",
    "callback": "The run stopped because the callback returned True.",
    "already_finished": "The run was already finished, so this call trained nothing.",
}


@dataclass(frozen=True)
class Report:
    """The state of a run at one step."""

    steps: int
    seconds: float
    """The wall time of the run, over all calls."""
    steps_per_second: float
    """The throughput since the previous report."""
    eval_return: float | None
    """The mean return, if there was an evaluation at this step."""
    metrics: dict[str, float]
    """The algorithm's metrics, such as `train_return` and its losses."""
    policy: Policy

    def to_row(self) -> dict[str, float]:
        """Return the report as a row of `metrics.jsonl`."""
        evaluation = {} if self.eval_return is None else {"eval_return": self.eval_return}
        return {
            "steps": self.steps,
            "seconds": round(self.seconds, 3),
            "steps_per_second": round(self.steps_per_second, 1),
            **evaluation,
            **self.metrics,
        }


@dataclass(frozen=True)
class Run:
    """The result of `train`."""

    policy: Policy
    """The latest policy."""
    score: float | None
    """Its mean return, if it was scored: by evaluation, or else by the last training episodes."""
    best: Policy | None
    """The trained policy with the highest score so far, which is `best.origin.score`."""
    steps: int
    seconds: float
    out: Path | None
    stop_reason: StopReason
    """Why this call ended. With "already_finished" it had nothing to train."""
    updates: int | None
    """The updates over all calls, unless a custom trainer has no metric `updates`."""

    @property
    def summary(self) -> str:
        """Sentences that state why the call ended, and whether the policy was trained."""
        duration = f"in {self.seconds:.1f} s"
        work = f"{'Collected' if self.updates == 0 else 'Trained'} {self.steps:,} steps"
        if not self.steps:
            work = "Cloned the demonstrations"
        reason = _STOP_REASON_SENTENCES[self.stop_reason]
        return f"{work} {duration}. {reason}{self._describe_updates()}"

    def _describe_updates(self) -> str:
        if self.updates != 0:
            return f" Updates: {self.updates:,}." if self.updates else ""
        settings, cause = self.policy.origin.settings, ""
        if "warmup_steps" in settings:
            cause = f": updates start after the warm-up (warmup_steps={settings['warmup_steps']})"
        elif "rollout_steps" in settings:
            cause = f": an update needs a full rollout (rollout_steps={settings['rollout_steps']})"
        return f" No update was made, so the policy is untrained{cause}. Train for more steps."
