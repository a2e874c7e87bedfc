"""TD3 (Fujimoto et al. 2018), and DDPG (Lillicrap et al. 2016) as TD3 without its additions."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.critic_fitting import CriticState, bootstrap_target, fit_critics
from tandem.loops.exploration import Exploration
from tandem.loops.interfaces import TrainingContext
from tandem.loops.learned_gsde import LearnedGsde
from tandem.loops.learner import Halves, Metrics
from tandem.loops.off_policy import PUBLISHED_SETTINGS, OffPolicy, compute_smoothness_loss
from tandem.loops.off_policy_trainer import ExplorationFactory, OffPolicyTrainer
from tandem.loops.settings import GsdeLearningSettings, GsdeSettings, SmoothnessSettings
from tandem.nn.actors import DeterministicActor
from tandem.nn.critics import Critics
from tandem.nn.optimiser import Optimiser
from tandem.ops.arrays import Array, Scalar, clip
from tandem.ops.noise import Noise
from tandem.replay.buffer import Batch
from tandem.settings import NonNegative, Positive, setting


class DeterministicActorState(NamedTuple):
    actor: DeterministicActor
    target: DeterministicActor
    optimiser: Optimiser


@dataclass(kw_only=True)
class ActionNoise(Exploration):
    """Adds the noise to the acting copy only, so a changed `scale` does not recompile updates."""

    noise: Noise
    scale: float

    def attach_noise(self, actor: DeterministicActor) -> DeterministicActor:
        """Return `actor` with this noise."""
        return replace(actor, noise=self.noise, noise_scale=self.scale)

    def extract_actor(self, state: Halves) -> DeterministicActor:
        return self.attach_noise(jax.tree.map(np.asarray, state.actor.actor))


def smooth_target_action(
    actor: DeterministicActor, observations: Array, noise: Array, std: Scalar, limit: Scalar
) -> Array:
    """Return the `actor`'s action plus `std` times `noise` clipped to ±`limit`, within [-1, 1].

    `noise` is standard normal, of shape (batch, action_size) for a batch of `observations`.
    """
    return clip(actor(observations, None) + clip(std * noise, -limit, limit), -1, 1)


def compute_actor_loss(
    actor: DeterministicActor, critics: Critics, observations: Array, saturation_penalty: Scalar
) -> Array:
    """Return the first critic's negative value of `actor`, plus the `saturation_penalty` term."""
    pre_tanh = actor.compute_pre_tanh(observations)
    value = jnp.mean(critics.select_first()(observations, jnp.tanh(pre_tanh)))
    return saturation_penalty * jnp.sum(pre_tanh**2, -1).mean() - value


PAPER_SETTINGS = PUBLISHED_SETTINGS | {
    "actor_layers": (400, 300),
    "critic_layers": (400, 300),
    "learning_rate": 1e-3,
    "actor_rate_factor": 1.0,
    "saturation_penalty": 0.0,
}


