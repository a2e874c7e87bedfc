"""REINFORCE with a baseline, the GAE actor-critic and PPO: three configurations of one update."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from tandem.envs.factory import EnvFactory
from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.interfaces import TrainingContext
from tandem.loops.learner import Halves, Metrics
from tandem.loops.on_policy import ROW_COUNT, MinibatchInfo, OnPolicy, RolloutBatch
from tandem.loops.on_policy_trainer import OnPolicyTrainer
from tandem.loops.scalars import is_enabled
from tandem.loops.settings import GraphSettings, GsdeSettings, LogStd
from tandem.nn.actors import CategoricalActor, GaussianActor
from tandem.nn.critics import ValueNetwork
from tandem.nn.graph import GraphValue, NodeActor
from tandem.nn.optimiser import Optimiser
from tandem.ops.arrays import Array, Scalar
from tandem.ops.distributions import Gaussian
from tandem.ops.noise import Noise
from tandem.ops.returns import standardise_masked
from tandem.settings import Fraction, NonNegative, setting
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.graphs import GraphSpaces

type StochasticActor = GaussianActor | CategoricalActor | NodeActor
type ValueFunction = ValueNetwork | GraphValue

MAX_LOG_RATIO = 20
"""Far outside any clip range. An overflow of the ratio would make the gradient NaN."""


class BaselineState(NamedTuple):
    critic: ValueFunction
    average: ValueFunction | None
    optimiser: Optimiser

    @property
    def baseline_network(self) -> ValueFunction:
        return self.average or self.critic


class StochasticActorState(NamedTuple):
    actor: StochasticActor
    optimiser: Optimiser
    stopped: Array
    """Whether the KL limit has stopped the updates on this rollout."""


def compute_actor_loss(
    actor: StochasticActor,
    batch: RolloutBatch,
    valid_mask: Array,
    clip: Scalar,
    entropy_weight: Scalar,
    bounds_penalty: Scalar = 0.0,
) -> tuple[Array, Metrics]:
    """Return the policy gradient loss, and metrics with the entropy and the approximate KL.

    Args:
        actor: The policy to update.
        batch: A minibatch of the rollout.
        valid_mask: Of shape (batch,). False for padding.
        clip: PPO's clip range. 0 gives the plain policy gradient.
        entropy_weight: The entropy coefficient.
        bounds_penalty: The weight of a Gaussian mean's squared distance outside [-1, 1].
    """
    policy = actor.get_distribution(batch.observation)
    log_prob, advantage = policy.log_prob(batch.action).sum(-1), batch.advantage
    log_ratio = jnp.minimum(log_prob - batch.log_prob, MAX_LOG_RATIO)
    surrogate_objective = log_prob * advantage
    if is_enabled(clip):
        ratio = jnp.exp(log_ratio)
        clipped_ratio = ratio.clip(1 - clip, 1 + clip)
        surrogate_objective = jnp.minimum(ratio * advantage, clipped_ratio * advantage)
    entropy = jnp.mean(policy.entropy().sum(-1), where=valid_mask)
    kl = jnp.maximum(jnp.expm1(log_ratio) - log_ratio, 0).mean(where=valid_mask)
    loss = -jnp.mean(surrogate_objective, where=valid_mask) - entropy_weight * entropy
    if isinstance(policy, Gaussian):
        excess = jnp.maximum(jnp.abs(policy.mean) - 1, 0)
        loss += bounds_penalty * (excess**2).sum(-1).mean(where=valid_mask)
    return loss, {"actor_loss": loss, "entropy": entropy, "kl": kl}


def compute_value_loss(critic: ValueFunction, batch: RolloutBatch, valid_mask: Array) -> Array:
    """Return the `critic`'s mean squared error on the rows of `batch` where `valid_mask` is set."""
    return jnp.mean((critic(batch.observation) - batch.value_target) ** 2, where=valid_mask)


