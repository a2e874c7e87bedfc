"""Soft actor-critic (Haarnoja et al. 2018), also for discrete actions (Christodoulou 2019)."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from tandem.envs.factory import EnvFactory
from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.critic_fitting import CriticState, fit_critics
from tandem.loops.exploration import Exploration
from tandem.loops.interfaces import TrainingContext
from tandem.loops.learner import Halves, Metrics
from tandem.loops.off_policy import PUBLISHED_SETTINGS, OffPolicy, compute_smoothness_loss
from tandem.loops.off_policy_trainer import OffPolicyTrainer
from tandem.loops.settings import GsdeSettings, SmoothnessSettings
from tandem.nn.actors import CategoricalActor, SquashedActor
from tandem.nn.critics import Critics, aggregate_q_values
from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.ops.arrays import Array, Scalar
from tandem.ops.noise import Noise
from tandem.replay.buffer import Batch
from tandem.settings import Count, Finite, Fraction, NonNegative, setting
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.env_spaces import Spaces

type SoftActor = SquashedActor | CategoricalActor


class SoftActorState(NamedTuple):
    actor: SoftActor
    optimiser: Optimiser
    log_temperature: Array
    temperature_optimiser: Optimiser


def estimate_value_and_entropy(
    actor: SoftActor, critics: Critics, observations: Array, noise: Array, pessimism: Scalar
) -> tuple[Array, Array]:
    """Return the `actor`'s expected Q-value and entropy in `observations`, both of shape (batch,).

    They are exact for discrete actions, and otherwise use the sample for the standard normal
    `noise`, of shape (batch, action_size). `pessimism` aggregates the `critics`.
    """
    if isinstance(actor, CategoricalActor):
        categorical = actor.get_distribution(observations)
        values = aggregate_q_values(critics.compute_action_values(observations), pessimism)
        expected_value = (categorical.compute_probabilities()[:, 0] * values).sum(-1)
        return expected_value, categorical.entropy()[:, 0]
    policy = actor.get_distribution(observations)
    value = aggregate_q_values(critics(observations, policy.sample(noise)), pessimism)
    return value, -policy.sample_log_prob(noise)


def compute_soft_target(
    actor: SoftActor,
    targets: Critics,
    temperature: Scalar,
    batch: Batch,
    noise: Array,
    pessimism: Scalar,
) -> Array:
    """Return the TD target for `batch`, of shape (batch,), with `temperature` times the entropy."""
    value, entropy = estimate_value_and_entropy(
        actor, targets, batch.next_observation, noise, pessimism
    )
    return batch.reward + batch.discount * (value + temperature * entropy)


def compute_actor_loss(
    actor: SoftActor,
    critics: Critics,
    temperature: Scalar,
    observations: Array,
    noise: Array,
    pessimism: Scalar,
) -> tuple[Array, Array]:
    """Return the negative soft value of `actor` in `observations`, and its mean entropy."""
    value, entropy = estimate_value_and_entropy(actor, critics, observations, noise, pessimism)
    return -jnp.mean(value) - temperature * jnp.mean(entropy), jnp.mean(entropy)


def compute_temperature_loss(log_temperature: Array, entropy: Array, target: Scalar) -> Array:
    """Return a loss that raises `log_temperature` while `entropy` is below `target`."""
    return log_temperature * (entropy - target)


@dataclass(frozen=True, kw_only=True)
class SAC(GsdeSettings, SmoothnessSettings, OffPolicy):
    """Soft actor-critic, for continuous or discrete actions."""

    name: ClassVar[str] = "sac"
    action_spaces: ClassVar = Box, Discrete
    folded_values: ClassVar = {"target_entropy": (-1.0,)}
    presets: ClassVar = {
        "paper": PUBLISHED_SETTINGS
        | {
            "warmup_steps": 100,
            "batch_size": 256,
            "actor_every": 1,
            "learning_rate": 3e-4,
            "actor_layers": (256, 256),
            "critic_layers": (256, 256),
            "temperature": 1.0,
            "discrete_entropy": 0.98,
            "discrete_period": 1,
        },
        "frugal": {
            "envs": 1,
            "updates_per_step": 1.5,
            "updates_per_round": 18,
            "batch_size": 256,
            "actor_every": 3,
            "actor_layers": (128, 128),
            "critic_layers": (256, 256),
            "value_bins": 101,
            "normalise_rewards": "bound",
            "n_step": 1,
            "recency": 1.0,
            "pessimism": 1.0,
            "tau": 0.01,
            "learning_rate": 1e-3,
            "weight_decay": 0.03,
            "schedule": "cosine",
            "final_rate_fraction": 0.3,
            "temperature": 0.05,
        },
    }

    temperature: NonNegative = setting(
        0.12, "Entropy coefficient (alpha) for the scaled rewards. If learned, its initial value."
    )
    learn_temperature: bool = setting(True, "Automatic entropy tuning towards the target entropy.")
    target_entropy: Finite = setting(
        -1.0, "Target entropy for each dimension of a Box action.", learn_temperature=True
    )
    discrete_entropy: Fraction = setting(
        0.5,
        "Target entropy for discrete actions, as a fraction of the maximum.",
        learn_temperature=True,
    )
    discrete_period: Count = setting(
        8,
        "Exploration period for discrete actions: training holds the sampling noise for this many "
        "steps, and then samples it independently for as many.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learn_temperature and not self.temperature:
            raise SettingError("temperature=0 cannot be learned. Turn learn_temperature off.")
        if self.value_bins and self.temperature and not self.learn_temperature:
            raise SettingError(
                f"A fixed temperature={self.temperature} can push values past the last bin. "
                "Turn learn_temperature on, or set value_bins to 0."
            )

    def resolve_settings(self, env_factory: EnvFactory, spaces: Spaces) -> Self:
        inactive = ["discrete_entropy", "discrete_period"]
        if isinstance(spaces.actions, DiscreteActionCodec):
            inactive = ["target_entropy", "smoothness", "gsde"]
        self.reject_inactive_settings(inactive, f"with {spaces.action} actions")
        return super().resolve_settings(env_factory, spaces)

    def actor(self, builder: NetworkBuilder) -> SoftActor:
        if isinstance(actions := builder.spaces.actions, DiscreteActionCodec):
            return builder.build_categorical_actor(actions)
        encoder, feature_count = builder.build_encoder("actor")
        if self.gsde:
            network = builder.build_network("actor", feature_count, actions.size)
            gsde, noise = builder.build_gsde(self, network, feature_count, noise_std=1.0)
            return SquashedActor(encoder, network, noise, gsde)
        network = builder.build_network("actor", feature_count, 2 * actions.size)
        return SquashedActor(encoder, network, Noise((actions.size,)))

    def init(self, builder: NetworkBuilder) -> Halves[CriticState, SoftActorState]:
        actor, critics = self.actor(builder), self.new_critics(builder)
        log_temperature = np.asarray(np.log(self.temperature or 1.0), self.dtype)
        optimiser = self.optimiser(builder, "actor", actor)
        temperature_optimiser = Optimiser.create(log_temperature, OptimiserConfig(self.adam_beta2))
        return Halves(
            critics, SoftActorState(actor, optimiser, log_temperature, temperature_optimiser)
        )

    def trainer(self, context: TrainingContext) -> OffPolicyTrainer:
        noise, period = None, self.discrete_period
        if isinstance(context.spaces.actions, DiscreteActionCodec):
            # Noise that is always held fails where consecutive steps need different actions.
            noise = Noise((1,), "uniform", 2 * period, independent_steps=period)
        n_step = 1 if self.smoothness else None
        return OffPolicyTrainer(self, context, exploration=Exploration(noise), actor_n_step=n_step)

    def update_critics(
        self,
        state: CriticState,
        actor_state: SoftActorState,
        batch: Batch,
        noise: Array,
        learning_rate: Array,
    ) -> tuple[CriticState, Metrics]:
        actor, temperature = actor_state.actor, self._get_temperature(actor_state)
        target = compute_soft_target(
            actor, state.targets, temperature, batch, noise, self.pessimism
        )
        return fit_critics(state, batch, target, learning_rate, self.tau)

    def update_actor(
        self,
        state: SoftActorState,
        critic_state: CriticState,
        batch: Batch,
        noise: Array,
        learning_rate: Array,
    ) -> tuple[SoftActorState, Metrics]:
        temperature = self._get_temperature(state)

        def compute_loss(actor: SoftActor) -> tuple[Array, Array]:
            loss, entropy = compute_actor_loss(
                actor, critic_state.critics, temperature, batch.observation, noise, self.pessimism
            )
            return loss + compute_smoothness_loss(actor, batch, self.smoothness), entropy

        (loss, entropy), gradient = jax.value_and_grad(compute_loss, has_aux=True)(state.actor)
        temperature_gradient = jax.grad(compute_temperature_loss)(
            state.log_temperature, entropy, self._get_target_entropy(state.actor, batch.observation)
        )
        state = SoftActorState(
            *state.optimiser.step(state.actor, gradient, learning_rate),
            *state.temperature_optimiser.step(
                state.log_temperature, temperature_gradient, learning_rate
            ),
        )
        return state, {"actor_loss": loss, "entropy": entropy, "temperature": temperature}

    def _get_temperature(self, state: SoftActorState) -> Scalar:
        return jnp.exp(state.log_temperature) if self.learn_temperature else self.temperature

    def _get_target_entropy(self, actor: SoftActor, observations: Array) -> Scalar:
        if isinstance(actor, CategoricalActor):
            action_counts = actor.get_action_mask(observations).sum(-1)
            return self.discrete_entropy * jnp.log(action_counts).mean()
        return self.target_entropy * actor.noise.shape[-1]
