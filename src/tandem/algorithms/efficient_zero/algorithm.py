"""EfficientZero: the validation and resolution of its settings, and its constructors."""

from dataclasses import dataclass
from typing import ClassVar, Self

from gymnasium.spaces import Box, Discrete

from tandem.algorithms.efficient_zero.models import build_model, build_planner
from tandem.algorithms.efficient_zero.presets import PRESETS
from tandem.algorithms.efficient_zero.settings import EfficientZeroSettings
from tandem.algorithms.efficient_zero.trainer import EfficientZeroTrainer
from tandem.envs.batched.construction import choose_env_count
from tandem.envs.factory import EnvFactory
from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.components import choose_replay_size
from tandem.loops.interfaces import TrainingContext
from tandem.nn.planner import Planner
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.env_spaces import Spaces

REANALYSIS_SIMULATIONS = 4
"""The simulations that are spent on reanalysis for each trained step."""

PLAIN_FORM_SETTINGS = (
    *("actor_layers", "critic_layers", "history_encoder"),
    *("rms_norm", "activation", "orthogonal", "xavier"),
)
CONTINUOUS_ACTION_SETTINGS = (
    *("distribution", "largest_mean", "smallest_std", "wide_share"),
    *("mirrored", "policy_loss", "entropy_weight"),
)


@dataclass(frozen=True, kw_only=True)
class EfficientZero(EfficientZeroSettings):
    """Learns a model and searches in it, for environments whose steps are expensive."""

    name: ClassVar[str] = "efficient-zero"
    action_spaces: ClassVar = Box, Discrete
    static_settings: ClassVar = "unroll", "n_step", "imagined_steps"
    folded_values: ClassVar = {
        "consistency_weight": (2.0, 5.0, 10.0),
        "value_weight": (0.5,),
        "expectile": (0.5,),
        "policy_weight": (0.1, 1.0),
        "entropy_weight": (0.005, 0.05, 0.35),
    }
    presets: ClassVar = PRESETS
    defaults: ClassVar = {
        "actor_layers": (96, 96),
        "critic_layers": (96, 96),
        "activation": "hardswish",
        "updates_per_step": 1.0,
        "n_step": 5,
        "recency": 1.0,
        "schedule": "cosine",
        "normalise_rewards": "bound",
        "reward_scale": 2.0,
        "max_grad_norm": 5.0,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        reject = self.reject_inactive_settings
        reject(["critic_only", "actor_rate_factor"], "where actor and critic share one model")
        if self.form != "plain":
            reject(PLAIN_FORM_SETTINGS, f"in the {self.form} form")
        if self.descent != "adam":
            reject(["adam_beta2", "adam_epsilon"], "without Adam")
        if not self.barlow_weight:
            reject(["barlow_off_diagonal"], "while barlow_weight is 0")
        if inactive := {"search": "n_step", "td": "imagined_steps"}.get(self.value_target):
            condition = f"while value_target is {self.value_target!r}"
            reject([inactive, "td_updates", "td_steps"], condition)
        is_bounded = self.normalise_rewards in ("bound", "sign") or self.reward_limit != "auto"
        if self.representation == "support" and not is_bounded:
            raise SettingError(
                f"With normalise_rewards={self.normalise_rewards!r}, rewards have no bound. "
                "Give reward_limit, or set representation to symlog."
            )

    def resolve_settings(self, env_factory: EnvFactory, spaces: Spaces) -> Self:
        is_discrete = isinstance(spaces.actions, DiscreteActionCodec)
        if is_discrete:
            self.reject_inactive_settings(
                CONTINUOUS_ACTION_SETTINGS, f"with {spaces.action} actions"
            )
        if self.augment and self.form == "plain" and not spaces.has_images:
            raise SettingError("augment does nothing without images. Omit it.")
        simulations, candidates = self._choose_search_size(spaces)
        values = {
            "envs": choose_env_count(env_factory, 1),
            "replay_size": choose_replay_size(spaces),
            "warmup_steps": 500,
            "learning_rate": 2e-3,
            "updates_per_round": 1 if self.form == "convolutional" else 16,
            "simulations": simulations,
            "candidates": candidates,
            "reanalysed": min(1, REANALYSIS_SIMULATIONS / simulations),
            "value_target": "mixed" if is_discrete else "search",
            "consistency_weight": 2.0 if spaces.has_images else 10.0,
        }
        if not is_discrete:
            values["policy_loss"] = "full" if spaces.actions.size == 1 else "simple"
        if self.form == "plain":
            values["projection_size"] = 64 if spaces.has_images else 0
        resolved = self.resolve_auto_values(**values)
        return EfficientZeroSettings.resolve_settings(resolved, env_factory, spaces)

    def actor(self, builder: NetworkBuilder) -> Planner:
        return build_planner(self, build_model(self, builder))

    def trainer(self, context: TrainingContext) -> EfficientZeroTrainer:
        return EfficientZeroTrainer(self, context)

    def _choose_search_size(self, spaces: Spaces) -> tuple[int, int]:
        """Return the numbers of simulations and of candidates."""
        simulations, candidates = 32, 16
        if isinstance(spaces.actions, DiscreteActionCodec):
            (count,) = spaces.actions.counts
            simulations, candidates = (4, 2) if count < 4 else (16, 4 if count < 16 else 8)
        if self.simulations != "auto":
            simulations, candidates = self.simulations, min(candidates, self.simulations)
        if self.candidates == "auto":
            return simulations, candidates
        if self.simulations != "auto" and self.simulations < self.candidates:
            raise SettingError(
                f"simulations={self.simulations} must be at least candidates={self.candidates}. "
                "Increase simulations or decrease candidates."
            )
        return max(simulations, self.candidates), self.candidates
