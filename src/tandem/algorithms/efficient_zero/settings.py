"""The fields of EfficientZero's settings."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from tandem.loops.interfaces import Algorithm
from tandem.loops.settings import LayerWidth, ReplaySettings
from tandem.settings import (
    Auto,
    Count,
    Fraction,
    NonNegative,
    NonNegativeInt,
    Positive,
    Widths,
    setting,
)

SmallCount = Annotated[int, Meta(ge=1, le=64)]
SearchSize = Annotated[int, Meta(ge=2, le=256)]
BinCount = Annotated[int, Meta(ge=2, le=8192)]

MAX_EFFECTIVE_HORIZON = 1_000


@dataclass(frozen=True, kw_only=True)
class EfficientZeroSettings(ReplaySettings, Algorithm):
    """The model, the search, the losses and the targets."""

    form: Literal["plain", "residual", "convolutional"] = setting(
        "plain",
        "Network architecture. plain follows the settings, and the others are as published.",
    )
    latent_size: LayerWidth = setting(64, "Size of the latent state.", form="plain")
    model_layers: Widths = setting(
        (96, 96),
        "Hidden layer widths of the representation and dynamics networks. "
        "The reward head uses the first.",
        form="plain",
    )
    projection_size: Annotated[int, Meta(ge=0, le=8192)] | Auto = setting(
        "auto",
        "Width of the projector and the predictor. 0 compares the latents directly. "
        "Auto is 0, or 64 with images.",
        form="plain",
    )
    value_prefix: bool = setting(False, "Value prefix: predict sums of rewards with an LSTM.")
    value_heads: SmallCount = setting(1, "Number of value heads. Targets use the minimum of two.")
    representation: Literal["support", "symlog"] = setting(
        "support", "Value and reward representation: two-hot bins, or one symlog output."
    )
    value_bins: BinCount = setting(51, "Number of value bins.", representation="support")
    reward_bins: BinCount = setting(
        21, "Number of reward or value prefix bins.", representation="support"
    )
    value_limit: Positive | Auto = setting(
        "auto",
        "Value support: the bins span ± this, in scaled rewards. Auto is the largest reward / "
        f"(1 - gamma), for an effective horizon of at most {MAX_EFFECTIVE_HORIZON:,} steps.",
        representation="support",
    )
    reward_limit: Positive | Auto = setting(
        "auto",
        "Reward or value prefix support. If a reward exceeds it, all are scaled down to fit. "
        "Auto is reward_scale for each step.",
        representation="support",
    )
    distribution: Literal["squashed", "truncated"] = setting(
        "squashed", "Policy distribution for continuous actions: a tanh or a truncated Gaussian."
    )
    largest_mean: Positive = setting(2.0, "Bound on the magnitude of that Gaussian's mean.")
    smallest_std: Positive = setting(0.2, "Minimum standard deviation, added to the predicted one.")

    act_with: Literal["search", "head"] = setting(
        "search", "Action selection of the saved and evaluated policy. Collection always searches."
    )
    simulations: SearchSize | Auto = setting(
        "auto",
        "Simulations in a search. Auto is 32, or 16 for discrete actions (4 for under 4).",
    )
    candidates: SearchSize | Auto = setting(
        "auto",
        "Sampled actions at the root. Auto is 16 or, for discrete actions, 8 of 16 or more, "
        "4 of 4 or more, or else 2.",
    )
    wide_share: Fraction = setting(
        0.0, "Fraction of the continuous candidates that are sampled with 3 times the deviation."
    )
    mirrored: bool = setting(True, "Antithetic sampling of the continuous candidates.")
    expand_together: bool = setting(True, "Batched expansion of all surviving candidates.")

    unroll: SmallCount = setting(3, "Unroll length: the steps that the model predicts in training.")
    consistency_weight: NonNegative | Auto = setting(
        "auto",
        "Consistency loss coefficient, for the latents' cosine. Auto is 10, or 2 with images.",
    )
    barlow_weight: NonNegative = setting(0.0, "Barlow Twins loss coefficient, on the same latents.")
    barlow_off_diagonal: NonNegative = setting(
        0.005, "Barlow Twins lambda: the weight of the off-diagonal correlations."
    )
    value_weight: NonNegative = setting(0.5, "Value loss coefficient, which expectile halves.")
    expectile: Annotated[float, Meta(gt=0, lt=1)] = setting(
        0.5, "Expectile: the weight of an underestimated value. An overestimate gets 1 - expectile."
    )
    policy_weight: NonNegative = setting(
        0.1, "Policy loss coefficient, which includes the entropy."
    )
    policy_loss: Literal["auto", "full", "simple"] = setting(
        "simple",
        "Policy target for continuous actions: all weighted candidates, or only the best. "
        "Auto is full for one action dimension.",
    )
    entropy_weight: NonNegative = setting(0.35, "Entropy coefficient of a continuous policy.")
    augment: bool = setting(False, "Image augmentation: random shifts and intensity changes.")

    value_target: Literal["auto", "td", "search", "mixed"] = setting(
        "auto",
        "Value target: n_step TD, search-based, or TD only early in training and for recent steps. "
        "Auto is search, or mixed for discrete actions.",
    )
    td_updates: NonNegativeInt = setting(0, "Initial updates in which a mixed target is TD only.")
    td_steps: NonNegativeInt = setting(2_000, "Recent steps for which a mixed target is TD.")
    imagined_steps: Annotated[int, Meta(ge=0, le=64)] = setting(
        1, "Model rollout length of a search-based value target. 0 uses the search's own value."
    )
    reanalysed: Fraction | Auto = setting(
        "auto",
        "Reanalyse ratio: the fraction of each batch that is searched again, stalest first. "
        "Auto is 4 / simulations.",
    )
    longest_age: NonNegativeInt | Literal["unlimited"] = setting(
        500, "Maximum age, in updates, of a search result that serves as a target."
    )
    target_every: Count = setting(
        16, "Target network period: it takes the weights from this many updates before."
    )
    act_every: Count = setting(16, "Self-play period: updates between weight syncs for collection.")
    updates_per_round: Annotated[int, Meta(ge=1, le=1024)] | Auto = setting(
        "auto", "Updates that are sampled together. Auto is 16, or 1 in the convolutional form."
    )
    final_updates: NonNegativeInt = setting(0, "Extra updates before the horizon's last step.")
    smallest_weight: Fraction = setting(
        0.1, "Minimum importance sampling weight.", prioritised=True
    )
    descent: Literal["adam", "momentum"] = setting(
        "adam", "Optimiser: Adam, or SGD with momentum 0.9."
    )
    l2_penalty: NonNegative = setting(0.0, "L2 penalty, added to the gradient of every weight.")
    rate_warmup: NonNegativeInt = setting(0, "Learning rate warm-up from 0, in updates.")
    rate_drop_every: NonNegativeInt = setting(
        0, "Step decay: updates between tenfold drops of the learning rate. 0 disables it."
    )
