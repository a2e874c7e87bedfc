"""Flat groups of settings. A group has fields only, and an algorithm inherits those it uses."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from tandem.nn.mlp import Activation
from tandem.ops.schedules import Schedule
from tandem.settings import (
    Auto,
    Count,
    Decay,
    Fraction,
    NonNegative,
    NonNegativeInt,
    Positive,
    Widths,
    setting,
)

LogStd = Annotated[float, Meta(ge=-100, le=100)]
LayerWidth = Annotated[int, Meta(ge=1, le=8192)]
RewardMode = Literal["scale", "standardise", "bound", "sign", "off"]


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The architecture of the actor and the critics, and their optimiser."""

    dtype: Literal["float32", "float64"] = setting(
        "float32", "Floating-point precision of the networks and the replay buffer."
    )
    actor_layers: Widths = setting((64, 64), "Hidden layer widths of the actor.")
    critic_layers: Widths = setting((128, 128), "Hidden layer widths of each critic.")
    rms_norm: bool = setting(True, "RMS normalisation of each hidden layer.")
    activation: Activation = setting("relu", "Activation function of the hidden layers.")
    orthogonal: bool = setting(False, "Orthogonal weight initialisation, instead of uniform.")
    xavier: bool = setting(
        False, "Xavier uniform weight initialisation, with zero biases.", orthogonal=False
    )
    adam_beta2: Decay = setting(0.99, "Adam's beta2: the decay rate of its second moment.")
    adam_epsilon: Positive = setting(1e-8, "Adam's epsilon, added to the denominator of its step.")
    max_grad_norm: NonNegative = setting(
        0.0, "Gradient clipping: the maximum global norm for each network. 0 disables it."
    )
    critic_only: tuple[str, ...] = setting(
        (),
        "Privileged observations: Dict keys that only the critics receive. "
        "A dot selects a nested key.",
    )
    history: Annotated[int, Meta(ge=1, le=256)] = setting(
        1, "Frame stacking: the number of recent observations that the networks receive."
    )
    history_encoder: Literal["stack", "gru"] = setting(
        "stack", "History encoder: concatenation, or a GRU."
    )
    gru_size: LayerWidth = setting(32, "Hidden size of the GRU.", history_encoder="gru")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Data collection, discounting, normalisation and the learning rate."""

    envs: Annotated[int, Meta(ge=1, le=4096)] | Auto = setting(
        "auto",
        "Number of parallel environments. Auto is as many as were passed in, or else 4 off-policy "
        "and 16 on-policy (1 for EfficientZero), rounded up to a multiple of workers.",
    )
    gamma: Fraction = setting(0.99, "Discount factor for each step.")
    ignore_terminations: bool = setting(
        False, "Bootstrap through terminations, as through truncations."
    )
    batch_size: Annotated[int, Meta(ge=1, le=65536)] | Auto = setting(
        "auto", "Minibatch size. Auto is 64, or 32 for graphs, or 256 for PPO on vectors."
    )
    learning_rate: NonNegative | Auto = setting(
        "auto",
        "Initial learning rate. Auto is 0.003, or 0.001 with images (EfficientZero: 0.002).",
    )
    actor_rate_factor: NonNegative = setting(1.0, "Learning rate multiplier for the actor.")
    schedule: Schedule = setting("constant", "Learning rate schedule over the horizon.")
    final_rate_fraction: Fraction = setting(
        0.1, "Final learning rate of a decaying schedule, as a fraction of learning_rate."
    )
    normalise_observations: bool = setting(
        True,
        "Observation normalisation by the running mean and variance, clipped to ±10. A feature "
        "that is constant in over 95% of the steps is scaled less, so rare values stay near ±1.",
    )
    normalise_rewards: RewardMode = setting(
        "scale",
        "Reward normalisation. scale divides by the running root mean square. standardise also "
        "subtracts the mean, which changes the optimal policy if episodes can terminate. bound "
        "divides by the largest magnitude so far. sign keeps only the sign, as is usual for Atari.",
    )
    reward_scale: Positive = setting(0.1, "Reward multiplier, applied after normalisation.")


@dataclass(frozen=True, kw_only=True)
class ReplaySettings:
    """The replay buffer, and how it is sampled."""

    warmup_steps: NonNegativeInt | Auto = setting(
        "auto",
        "Warm-up steps before the first update. Auto is 600 for each action dimension, up to "
        "5,000, and at least 2,400 with gSDE. It is 0 with demos, and 500 for EfficientZero.",
    )
    n_step: Annotated[int, Meta(ge=1, le=1000)] = setting(
        2, "n-step returns: the number of rewards that a target sums before it bootstraps."
    )
    replay_size: Count | Auto = setting(
        "auto", "Replay buffer capacity in transitions. Auto is a million, or 100,000 with images."
    )
    recency: Annotated[float, Meta(ge=1, le=100)] = setting(
        3.0,
        "Recency bias: a sampled transition's relative age is uniform ** recency. 1 is uniform.",
        prioritised=False,
    )
    recency_ramp: Count = setting(
        50_000, "Steps over which the recency bias rises from 1 to recency.", prioritised=False
    )
    prioritised: bool = setting(
        False, "Prioritised experience replay: sample by TD error, instead of by recency."
    )
    priority_exponent: Fraction = setting(
        0.6, "Priority exponent (alpha), applied to the TD error. 0 is uniform.", prioritised=True
    )
    priority_correction: Fraction = setting(
        0.4,
        "Importance sampling exponent (beta), annealed to 1 at the horizon.",
        prioritised=True,
    )
    updates_per_step: Positive = setting(
        0.5, "Update-to-data ratio: critic updates for each environment step."
    )


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings:
    """The critic ensemble, and the rounds of updates."""

    actor_every: Annotated[int, Meta(ge=1, le=1024)] = setting(
        4, "Policy delay: critic updates for each actor update."
    )
    updates_per_round: Annotated[int, Meta(ge=1, le=1024)] = setting(
        16,
        "Critic updates in a round, rounded up to a multiple of actor_every. "
        "The actor, the critics and the collector exchange weights between rounds.",
    )
    critics: Annotated[int, Meta(ge=1, le=64)] = setting(2, "Ensemble size: the number of critics.")
    pessimism: Fraction = setting(
        0.5, "Clipped double Q weight: 0 uses the critics' mean, and 1 their minimum."
    )
    tau: Annotated[float, Meta(gt=0, le=1)] = setting(
        0.03, "Polyak coefficient of each target network update."
    )
    value_bins: Annotated[int, Meta(ge=0, le=8192)] = setting(
        0, "Categorical critics: the number of two-hot value bins. 0 uses a squared error."
    )
    weight_decay: NonNegative = setting(
        0.0, "AdamW weight decay, which preserves the effective step size of normalised layers."
    )
    bfloat16: bool = setting(
        False,
        "Mixed precision: bfloat16 for the critics' large matrix products. It is faster only on "
        "processors that support that type.",
        dtype="float32",
    )


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings:
    """Rollouts, and their advantage estimates."""

    rollout_steps: Annotated[int, Meta(ge=1, le=2**24)] = setting(
        1024, "Rollout length over all environments, rounded up to a multiple of envs."
    )
    passes: Annotated[int, Meta(ge=1, le=1000)] = setting(
        1, "n_epochs: shuffled passes over each rollout."
    )
    gae_lambda: Fraction = setting(
        0.95, "GAE lambda: 0 gives the one-step TD error, and 1 the Monte Carlo advantage."
    )
    critic_target: Literal["return", "advantage"] = setting(
        "return", "Value target: the discounted return, or the advantage plus the value."
    )
    normalise_advantages: Literal["rollout", "minibatch", "off"] = setting(
        "rollout", "Advantage normalisation: over each rollout, over each minibatch, or none."
    )
    entropy_weight: NonNegative = setting(0.0, "Initial entropy coefficient.")
    entropy_decay: Fraction = setting(
        1.0, "Entropy decay: the fraction of entropy_weight that remains after 100 rollouts."
    )


@dataclass(frozen=True, kw_only=True)
class SmoothnessSettings:
    """A penalty on action changes, for deterministic and Gaussian off-policy actors."""

    smoothness: NonNegative = setting(
        0.0, "Action smoothness penalty: the weight of the squared change between two actions."
    )


@dataclass(frozen=True, kw_only=True)
class GsdeSettings:
    """Generalised state-dependent exploration."""

    gsde: bool = setting(False, "gSDE: smooth, state-dependent exploration noise.")
    gsde_period: Count = setting(32, "Steps between samples of the noise matrix.", gsde=True)
    gsde_log_std: LogStd | Auto = setting(
        "auto",
        "Initial log standard deviation of the noise matrix. Auto depends on the feature count.",
        gsde=True,
    )
    gsde_full_std: bool = setting(
        False, "Separate standard deviations for each action dimension.", gsde=True
    )
    gsde_expln: bool = setting(
        False, "expln parameterisation: standard deviations above 1 grow slowly.", gsde=True
    )
    gsde_clip: Positive | None = setting(None, "Noise clip range when acting.", gsde=True)
    gsde_features: Literal["actor", "network", "state"] = setting(
        "actor",
        "Features that the noise is linear in: the actor's last hidden layer, a separate network, "
        "or the encoded observation.",
        gsde=True,
    )
    gsde_layers: Widths = setting(
        (64,), "Layer widths of the separate feature network.", gsde=True, gsde_features="network"
    )


@dataclass(frozen=True, kw_only=True)
class GsdeLearningSettings:
    """How the scale of gSDE is learned for a deterministic actor."""

    gsde_learning_rate: NonNegative = setting(
        3e-3,
        "Learning rate of the noise scale. It follows no schedule.",
        gsde=True,
        gsde_final_log_std=None,
    )
    gsde_rollout: Annotated[int, Meta(ge=1, le=65536)] = setting(
        512, "Rollout length for each update of the noise scale.", gsde=True
    )
    gsde_entropy_weight: NonNegative = setting(
        0.0, "Entropy coefficient in the noise scale's loss.", gsde=True, gsde_final_log_std=None
    )
    gsde_final_log_std: LogStd | None = setting(
        None,
        "Final log standard deviation: anneal to it by the horizon, instead of learning the scale.",
        gsde=True,
    )


@dataclass(frozen=True, kw_only=True)
class GraphSettings:
    """The graph network for Graph observations."""

    graph_layers: Annotated[int, Meta(ge=0, le=64)] = setting(
        3, "Message-passing layers for a Graph observation."
    )
    graph_size: LayerWidth = setting(32, "Size of the node embeddings.")
