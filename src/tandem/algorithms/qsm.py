"""Q-score matching (Psenka et al. 2024): a diffusion policy that follows the critics' gradient."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from msgspec import Meta

from tandem.envs.factory import EnvFactory
from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.critic_fitting import CriticState, bootstrap_target, fit_critics
from tandem.loops.interfaces import TrainingContext
from tandem.loops.learner import Halves, Metrics
from tandem.loops.off_policy import PUBLISHED_SETTINGS, OffPolicy
from tandem.loops.off_policy_trainer import OffPolicyTrainer
from tandem.nn.critics import Critics
from tandem.nn.diffusion import DiffusionActor, FourierEmbedding, ResidualMLP, SinusoidalEmbedding
from tandem.nn.mlp import MLP, Activation, Network
from tandem.nn.optimiser import Optimiser
from tandem.ops.arrays import Array, Scalar
from tandem.ops.diffusion import Clipping, Diffusion, NoiseSchedule
from tandem.replay.buffer import Batch
from tandem.settings import Auto, Fraction, NonNegative, NonNegativeInt, setting
from tandem.spaces.env_spaces import Spaces


class DiffusionActorState(NamedTuple):
    actor: DiffusionActor
    optimiser: Optimiser
    updates: Array


def compute_action_gradient(critics: Critics, observations: Array, actions: Array) -> Array:
    """Return the gradient of the `critics`' mean at `actions`, of shape (batch, action_size)."""
    return jax.grad(lambda actions: critics(observations, actions).mean(0).sum())(actions)


def compute_actor_loss(
    actor: DiffusionActor,
    critics: Critics,
    batch: Batch,
    t: Array,
    noise: Array,
    *,
    guidance: Scalar,
    cloning: Scalar = 0.0,
    scale_free: bool = False,
) -> Array:
    """Return the squared error of the predicted noise.

    Args:
        actor: The diffusion policy.
        critics: Supply the action gradient.
        batch: The observations, and the actions to add noise to.
        t: The diffusion step of each row, of shape (batch,).
        noise: Standard normal, of shape (batch, action_size).
        guidance: The weight of the critics' gradient. Alone, it gives the paper's loss.
        cloning: The weight of `noise`. Alone, it gives the usual denoising loss.
        scale_free: Whether to divide the gradient by its mean magnitude.
    """
    noisy = actor.diffusion.add_noise(batch.action, t, noise)
    clean, predicted = actor.predict_action_and_noise(actor.encoder(batch.observation), noisy, t)
    actions = jax.lax.stop_gradient(clean) if actor.predicts_action else noisy
    gradient = compute_action_gradient(critics, batch.observation, actions)
    if scale_free:
        _, noise_std = actor.diffusion.get_mixing_coefficients(t, noisy)
        gradient *= noise_std / (jnp.abs(gradient).mean() + 1e-12)
    return ((predicted - (cloning * noise - guidance * gradient)) ** 2).mean()


PAPER_SETTINGS = PUBLISHED_SETTINGS | {
    "actor_every": 1,
    "batch_size": 256,
    "scale_free": False,
    "predicts": "noise",
    "guidance": 50.0,
    "exploration": 0.1,
}


