"""`Agent.act`: the one step function of training, evaluation, compiled rollouts and export."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from tandem.errors import DivergedError
from tandem.nn.encoders import Encoder
from tandem.nn.graph import NodeEncoder
from tandem.ops.arrays import Array, all_finite, get_namespace
from tandem.ops.distributions import Distribution
from tandem.ops.noise import Noise

if TYPE_CHECKING:
    from tandem.ops.truncated import TruncatedGaussian

type ActionDistribution = Distribution | TruncatedGaussian
type Observations = Any
"""An array of shape (batch, row_size) or (batch, history, row_size), or a `GraphBatch`."""


class ObservationNormaliser(Protocol):
    """A pytree: a `Normaliser`, or a `GraphNormaliser`."""

    def __call__(self, observations: Observations, /) -> Observations: ...


class Actor(Protocol):
    """A pytree of weights that runs on NumPy and on JAX arrays."""

    @property
    def encoder(self) -> Encoder | NodeEncoder: ...

    @property
    def noise(self) -> Noise: ...

    def __call__(self, observations: Observations, noise: Array | None, /) -> Array:
        """Return actions of shape (batch, action_size). With `noise=None` they are greedy."""

    def get_distribution(self, observations: Observations, /) -> ActionDistribution | None:
        """Return the distribution of the sampled actions, if they have a density."""


class Carry(NamedTuple):
    """The state that an agent keeps within an episode, for a batch of parallel episodes."""

    history: Array | None = None
    """Of shape (batch, history, row_size), oldest first. None without frame stacking."""
    chunk: Array | None = None
    """Of shape (batch, chunk_size * action_size + 1): the current chunk of actions, and then the
    index of the one that was returned last. None without action chunks."""
    is_first: Array | None = None
    """Of shape (batch,): where the next observation starts an episode. None if nowhere."""
    chunk_size: int | None = None

    @property
    def is_empty(self) -> bool:
        return self.history is None and self.chunk is None


type ActionSelector = Callable[[Any, Observations, Any], Array]


def call_actor(actor: Actor, observations: Observations, noise: Array | None) -> Array:
    """The default `ActionSelector`: return `actor(observations, noise)`."""
    return actor(observations, noise)


class Agent(NamedTuple):
    """A pytree of all the weights that acting needs."""

    actor: Actor
    normaliser: ObservationNormaliser

    def act(
        self,
        carry: Carry,
        observation: Observations,
        noise: Array | None,
        select_actions: ActionSelector = call_actor,
    ) -> tuple[Carry, Array]:
        """Return the next carry, and encoded actions of shape (batch, action_size).

        It is pure, and runs on NumPy arrays or under `jax.jit`.

        Args:
            carry: From `Policy.init_carry`, or from the previous step. With an empty `Carry()`,
                the caller stacks the history in `observation`, and receives whole chunks.
            observation: Encoded observations of shape (batch, row_size), or a `GraphBatch`.
            noise: Of shape (batch, *actor.noise.shape), or None for greedy actions.
            select_actions: Replaces the call of the actor, for an exploration strategy.
        """
        if carry.is_empty:
            return carry, select_actions(self.actor, self.normaliser(observation), noise)
        xp, (history, chunk, is_first, chunk_size) = get_namespace(observation), carry
        if history is not None:
            newest = observation[:, None]
            history = xp.concatenate([history[:, 1:], newest], axis=1)
            if is_first is not None:  # The first observation of an episode fills the history.
                history = xp.where(is_first[:, None, None], newest, history)
            observation = history
        if chunk is None or chunk_size is None:
            return Carry(history), select_actions(self.actor, self.normaliser(observation), noise)

        index = (chunk[:, -1:] + 1) % chunk_size
        index = index if is_first is None else xp.where(is_first[:, None], 0, index)
        actions = chunk[:, :-1]
        if xp is not np or not index.all():  # On the host, the actor runs only when it is needed.
            new_actions = select_actions(self.actor, self.normaliser(observation), noise)
            actions = xp.where(index == 0, new_actions[:, : actions.shape[1]], actions)
        steps = actions.reshape(actions.shape[0], chunk_size, -1)
        action = xp.take_along_axis(steps, index.astype(np.int32)[..., None], axis=1)[:, 0]
        return Carry(history, xp.concatenate([actions, index], axis=1), None, chunk_size), action


def require_finite_actions(actions: Array) -> np.ndarray:
    """Return `actions` as a NumPy array. Raises `DivergedError` if one is not finite."""
    if not all_finite(actions := np.asarray(actions)):
        raise DivergedError(
            "The policy's action is not finite, so it was not used. "
            "Train with a lower learning_rate, or with normalised observations."
        )
    return actions
