"""The interface between an environment's spaces and the rows that algorithms work on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from tandem.errors import EnvError
from tandem.ops.arrays import Array
from tandem.ops.graphs import GraphBatch, GraphNormaliser
from tandem.ops.normalise import Normaliser, RunningMeanVariance
from tandem.replay.observation_storage import ColumnSpan
from tandem.spaces.actions import ActionCodec, build_action_codec
from tandem.spaces.centring import CentringState, ObservationCentring
from tandem.spaces.layout import ObservationLayout
from tandem.spaces.observation_mask import ObservationMask
from tandem.spaces.observations import Field


class Spaces(ABC):
    """Encodes observations as rows, and decodes rows as actions. Units change only here.

    Attributes:
        observation: The environment's observation space.
        action: The environment's action space.
        dtype: The floating-point dtype of the networks.
        actions: The action codec.
        fields: The arrays of an observation, in column order. Empty for a graph.
        layout: The named column ranges of a row.
        row_size: The number of columns of a row.
        row_dtype: The dtype of a row.
        spans: How a replay buffer stores the columns.
        actor_spaces: These spaces without the `critic_only` fields.
        centring: The observation offsets, which `actor_spaces` shares.
        has_images: Whether any field is an image.
        observation_mask: The fields that supply the action mask, if any.
    """

    fields: list[Field]
    layout: ObservationLayout
    row_size: int
    row_dtype: np.dtype
    spans: list[ColumnSpan]
    has_images = False
    observation_mask: ObservationMask | None = None

    def __init__(self, observation: spaces.Space, action: spaces.Space, dtype: DTypeLike):
        self.observation, self.action = observation, action
        self.dtype: np.dtype = np.dtype(dtype)
        self.actions: ActionCodec = build_action_codec(action)
        self.actor_spaces: Spaces = self
        self.centring = ObservationCentring()

    def enable_centring(self) -> None:
        """Let the next encoded observation fix offsets for columns that `dtype` cannot resolve.

        Call it before anything is encoded, and only if observations are normalised.
        """
        self.centring.enable_fields(self.all_fields, self.dtype)

    def get_state(self) -> CentringState:
        """Return the observation offsets as JSON values."""
        return {
            "offsets": self.centring.get_offsets(self.all_fields),
            "pending": sorted(self.centring.pending),
        }

    def set_state(self, state: CentringState) -> None:
        """Restore `state` from `get_state`. An empty `state` disables centring."""
        self.centring.set_state(state, self.all_fields)

    @property
    def has_observation_mask(self) -> bool:
        """Whether `observation["action_mask"]` supplies the action mask."""
        return self.observation_mask is not None

    @property
    def all_fields(self) -> list[Field]:
        """`fields`, or a graph's node and edge fields."""
        return self.fields

    @property
    def vector_shape(self) -> tuple[int, ...] | None:
        """The observation's shape if encoding only copies it to `layout.features`, else None."""
        return None

    @abstractmethod
    def encode(self, observation: object, mask: object = None, ended: bool = False) -> np.ndarray:
        """Validate and encode as a new array of shape `(row_size,)` or `(batch, row_size)`.

        Args:
            observation: One observation, or a batch.
            mask: The allowed actions. One mask may serve a whole batch.
            ended: Whether the observation, or the last of a batch, ends an episode. Its mask may
                then allow no action.
        """

    def encode_unchecked(self, arrays: Sequence[Array], mask: Array | None = None) -> Array:
        """Encode without validation, so that JAX can trace it.

        Args:
            arrays: One array of shape `(..., *field.shape)` for each of `fields`.
            mask: Flags that broadcast to `(..., actions.mask_size)`.
        """
        raise EnvError(f"A compiled environment cannot have the observations {self.observation}.")

    @abstractmethod
    def collate_rows(self, rows: np.ndarray) -> np.ndarray | GraphBatch:
        """Convert `rows` of shape `(batch, ..., row_size)` to the networks' input."""

    @abstractmethod
    def compute_checksum(self, row: np.ndarray) -> int:
        """Return the CRC-32 of `row`, which has shape `(row_size,)`."""

    @abstractmethod
    def sample_random_actions(self, rows: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Return encoded actions that are uniform over those that `rows` allow.

        Args:
            rows: Shape `(batch, row_size)`.
            uniform: Samples from U(-1, 1), of shape `(batch, actions.size)`.
        """

    @abstractmethod
    def make_probe_batch(self, history: int) -> np.ndarray | GraphBatch:
        """Return a deterministic network input with `history` observations in each stack."""

    @abstractmethod
    def init_moments(self) -> tuple[RunningMeanVariance, ...]:
        """Return empty running statistics, one for each array of `select_moment_columns`."""

    @abstractmethod
    def select_moment_columns(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the values to standardise, from `rows` with or without their pixel columns."""

    @abstractmethod
    def build_normaliser(
        self, moments: Sequence[RunningMeanVariance] = ()
    ) -> Normaliser | GraphNormaliser:
        """Return a normaliser that scales pixels to [0, 1] and standardises with `moments`."""

    @abstractmethod
    def slice_actor_normaliser[N](self, normaliser: N) -> N:
        """Restrict `normaliser` to the columns of `layout.actor`."""

    @abstractmethod
    def get_policy_spaces(self) -> Spaces:
        """Return the spaces of the deployed policy."""

    @abstractmethod
    def match_spaces(self, env_spaces: Spaces) -> Spaces:
        """Return the spaces with which a policy for these spaces steps another environment.

        Raises:
            EnvError: The policy would misread an environment that has `env_spaces`.
        """

    def _build_mismatch_error(self, env_spaces: Spaces) -> EnvError:
        return EnvError(
            f"The environment has observations {env_spaces.observation} and actions "
            f"{env_spaces.action}, where {self.observation} and {self.action} are expected. "
            "Use an environment like the one in training."
        )