@dataclass(frozen=True, kw_only=True)
class QSM(OffPolicy):
    """Q-score matching: a diffusion policy for continuous actions, also from demonstrations."""

    name: ClassVar[str] = "qsm"
    static_settings: ClassVar = "clone_updates", "actor_decay_updates"
    folded_values: ClassVar = {"cloning": (1.0,)}
    defaults: ClassVar = {"actor_layers": (128, 128), "actor_every": 2}
    presets: ClassVar = {
        "paper": PAPER_SETTINGS
        | {
            "warmup_steps": 10_000,
            "learning_rate": 3e-4,
            "actor_decay_updates": 2_000_000,
            "actor_layers": (512, 512),
            "critic_layers": (512, 512),
            "denoiser_activation": "mish",
            "time_code": "fourier",
            "xavier": True,
            "clipping": "state",
        },
        "dppo": PAPER_SETTINGS
        | {
            "envs": 10,
            "warmup_steps": 0,
            "updates_per_step": 0.5,
            "learning_rate": 1e-3,
            "actor_rate_factor": 0.1,
            "reward_scale": 0.01,
            "normalise_observations": True,
            "actor_layers": (512, 512, 512),
            "critic_layers": (256, 256, 256),
            "activation": "mish",
            "residual": True,
            "time_code": "sinusoids",
            "diffusion_steps": 10,
            "noise_schedule": "cosine",
            "clip_actions": False,
        },
    }

    diffusion_steps: Annotated[int, Meta(ge=1, le=100)] = setting(
        5, "Denoising steps for an action."
    )
    noise_schedule: NoiseSchedule = setting("vp", "Noise schedule of the diffusion process.")
    clipping: Clipping = setting(
        "estimate",
        "What each denoising step clips to the bounds: the predicted action, or the sample.",
    )
    exploration: NonNegative = setting(
        0.2, "Exploration noise of the last denoising step, in half-ranges of the action."
    )
    clip_actions: bool = setting(True, "Clip sampled actions before the critics receive them.")
    guidance: NonNegative | Auto = setting(
        "auto",
        "Guidance scale of the critics' gradient. Less preserves more modes. Auto is 0.6 for "
        "each action dimension and at least 1.2, or 0.1 with demos.",
    )
    scale_free: bool = setting(
        True, "Gradient normalisation by the mean magnitude, so that guidance suits every task."
    )
    predicts: Literal["action", "noise"] = setting(
        "action",
        "Prediction target of the denoiser. The critics' gradient is taken at the predicted "
        "action, or for noise at the noisy action.",
    )
    chunk: Annotated[int, Meta(ge=1, le=256)] = setting(1, "Action chunk length.")

    cloning: Fraction | Auto = setting(
        "auto", "Behaviour cloning weight for replayed actions. Auto is 1 with demos, or else 0."
    )
    clone_updates: NonNegativeInt | Auto = setting(
        "auto", "Pretraining: actor updates on the demos before the first step. Auto is 8,000."
    )
    critic_warmup: NonNegativeInt | Auto = setting(
        "auto", "Critic warm-up: actor updates to skip after pretraining. Auto is 5,000 with demos."
    )
    fine_tuning_rate: Fraction = setting(
        0.015, "Fine-tuning learning rate of a pretrained actor, as a fraction of its initial rate."
    )
    actor_decay_updates: NonNegativeInt = setting(
        0, "Cosine decay: the updates until the actor's learning rate is 0. 0 disables it."
    )

    time_code: Literal["one-hot", "sinusoids", "fourier"] = setting(
        "one-hot", "Time embedding of the denoiser."
    )
    denoiser_activation: Activation = setting("relu", "Activation function of the denoiser.")
    residual: bool = setting(
        False, "Residual blocks from each pair of the denoiser's later layers."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.residual and (len(set(self.actor_layers)) != 1 or len(self.actor_layers) % 2 == 0):
            raise SettingError(
                f"residual needs an odd number of equal actor_layers, not {self.actor_layers}."
            )

    @property
    def noise_axes(self) -> Halves[tuple[int, ...], tuple[int, ...]]:
        return Halves(critics=(self.diffusion_steps + 1,), actor=(2,))

    def resolve_for_demonstrations(self) -> Self:
        values = {"guidance": 0.1, "cloning": 1.0, "clone_updates": 8_000, "critic_warmup": 5_000}
        return super().resolve_for_demonstrations().resolve_auto_values(**values)

    def resolve_settings(self, env_factory: EnvFactory, spaces: Spaces) -> Self:
        guidance = round(0.6 * max(spaces.actions.size, 2), 2)
        values = {"guidance": guidance, "cloning": 0.0, "clone_updates": 0, "critic_warmup": 0}
        return super().resolve_settings(env_factory, spaces).resolve_auto_values(**values)

    def actor(self, builder: NetworkBuilder) -> DiffusionActor:
        encoder, feature_count = builder.build_encoder("actor")
        size = self.chunk * builder.spaces.actions.size
        time_embedding, time_size = self._build_time_embedding(builder)
        gain = 1.0 if self.xavier else None  # The published initialisation scales no layer.
        denoiser = builder.build_network("actor", size + time_size + feature_count, size, gain)
        if isinstance(denoiser, MLP):
            denoiser = replace(denoiser, activation=self.denoiser_activation)
            denoiser = ResidualMLP(denoiser) if self.residual else denoiser
        diffusion = Diffusion(
            self.noise_schedule,
            self.diffusion_steps,
            self.clipping,
            self.exploration,
            self.clip_actions,
        )
        return DiffusionActor(
            encoder, denoiser, time_embedding, diffusion, size, self.predicts == "action"
        )

    def init(self, builder: NetworkBuilder) -> Halves[CriticState, DiffusionActorState]:
        actor, critics = self.actor(builder), self.new_critics(builder, self.chunk)
        optimiser = self.optimiser(builder, "actor", actor)
        return Halves(critics, DiffusionActorState(actor, optimiser, np.zeros((), np.int32)))

    def trainer(self, context: TrainingContext) -> OffPolicyTrainer:
        clone_updates = int(self.clone_updates)
        return OffPolicyTrainer(self, context, chunk_size=self.chunk, clone_updates=clone_updates)

    def update_critics(
        self,
        state: CriticState,
        actor_state: DiffusionActorState,
        batch: Batch,
        noise: Array,
        learning_rate: Array,
    ) -> tuple[CriticState, Metrics]:
        next_action = actor_state.actor(batch.next_observation, noise)
        target = bootstrap_target(state.targets, batch, next_action, self.pessimism)
        return fit_critics(state, batch, target, learning_rate, self.tau)

    def update_actor(
        self,
        state: DiffusionActorState,
        critic_state: CriticState,
        batch: Batch,
        noise: Array,
        learning_rate: Array,
    ) -> tuple[DiffusionActorState, Metrics]:
        uniform, step_count = ndtr(noise[:, 1, 0]), state.actor.diffusion.steps
        t = (step_count * uniform).astype(int).clip(max=step_count - 1)
        is_guided = state.updates >= jnp.asarray(self.clone_updates)
        loss, gradient = jax.value_and_grad(compute_actor_loss)(
            state.actor,
            critic_state.critics,
            batch,
            t,
            noise[:, 0],
            guidance=jnp.where(is_guided, jnp.asarray(self.guidance), 0),
            cloning=jnp.where(is_guided, jnp.asarray(self.cloning), 1),
            scale_free=self.scale_free,
        )
        factor = self._compute_rate_factor(state.updates)
        actor, optimiser = state.optimiser.step(state.actor, gradient, learning_rate, factor)
        return DiffusionActorState(actor, optimiser, state.updates + 1), {"actor_loss": loss}

    def _build_time_embedding(self, builder: NetworkBuilder) -> tuple[Network | None, int]:
        def build_mlp(*sizes: int) -> MLP:
            return replace(builder.build_mlp(sizes), activation="mish", rms_norm=False)

        if self.time_code == "sinusoids":
            return SinusoidalEmbedding(build_mlp(16, 32, 16)), 16
        if self.time_code == "fourier":
            frequencies = builder.rng.normal(0, 0.2, 32).astype(self.dtype)
            return FourierEmbedding(frequencies, build_mlp(64, 128, 128)), 128
        return None, self.diffusion_steps

    def _compute_rate_factor(self, updates: Array) -> Array:
        """Decay during pretraining, pause for the critics' warm-up, then fine-tune slowly."""
        clone_updates, warmup = cast(int, self.clone_updates), cast(int, self.critic_warmup)
        factor = (updates < clone_updates) | (updates >= clone_updates + warmup)
        if clone_updates:
            factor *= jnp.maximum(1 - updates / clone_updates, self.fine_tuning_rate)
        if self.actor_decay_updates:
            factor *= jnp.cos(np.pi / 2 * jnp.minimum(updates / self.actor_decay_updates, 1)) ** 2
        return jnp.asarray(factor, self.dtype)