@dataclass(frozen=True, kw_only=True)
class PolicyGradient(GsdeSettings, GraphSettings, OnPolicy):
    """The update that REINFORCE, A2C and PPO share."""

    action_spaces: ClassVar = Box, Discrete, MultiDiscrete, MultiBinary
    supports_graphs: ClassVar[bool] = True
    defaults: ClassVar[Mapping[str, object]] = {
        "critic_layers": (64, 64),
        "gsde_period": 4,
        "max_grad_norm": 0.5,
    }

    clip: Fraction = setting(
        0.0,
        "PPO clip range: the surrogate objective clips the probability ratio to "
        "[1 - clip, 1 + clip]. 0 disables clipping.",
    )
    kl_limit: NonNegative = setting(
        0.0, "Target KL: the actor stops at the first minibatch that exceeds it. 0 disables it."
    )
    critic_tau: Fraction = setting(
        0.0, "Polyak coefficient of an averaged critic that supplies the values. 0 disables it."
    )
    log_std: LogStd = setting(
        -0.5, "Initial log standard deviation of a Box action, in half-ranges.", gsde_log_std="auto"
    )
    bounds_penalty: NonNegative = setting(
        1.0, "Bounds loss: the weight of the mean's squared distance outside the Box."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.entropy_weight:
            self.reject_inactive_settings(["entropy_decay"], "while entropy_weight is 0")
        if self.gsde_clip is not None:
            raise SettingError(
                f"gsde_clip={self.gsde_clip} would invalidate the log-probabilities that a policy "
                "gradient needs. Omit gsde_clip."
            )

    def resolve_settings(self, env_factory: EnvFactory, spaces: Spaces) -> Self:
        if isinstance(spaces.actions, DiscreteActionCodec):
            inactive = ["log_std", "bounds_penalty", "gsde"]
            self.reject_inactive_settings(inactive, "with discrete actions")
        if not isinstance(spaces, GraphSpaces):
            inactive = ["graph_layers", "graph_size"]
            self.reject_inactive_settings(inactive, "without a Graph observation")
        return super().resolve_settings(env_factory, spaces)

    def actor(self, builder: NetworkBuilder) -> StochasticActor:
        if isinstance(builder.spaces, GraphSpaces):
            return NodeActor(*builder.build_node_networks(self, "actor", output_size=1))
        if isinstance(actions := builder.spaces.actions, DiscreteActionCodec):
            return builder.build_categorical_actor(actions)
        encoder, feature_count = builder.build_encoder("actor")
        network = builder.build_network("actor", feature_count, actions.size)
        if self.gsde:
            gsde, noise = builder.build_gsde(self, network, feature_count, np.exp(self.log_std))
            return GaussianActor(encoder, network, noise, gsde=gsde)
        log_std = np.full(actions.size, self.log_std, self.dtype)
        return GaussianActor(encoder, network, Noise((actions.size,)), log_std)

    def init(self, builder: NetworkBuilder) -> Halves[BaselineState, StochasticActorState]:
        actor, critic = self.actor(builder), self._build_critic(builder)
        average = critic if self.critic_tau else None
        return Halves(
            BaselineState(critic, average, builder.build_optimiser("critic", critic)),
            StochasticActorState(
                actor, builder.build_optimiser("actor", actor), np.zeros((), bool)
            ),
        )

    def trainer(self, context: TrainingContext) -> OnPolicyTrainer:
        return OnPolicyTrainer(self, context)

    def update_critics(
        self,
        state: BaselineState,
        actor_state: StochasticActorState,
        batch: RolloutBatch,
        info: MinibatchInfo,
    ) -> tuple[BaselineState, Metrics]:
        loss, gradient = jax.value_and_grad(compute_value_loss)(
            state.critic, batch, info.valid_mask
        )
        critic, optimiser = state.optimiser.step(state.critic, gradient, info.learning_rate)
        average = state.average and optax.incremental_update(critic, state.average, self.critic_tau)
        metrics: Metrics = {"critic_loss": loss, ROW_COUNT: info.valid_mask.sum()}
        return BaselineState(critic, average, optimiser), metrics

    def update_actor(
        self,
        state: StochasticActorState,
        critic_state: BaselineState,
        batch: RolloutBatch,
        info: MinibatchInfo,
    ) -> tuple[StochasticActorState, Metrics]:
        valid_mask = info.valid_mask
        if self.normalise_advantages == "minibatch":
            batch = batch._replace(advantage=standardise_masked(batch.advantage, valid_mask))
        gradient, metrics = jax.grad(compute_actor_loss, has_aux=True)(
            state.actor, batch, valid_mask, self.clip, info.entropy_weight, self.bounds_penalty
        )
        updated = state.optimiser.step(state.actor, gradient, info.learning_rate)
        if not is_enabled(self.kl_limit):
            return StochasticActorState(*updated, state.stopped), metrics | {
                ROW_COUNT: valid_mask.sum()
            }
        stopped = ~info.is_first & (state.stopped | (metrics["kl"] > self.kl_limit))
        actor, optimiser = optax.tree.where(stopped, (state.actor, state.optimiser), updated)
        row_count = valid_mask.sum() * (info.is_first | ~state.stopped)
        return StochasticActorState(actor, optimiser, stopped), metrics | {ROW_COUNT: row_count}

    def _build_critic(self, builder: NetworkBuilder) -> ValueFunction:
        if isinstance(builder.spaces, GraphSpaces):
            return GraphValue(*builder.build_node_networks(self, "critic", output_size=2))
        encoder, feature_count = builder.build_encoder("critic")
        return ValueNetwork(encoder, builder.build_network("critic", feature_count, 1))


PUBLISHED_SETTINGS: dict[str, object] = {
    "envs": 1,
    "rms_norm": False,
    "adam_beta2": 0.999,
    "actor_rate_factor": 1.0,
    "learning_rate": 3e-4,
    "normalise_observations": False,
    "normalise_rewards": "off",
    "reward_scale": 1.0,
    "gamma": 0.99,
    "log_std": 0.0,
    "bounds_penalty": 0.0,
}
SINGLE_EPOCH_SETTINGS = PUBLISHED_SETTINGS | {
    "batch_size": 16,
    "max_grad_norm": 0.0,
    "rollout_steps": 512,
}


@dataclass(frozen=True, kw_only=True)
class Reinforce(PolicyGradient):
    """REINFORCE with a learned baseline."""

    name: ClassVar[str] = "reinforce"
    defaults: ClassVar = {"gae_lambda": 1.0, "actor_rate_factor": 0.3}
    presets: ClassVar = {"paper": SINGLE_EPOCH_SETTINGS}


@dataclass(frozen=True, kw_only=True)
class A2C(PolicyGradient):
    """The actor-critic with generalised advantage estimation, in one epoch of minibatches."""

    name: ClassVar[str] = "a2c"
    defaults: ClassVar = {"actor_rate_factor": 0.3}
    presets: ClassVar = {
        "paper": SINGLE_EPOCH_SETTINGS
        | {"gae_lambda": 0.95, "entropy_weight": 0.05, "entropy_decay": 0.1}
    }


@dataclass(frozen=True, kw_only=True)
class PPO(PolicyGradient):
    """Proximal policy optimisation."""

    name: ClassVar[str] = "ppo"
    defaults: ClassVar = {
        "clip": 0.2,
        "passes": 4,
        "critic_target": "advantage",
        "gamma": 0.995,
        "actor_rate_factor": 0.5,
    }
    presets: ClassVar = {
        "paper": PUBLISHED_SETTINGS
        | {
            "rollout_steps": 2048,
            "batch_size": 64,
            "passes": 10,
            "clip": 0.2,
            "gae_lambda": 0.95,
            "normalise_advantages": "minibatch",
            "activation": "tanh",
            "orthogonal": True,
            "adam_epsilon": 1e-5,
            "max_grad_norm": 0.5,
        }
    }

    def resolve_settings(self, env_factory: EnvFactory, spaces: Spaces) -> Self:
        # Large minibatches cost less for each row only while they fit in the processor's cache.
        has_small_rows = not (spaces.has_images or isinstance(spaces, GraphSpaces))
        settings = self.resolve_auto_values(batch_size=256) if has_small_rows else self
        return PolicyGradient.resolve_settings(settings, env_factory, spaces)
