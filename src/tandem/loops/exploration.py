"""The default exploration strategy, which is also the interface of the others."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np

from tandem.agent import Actor, Observations
from tandem.ops.arrays import Array
from tandem.ops.noise import Noise
from tandem.storage import Payload


@dataclass
class Exploration:
    """Tells a collector which actor to use, and how to select actions with it."""

    noise: Noise | None = None
    """The noise process of training, if it is not the actor's own."""
    is_traceable: ClassVar[bool] = True
    """Whether a compiled rollout can call the actor directly, without `select_actions`."""

    def extract_actor(self, state: Any) -> Actor:
        """Return the acting network in the learner's `state`, with NumPy weights."""
        return jax.tree.map(np.asarray, state.actor.actor)

    def select_actions(self, actor: Any, observations: Observations, noise: Array) -> Array:
        """Return the `actor`'s actions for normalised `observations` and a sample of `noise`."""
        return actor(observations, noise)

    def record_step(self, env_indices: np.ndarray | slice) -> None:
        """Called after the buffer has received the last actions of these `env_indices`."""

    def get_metrics(self) -> dict[str, float]:
        return {}

    def get_state(self) -> Payload:
        return Payload({}, {})

    def set_state(self, saved: Payload) -> None:
        pass
