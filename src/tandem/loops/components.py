"""Constructors and checkpoint helpers that every trainer uses to compose its components."""

from collections.abc import Iterable

import numpy as np

from tandem.errors import SettingError
from tandem.loops.interfaces import Algorithm, Stateful, TrainingContext
from tandem.loops.learner import find_device
from tandem.loops.settings import ReplaySettings
from tandem.replay.buffer import ReplayBuffer
from tandem.replay.samplers import PrioritySampler, RecencySampler, Sampler
from tandem.spaces.env_spaces import Spaces
from tandem.storage import Payload


class RandomStreams:
    """One independent generator for each purpose, derived from the run's `seed`."""

    def __init__(self, seed: int):
        resets, self.weights, self.exploration, self.sampling = np.random.default_rng(seed).spawn(4)
        self.env_seed = int(resets.integers(2**30))

    def get_state(self) -> Payload:
        states = [rng.bit_generator.state for rng in (self.exploration, self.sampling)]
        return Payload({"random": states}, {})

    def set_state(self, saved: Payload) -> None:
        exploration, sampling = saved.metadata["random"]
        self.exploration.bit_generator.state = exploration
        self.sampling.bit_generator.state = sampling


def merge_states(components: Iterable[Stateful]) -> Payload:
    """Return the union of the states of `components`, whose keys are distinct."""
    merged = Payload({}, {})
    for component in components:
        metadata, arrays = component.get_state()
        merged.metadata.update(metadata)
        merged.arrays.update(arrays)
    return merged


def choose_replay_size(spaces: Spaces) -> int:
    """Return the value of `replay_size="auto"` for `spaces`."""
    return 100_000 if spaces.has_images else 1_000_000


def build_buffer(
    algorithm: Algorithm, spaces: Spaces, capacity: int, chunk_size: int = 1
) -> ReplayBuffer:
    """Return an empty buffer for `capacity` transitions of `algorithm` in `spaces`.

    With a `chunk_size` above 1, a row's action is the whole chunk and then the step's index in it.
    """
    action_size = chunk_size * spaces.actions.size + (chunk_size > 1)
    history, env_count = algorithm.history, int(algorithm.envs)
    return ReplayBuffer(
        capacity, spaces.spans, action_size, spaces.dtype, history=history, env_count=env_count
    )


def build_replay(
    algorithm: Algorithm, context: TrainingContext, update_count: int, chunk_size: int = 1
) -> tuple[ReplayBuffer, Sampler]:
    """Return the replay buffer and its sampler, for rounds of `update_count` updates.

    Args:
        algorithm: Resolved settings that include `ReplaySettings`.
        context: Supplies the spaces, the device and the horizon.
        update_count: The number of minibatches in a round.
        chunk_size: The number of actions that the policy chooses together.
    """
    assert isinstance(algorithm, ReplaySettings)
    capacity, env_count = int(algorithm.replay_size), int(algorithm.envs)
    minimum = env_count if chunk_size == 1 else 2 * chunk_size * env_count
    if capacity < minimum:
        formula = "envs" if chunk_size == 1 else "2 x chunk x envs"
        raise SettingError(f"replay_size={capacity} must be at least {formula}, {minimum}.")
    buffer = build_buffer(algorithm, context.spaces, capacity, chunk_size)
    if should_mirror_buffer(context.device):
        buffer.mirror_to_device(find_device(context.device))
    if not algorithm.prioritised:
        return buffer, RecencySampler(buffer, algorithm.recency, algorithm.recency_ramp, chunk_size)
    return buffer, PrioritySampler(
        buffer,
        algorithm.priority_exponent,
        algorithm.priority_correction,
        context.horizon,
        np.zeros((update_count, int(algorithm.batch_size)), algorithm.dtype),
        chunk_size,
    )


def should_mirror_buffer(platform: str) -> bool:
    """Return whether batches are gathered on the device of `platform`, instead of on the host."""
    return platform != "cpu"
