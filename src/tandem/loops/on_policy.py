"""The base of on-policy algorithms: their settings, and the updates that they must define."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tandem.agent import Observations
from tandem.envs.batched.construction import choose_env_count
from tandem.envs.factory import EnvFactory
from tandem.loops.builder import NetworkBuilder
from tandem.loops.interfaces import Algorithm
from tandem.loops.learner import Halves, Metrics
from tandem.loops.settings import OnPolicySettings
from tandem.ops.arrays import Array, Scalar
from tandem.spaces.env_spaces import Spaces

ROW_COUNT = "row_count"
"""The key in an update's metrics for the number of rows that it used."""


class RolloutBatch(NamedTuple):
    """Rows of a rollout. Their estimates are computed once, before the first epoch."""

    observation: Observations
    action: Array
    log_prob: Array
    """Under the policy that collected the rollout."""
    advantage: Array
    value_target: Array


class MinibatchInfo(NamedTuple):
    """The inputs of an update besides its rows."""

    valid_mask: Array
    """Of shape (batch,). False for the rows that pad the last minibatch of an epoch."""
    is_first: Array
    """Whether this is the first minibatch of the rollout."""
    learning_rate: Scalar
    entropy_weight: Scalar


@dataclass(frozen=True, kw_only=True)
class OnPolicy(OnPolicySettings, Algorithm):
    """An actor and a value function that learn from each rollout, and then discard it."""

    def resolve_settings(self, env_factory: EnvFactory, spaces: Spaces) -> Self:
        resolved = super().resolve_settings(env_factory, spaces)
        return resolved.resolve_auto_values(envs=choose_env_count(env_factory, 16))

    def compute_entropy_weight(self, rollout_count: int) -> float:
        """Return the entropy coefficient after `rollout_count` rollouts."""
        return self.entropy_weight * self.entropy_decay ** (rollout_count / 100)

    @abstractmethod
    def init(self, builder: NetworkBuilder, /) -> Halves:
        """Return the states of the critic (with `baseline_network`) and actor (with `actor`)."""

    @abstractmethod
    def update_critics(
        self, state: Any, actor_state: Any, batch: RolloutBatch, info: MinibatchInfo, /
    ) -> tuple[Any, Metrics]:
        """Return the critic's next `state` and metrics, after one gradient step on `batch`.

        `actor_state` is from the start of the rollout, and `info` has the learning rate.
        """

    @abstractmethod
    def update_actor(
        self, state: Any, critic_state: Any, batch: RolloutBatch, info: MinibatchInfo, /
    ) -> tuple[Any, Metrics]:
        """Like `update_critics`, with the roles of the two states exchanged."""
