"""The deployable policy: an agent, with the conversions to and from an environment's units."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tandem import storage
from tandem.agent import (
    ActionDistribution,
    Actor,
    Agent,
    Carry,
    ObservationNormaliser,
    require_finite_actions,
)
from tandem.errors import EnvError, SettingError
from tandem.nn.diffusion import DiffusionActor
from tandem.ops import history
from tandem.ops.noise import NoiseState
from tandem.spaces.actions import ContinuousActionCodec
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.serialisation import serialise_spaces

SAMPLING_STREAM = 0x706F6C69
"""An arbitrary spawn key, which separates the noise from an environment with the same seed."""


@dataclass(frozen=True)
class Origin:
    """How a policy was trained."""

    algorithm: str
    settings: dict[str, Any]
    env: str | None
    """The Gymnasium id, if the environment was given as one."""
    env_kwargs: list[str] = field(default_factory=list)
    """The environment's arguments, as KEY=VALUE strings."""
    networks: list[str] = field(default_factory=list)
    """The parts of the actor that were custom networks."""
    masked: bool = False
    """Whether the environment gave action masks."""
    steps: int = 0
    score: float | None = None
    """The mean return, for a run's best policy."""
    env_source: str | None = None
    """The id, or the name of the class or function, that `env_kwargs` were passed to."""


class Likelihood(NamedTuple):
    """In nats. Densities are over the environment's own units."""

    log_prob: np.ndarray
    entropy: np.ndarray


