"""The interfaces between a run and an algorithm. A run sees no observation, so any loop fits."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Protocol, Self

from gymnasium.spaces import Box, Graph, Space

from tandem.agent import Actor
from tandem.envs.factory import EnvFactory
from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.settings import NetworkSettings, TrainingSettings
from tandem.networks import Networks
from tandem.policy import Origin, Policy
from tandem.settings import Settings
from tandem.spaces.construction import build_spaces
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.graphs import GraphSpaces
from tandem.storage import Arrays, Payload


class AppendOnlyBuffer(Protocol):
    """Indexed rows that never change, so that a checkpoint writes only the new ones."""

    row_bytes: int

    @property
    def count(self) -> int:
        """The number of rows that were ever added."""

    @property
    def first_index(self) -> int:
        """The index of the oldest row that is still needed."""

    def export_rows(self, start: int, stop: int) -> Arrays:
        """Return the rows with indices in [`start`, `stop`)."""

    def import_rows(self, start: int, rows: Arrays) -> None:
        """Restore `rows` from `export_rows(start, ...)`. Calls come in order of `start`."""


class Stateful(Protocol):
    """A component of a trainer whose state is stored in checkpoints."""

    def get_state(self) -> Payload:
        """Return the state, without the rows of a buffer."""

    def set_state(self, saved: Payload) -> None:
        """Restore the state from `saved`, which may also hold other components' keys."""


class Resumable(Stateful, Protocol):
    """What a checkpoint stores."""

    @property
    def buffer(self) -> AppendOnlyBuffer: ...


class Trainer(Resumable, Protocol):
    """Only `advance` and `set_state` change what is learned."""

    @property
    def steps(self) -> int:
        """The number of environment steps so far."""

    @property
    def pretraining_progress(self) -> tuple[int, int]:
        """The completed and the total number of updates before the first step."""

    def get_identity(self) -> dict[str, object]:
        """Return what determines the result besides the settings, such as a data checksum."""

    def advance(self) -> None:
        """Do one bounded unit of work. The run can stop or save between any two calls."""

    def get_policy(self) -> Policy:
        """Return the policy after all updates so far."""

    def get_metrics(self) -> dict[str, float]:
        """Return the counters, and the losses of the latest updates."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class TrainingContext:
    """The inputs of a trainer, besides its algorithm."""

    env_factory: EnvFactory
    spaces: Spaces
    networks: Networks
    origin: Origin
    seed: int
    horizon: int
    """The number of steps that schedules span."""
    device: Literal["cpu", "gpu"]
    demos: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Algorithm(TrainingSettings, NetworkSettings, Settings, ABC):
    """Validated settings, with the constructors of an actor and a trainer."""

    name: ClassVar[str]
    action_spaces: ClassVar[tuple[type[Space], ...]] = (Box,)
    supports_graphs: ClassVar[bool] = False
    static_settings: ClassVar[tuple[str, ...]] = ()
    """Numeric settings that the updates need at compile time. The others are traced."""
    folded_values: ClassVar[Mapping[str, tuple[float, ...]]] = {}
    """Usual values that stay compile-time constants, by setting. Tracing them changes how XLA
    rounds, and so would change the results of existing seeds."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.history_encoder == "gru" and self.history == 1:
            raise SettingError("history_encoder='gru' needs history above 1. Increase history.")
        if self.schedule == "constant":
            self.reject_inactive_settings(["final_rate_fraction"], "with a constant schedule")

    @classmethod
    def supports_spaces(cls, observation: Space, action: Space) -> bool:
        """Return whether the algorithm can train on these `observation` and `action` spaces."""
        is_graph = isinstance(observation, Graph)
        return isinstance(action, cls.action_spaces) and (cls.supports_graphs or not is_graph)

    def build_spaces(self, observation: Space, action: Space) -> Spaces:
        """Return the encoding of the `observation` and `action` spaces as arrays."""
        return build_spaces(observation, action, self.dtype, self.critic_only)

    def resolve_settings(self, env_factory: EnvFactory, spaces: Spaces) -> Self:
        """Return a copy in which each "auto" has its value for `env_factory` and `spaces`."""
        return self.resolve_auto_values(
            learning_rate=1e-3 if spaces.has_images else 3e-3,
            batch_size=32 if isinstance(spaces, GraphSpaces) else 64,
        )

    def resolve_for_demonstrations(self) -> Self:
        """Return a copy with the "auto" values for a run that starts from demonstrations."""
        raise SettingError(
            f"{self.name} learns only from its own steps. With demos, use qsm, sac or td3."
        )

    @abstractmethod
    def actor(self, builder: NetworkBuilder, /) -> Actor:
        """Return a new acting network from `builder`. Loading replaces its weights."""

    @abstractmethod
    def trainer(self, context: TrainingContext, /) -> Trainer:
        """Return a new trainer for `context`."""