@dataclass(frozen=True, kw_only=True)
class TD3(GsdeLearningSettings, GsdeSettings, SmoothnessSettings, OffPolicy):
    """Twin delayed DDPG, for continuous actions."""

    name: ClassVar[str] = "td3"
    folded_values: ClassVar = {"critic_decay": (0.01,)}
    defaults: ClassVar = {"tau": 0.1, "actor_rate_factor": 0.3}
    presets: ClassVar = {
        "paper": PAPER_SETTINGS
        | {"warmup_steps": 10_000, "batch_size": 100, "actor_every": 2, "noise_std": 0.1}
    }

    noise: Literal["gaussian", "ou"] = setting(
        "gaussian", "Exploration noise: independent Gaussian, or Ornstein-Uhlenbeck.", gsde=False
    )
    noise_std: NonNegative = setting(
        0.45,
        "Exploration noise standard deviation, in half-ranges of the action. gSDE starts at it.",
        gsde_log_std="auto",
    )
    ou_theta: Positive = setting(0.15, "Ornstein-Uhlenbeck mean reversion rate.", noise="ou")
    ou_dt: Positive = setting(0.01, "Ornstein-Uhlenbeck time step.", noise="ou")
    target_noise: NonNegative = setting(0.2, "Target policy smoothing: its standard deviation.")
    target_noise_clip: NonNegative = setting(0.5, "Target policy smoothing: its clip range.")
    saturation_penalty: NonNegative = setting(
        1e-3,
        "Saturation penalty on the actor's squared pre-tanh output, against vanishing gradients.",
    )
    critic_decay: NonNegative = setting(0.0, "L2 penalty on the critics' weight matrices.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gsde and not self.noise_std:
            raise SettingError("gSDE cannot start from noise_std=0. Increase noise_std.")
        if self.ou_theta * self.ou_dt > 1:
            raise SettingError(
                f"ou_theta={self.ou_theta} times ou_dt={self.ou_dt} is above 1, so the noise would "
                "overshoot. Decrease one of them."
            )

    def actor(self, builder: NetworkBuilder) -> DeterministicActor:
        actor = self._build_actor(builder)
        return (
            actor
            if self.gsde
            else self._build_noise(builder.spaces.actions.size).attach_noise(actor)
        )

    def init(self, builder: NetworkBuilder) -> Halves[CriticState, DeterministicActorState]:
        actor, critics = self._build_actor(builder), self.new_critics(builder)
        optimiser = self.optimiser(builder, "actor", actor)
        return Halves(critics, DeterministicActorState(actor, actor, optimiser))

    def trainer(self, context: TrainingContext) -> OffPolicyTrainer:
        exploration: Exploration | ExplorationFactory
        if self.gsde:
            exploration = partial(LearnedGsde, self, int(self.envs), context.horizon)
        else:
            exploration = self._build_noise(context.spaces.actions.size)
        n_step = 1 if self.smoothness else None
        return OffPolicyTrainer(self, context, exploration=exploration, actor_n_step=n_step)

    def update_critics(
        self,
        state: CriticState,
        actor_state: DeterministicActorState,
        batch: Batch,
        noise: Array,
        learning_rate: Array,
    ) -> tuple[CriticState, Metrics]:
        next_action = smooth_target_action(
            actor_state.target,
            batch.next_observation,
            noise,
            self.target_noise,
            self.target_noise_clip,
        )
        target = bootstrap_target(state.targets, batch, next_action, self.pessimism)
        tau = self.tau * ((state.updates + 1) % self.actor_every == 0)  # Delayed, like the actor.
        return fit_critics(state, batch, target, learning_rate, tau, self.critic_decay)

    def update_actor(
        self,
        state: DeterministicActorState,
        critic_state: CriticState,
        batch: Batch,
        noise: Array,
        learning_rate: Array,
    ) -> tuple[DeterministicActorState, Metrics]:
        def compute_loss(actor: DeterministicActor) -> Array:
            critics, penalty = critic_state.critics, self.saturation_penalty
            loss = compute_actor_loss(actor, critics, batch.observation, penalty)
            return loss + compute_smoothness_loss(actor, batch, self.smoothness)

        loss, gradient = jax.value_and_grad(compute_loss)(state.actor)
        actor, optimiser = state.optimiser.step(state.actor, gradient, learning_rate)
        target = optax.incremental_update(actor, state.target, self.tau)
        return DeterministicActorState(actor, target, optimiser), {"actor_loss": loss}

    def _build_actor(self, builder: NetworkBuilder) -> DeterministicActor:
        encoder, feature_count = builder.build_encoder("actor")
        action_size = builder.spaces.actions.size
        network = builder.build_network("actor", feature_count, action_size)
        if not self.gsde:
            return DeterministicActor(encoder, network, Noise((action_size,)))
        gsde, noise = builder.build_gsde(self, network, feature_count, self.noise_std)
        return DeterministicActor(encoder, network, noise, gsde=gsde)

    def _build_noise(self, action_size: int) -> ActionNoise:
        if self.noise == "gaussian":
            return ActionNoise(noise=Noise((action_size,)), scale=self.noise_std)
        noise = Noise((action_size,), autocorrelation=1 - self.ou_theta * self.ou_dt)
        return ActionNoise(noise=noise, scale=self.noise_std * math.sqrt(self.ou_dt))


@dataclass(frozen=True, kw_only=True)
class DDPG(TD3):
    """Deep deterministic policy gradient, for continuous actions."""

    name: ClassVar[str] = "ddpg"
    defaults: ClassVar = {"critics": 1, "target_noise": 0.0, "actor_every": 1, "tau": 0.03}
    presets: ClassVar = {
        "paper": PAPER_SETTINGS
        | {
            "warmup_steps": 0,
            "batch_size": 64,
            "actor_rate_factor": 0.1,
            "tau": 0.001,
            "noise": "ou",
            "noise_std": 0.2,
            "critic_decay": 0.01,
        }
    }