@dataclass(eq=False, repr=False)
class Policy:
    """Maps observations to actions, both in the environment's own units."""

    actor: Actor
    normaliser: ObservationNormaliser
    spaces: Spaces
    origin: Origin
    _rng: np.random.Generator | None = field(default=None, init=False)
    _noise_state: NoiseState | None = field(default=None, init=False)
    _carry: Carry | None = field(default=None, init=False)

    @property
    def agent(self) -> Agent:
        """The weights as a pytree, whose pure `act` works on encoded observations."""
        return Agent(self.actor, self.normaliser)

    @property
    def chunk_size(self) -> int:
        """The number of actions that the actor chooses together."""
        is_diffusion = isinstance(actor := self.actor, DiffusionActor)
        return actor.size // self.spaces.actions.size if is_diffusion else 1  # type: ignore[attr-defined]

    def __call__(
        self, observation: object, mask: ArrayLike | None = None, sample: bool = False
    ) -> np.ndarray:
        """Return the action for one observation, or the actions for a batch of parallel episodes.

        Args:
            observation: A value of the observation space, or a batch of them.
            mask: A flag for each discrete action. Required if training had masks.
            sample: Whether to add the exploration noise of training.
        """
        try:  # A context manager would add 3% to the latency.
            encoded = self._encode_observation(observation, mask)
            actions = self.act_on_rows(encoded.reshape(-1, self.spaces.row_size), sample)
        except EnvError as error:
            raise _explain_error("act", error) from None
        rows = actions if encoded.ndim == 2 else actions[0]
        return self.spaces.actions.decode(rows)  # type: ignore[return-value]

    def reset(self, seed: int | None = None) -> None:
        """Start an episode. A `seed` makes the following sampled actions repeatable."""
        self._noise_state = self._carry = None
        if seed is not None:
            self._rng = np.random.default_rng(
                np.random.SeedSequence(seed, spawn_key=[SAMPLING_STREAM])
            )

    def without_search(self) -> Self:
        """Return a policy that uses EfficientZero's policy head alone. Others are unchanged."""
        if not hasattr(self.actor, "without_search"):
            return self
        settings = self.origin.settings | {"act_with": "head"}
        origin = replace(self.origin, settings=settings, score=None)
        return replace(self, actor=self.actor.without_search(), origin=origin)

    def score(
        self, observation: object, action: ArrayLike, mask: ArrayLike | None = None
    ) -> Likelihood:
        """Return the log-probability that sampling gives `action`, and the entropy.

        Args:
            observation: One observation or a batch. With a history, a batch is one episode.
            action: One action for each observation.
            mask: A flag for each discrete action. Required if training had masks.
        """
        codec = self.spaces.actions
        try:
            distribution, batch_shape = self._get_distribution(observation, mask)
            if (rows := codec.encode(action)).shape[:-1] != batch_shape:
                raise EnvError("there must be one action for each observation")
        except EnvError as error:
            raise _explain_error("score this", error) from None
        log_prob = distribution.log_prob(rows.reshape(-1, codec.size))
        entropy = distribution.entropy()
        if isinstance(codec, ContinuousActionCodec):
            is_free = codec.half_range > 0
            log_scale = np.log(codec.half_range[is_free])
            log_prob, entropy = log_prob[:, is_free] - log_scale, entropy[:, is_free] + log_scale
        totals = (np.asarray(part).sum(-1).reshape(batch_shape)[()] for part in (log_prob, entropy))
        return Likelihood(*totals)

    def noise_scale(self, observation: object) -> np.ndarray:
        """Return the standard deviation of the actions that are sampled in `observation`."""
        if not isinstance(codec := self.spaces.actions, ContinuousActionCodec):
            raise SettingError("Discrete actions have no noise scale. Use score for their entropy.")
        try:
            distribution, batch_shape = self._get_distribution(observation)
        except EnvError as error:
            raise _explain_error("measure its noise", error) from None
        std = distribution.std() * codec.half_range  # type: ignore[union-attr]
        return np.asarray(std).reshape(batch_shape + codec.space.shape)

    def init_carry(self, batch_size: int) -> Carry:
        """Return the carry of `Agent.act` at the start of `batch_size` parallel episodes."""
        spaces, length, chunk_size = self.spaces, self.actor.encoder.history, self.chunk_size
        carry = Carry(is_first=np.ones(batch_size, bool))
        if length > 1:
            shape = batch_size, length, spaces.row_size
            carry = carry._replace(history=np.zeros(shape, spaces.dtype))
        if chunk_size > 1:
            chunk = np.zeros((batch_size, chunk_size * spaces.actions.size + 1), spaces.dtype)
            carry = carry._replace(chunk=chunk, chunk_size=chunk_size)
        return Carry() if carry.is_empty else carry

    @np.errstate(all="ignore")  # A non-finite action gets its own error.
    def act_on_rows(self, rows: np.ndarray, sample: bool = False) -> np.ndarray:
        """Return encoded actions for the episodes' next encoded observations.

        Args:
            rows: Of shape (batch, row_size).
            sample: Whether to add the exploration noise of training.
        """
        carry = self._carry or self.init_carry(len(rows))
        for state in carry[:2]:
            if state is not None and len(state) != len(rows):
                raise EnvError(
                    f"the batch size changed from {len(state)} to {len(rows)}. Call reset first"
                )
        noise = self._sample_noise(len(rows)) if sample else None
        self._carry, actions = self.agent.act(carry, self.spaces.collate_rows(rows), noise)
        return require_finite_actions(actions)

    def compute_fingerprint(self) -> list[float]:
        """Return the network's outputs for fixed inputs, which identify custom code."""
        actor: Any = self.actor
        features = actor.encoder(self.spaces.make_probe_batch(actor.encoder.history))
        return actor.network(features).ravel().tolist()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one complete file at `path`, which `tandem.load` reads."""
        metadata: dict[str, object] = {
            "origin": vars(self.origin),
            "spaces": serialise_spaces(self.spaces),
        }
        if self.origin.networks:
            metadata["fingerprint"] = self.compute_fingerprint()
        file = Path(path).expanduser()
        with storage.translate_write_errors(file):
            file.parent.mkdir(parents=True, exist_ok=True)
        arrays = storage.flatten_tree(self.agent)
        storage.write_payload(file, "policy", storage.Payload(metadata, arrays))

    def __repr__(self) -> str:
        return f"<Policy: {self.origin.algorithm}, {self.origin.steps:,} steps>"

    def _encode_observation(self, observation: object, mask: ArrayLike | None) -> np.ndarray:
        if mask is None and self.origin.masked and not self.spaces.has_observation_mask:
            raise EnvError(
                "it was trained with action masks, and mask is None. Pass the environment's mask, "
                "or a mask of ones to allow every action"
            )
        return self.spaces.encode(observation, mask)

    def _sample_noise(self, batch_size: int) -> np.ndarray:
        self._rng = self._rng or np.random.default_rng()
        noise, state = self.actor.noise, self._noise_state
        if state is None or len(state.values) != batch_size:
            state = noise.init_state(batch_size, self.spaces.dtype)
        self._noise_state = noise.sample_next(state, np.zeros(batch_size), self._rng)
        return self._noise_state.values

    def _get_distribution(
        self, observation: object, mask: ArrayLike | None = None
    ) -> tuple[ActionDistribution, tuple[int, ...]]:
        encoded = self._encode_observation(observation, mask)
        rows = encoded.reshape(-1, self.spaces.row_size)
        stacks = self.spaces.collate_rows(history.stack_episode(rows, self.actor.encoder.history))
        if (distribution := self.actor.get_distribution(self.normaliser(stacks))) is None:
            raise SettingError("This policy has no noise to measure. Train with noise_std above 0.")
        return distribution, encoded.shape[:-1]


def validate_policy(policy: object) -> Policy:
    """Return `policy`. Raises `SettingError` if it is not a `Policy`."""
    if not isinstance(policy, Policy):
        raise SettingError(f"{policy!r} is not a policy. Pass run.policy or tandem.load(path).")
    return policy


def _explain_error(operation: str, cause: EnvError) -> EnvError:
    return EnvError(f"The policy cannot {operation}: {cause}.")
