"""The base of off-policy algorithms: their settings, and the updates that they must define."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from tandem.agent import Actor
from tandem.envs.batched.construction import choose_env_count
from tandem.envs.factory import EnvFactory
from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder, Role
from tandem.loops.components import choose_replay_size
from tandem.loops.critic_fitting import CriticState
from tandem.loops.interfaces import Algorithm
from tandem.loops.learner import Halves, Metrics
from tandem.loops.scalars import is_enabled
from tandem.loops.settings import GsdeSettings, OffPolicySettings, ReplaySettings
from tandem.nn.critics import Critics
from tandem.nn.encoders import Encoder
from tandem.nn.mlp import MIN_BFLOAT16_WIDTH, Network
from tandem.nn.optimiser import Optimiser
from tandem.ops.arrays import Array, Scalar
from tandem.ops.value_codecs import ScalarCodec, TwoHotCodec, ValueCodec
from tandem.replay.buffer import Batch
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.env_spaces import Spaces

PUBLISHED_SETTINGS: dict[str, object] = {
    "envs": 1,
    "n_step": 1,
    "replay_size": 1_000_000,
    "recency": 1.0,
    "updates_per_step": 1.0,
    "updates_per_round": 8,
    "normalise_observations": False,
    "normalise_rewards": "off",
    "reward_scale": 1.0,
    "rms_norm": False,
    "pessimism": 1.0,
    "tau": 0.005,
    "adam_beta2": 0.999,
}
"""What the presets of the off-policy papers have in common."""


@dataclass(frozen=True, kw_only=True)
class OffPolicy(OffPolicySettings, ReplaySettings, Algorithm):
    """An actor and an ensemble of critics that learn from a replay buffer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = [min(pair) for pair in pairwise(self.critic_layers)]
        if self.bfloat16 and max(widths, default=0) < MIN_BFLOAT16_WIDTH:
            raise SettingError(
                f"bfloat16 needs two consecutive critic_layers of {MIN_BFLOAT16_WIDTH} or more, "
                f"not {self.critic_layers}. Omit it."
            )
        if self.value_bins == 1:
            raise SettingError("value_bins=1 cannot represent a value. Set it to 0, or above 1.")
        if self.value_bins and (self.normalise_rewards not in ("bound", "sign") or self.gamma == 1):
            raise SettingError(
                f"value_bins={self.value_bins} must span every return. Set normalise_rewards to "
                "bound and gamma below 1, or value_bins to 0."
            )

    @property
    def noise_axes(self) -> Halves[tuple[int, ...], tuple[int, ...]]:
        """The axes of each update's `noise` between the batch and the action."""
        return Halves((), ())

    def resolve_for_demonstrations(self) -> Self:
        return self.resolve_auto_values(warmup_steps=0)

    def resolve_settings(self, env_factory: EnvFactory, spaces: Spaces) -> Self:
        min_warmup_steps = 2_400 if isinstance(self, GsdeSettings) and self.gsde else 0
        resolved = super().resolve_settings(env_factory, spaces)
        return resolved.resolve_auto_values(
            envs=choose_env_count(env_factory, 4),
            replay_size=choose_replay_size(spaces),
            warmup_steps=min(max(600 * spaces.actions.size, min_warmup_steps), 5_000),
        )

    @abstractmethod
    def init(self, builder: NetworkBuilder, /) -> Halves:
        """Return the critics' state and the actor's, whose field `actor` is the acting network."""

    @abstractmethod
    def update_critics(
        self, state: Any, actor_state: Any, batch: Batch, noise: Array, learning_rate: Array, /
    ) -> tuple[Any, Metrics]:
        """Return the critics' next `state` and metrics, after one gradient step.

        Args:
            state: The critics' state.
            actor_state: The actor's state at the start of the round.
            batch: n-step transitions with normalised observations.
            noise: Standard normal, of shape (batch, *noise_axes.critics, action_size).
            learning_rate: The scheduled learning rate.
        """

    @abstractmethod
    def update_actor(
        self, state: Any, critic_state: Any, batch: Batch, noise: Array, learning_rate: Array, /
    ) -> tuple[Any, Metrics]:
        """Like `update_critics`, with the roles of the two states exchanged."""

    # The documented shorthands for a custom algorithm's constructors.

    def encoder(self, builder: NetworkBuilder, role: Role) -> tuple[Encoder, int]:
        """Return a new encoder for `role` from `builder`, and its feature count."""
        return builder.build_encoder(role)

    def network(self, builder: NetworkBuilder, role: Role, inputs: int, outputs: int) -> Network:
        """Return a new network for `role` from `builder`, with `inputs` and `outputs` features."""
        return builder.build_network(role, inputs, outputs)

    def optimiser(self, builder: NetworkBuilder, role: Role, weights: object) -> Optimiser:
        """Return a new optimiser of `weights` for `role` from `builder`."""
        return builder.build_optimiser(role, weights, weight_decay=self.weight_decay)

    def new_critics(self, builder: NetworkBuilder, chunk_size: int = 1) -> CriticState:
        """Return the initial state of critics from `builder`, for `chunk_size` actions at once."""
        encoder, feature_count = builder.build_encoder("critic")
        actions = builder.spaces.actions
        codec: ValueCodec = ScalarCodec()
        if self.value_bins:
            codec = TwoHotCodec(self.reward_scale / (1 - self.gamma), self.value_bins)
        sizes = feature_count + chunk_size * actions.size, codec.size
        if isinstance(actions, DiscreteActionCodec):
            sizes = feature_count, actions.counts[0] * codec.size
        members = tuple(builder.build_network("critic", *sizes) for _ in range(self.critics))
        if self.bfloat16:
            if builder.networks.critic:
                raise SettingError("bfloat16 has no effect with a custom critic. Omit it.")
            members = tuple(replace(member, bfloat16=True) for member in members)  # type: ignore[type-var]
        critics = Critics(encoder, members, isinstance(actions, DiscreteActionCodec), codec)
        optimiser = self.optimiser(builder, "critic", critics)
        return CriticState(critics, critics, optimiser, np.zeros((), np.int32))


def compute_smoothness_loss(actor: Actor, batch: Batch, weight: Scalar) -> Scalar:
    """Return `weight` times the mean squared change of the `actor`'s action over `batch`."""
    if not is_enabled(weight):
        return 0.0
    change = actor(batch.next_observation, None) - actor(batch.observation, None)
    return weight * (change**2).sum(-1).mean()
