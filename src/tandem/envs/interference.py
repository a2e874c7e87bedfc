"""Test whether stepping one environment changes the results of another, despite random noise."""

from collections.abc import Iterator, Mapping

import gymnasium as gym
import numpy as np

from tandem.envs.isolation import GLOBAL_STATE_LOCK, IsolatedEnv
from tandem.envs.values import MASK_KEY, get_action_mask, parse_step_result
from tandem.errors import EnvError
from tandem.spaces.actions import DiscreteActionCodec, build_action_codec, flatten_mask

PROBE_STEP_COUNT = 3
TRACE_COUNT = 8
"""The number of traces in a round, with and without the other environment."""
MIN_OUTLIER_COUNT = 6
ROUND_COUNT = 3
"""One feature must fail in every round, which independent noise does with probability < 1e-8."""


def detect_interference(first: gym.Env, second: gym.Env) -> bool:
    """Compare short episodes of `first` with and without steps of `second` in between.

    Seeds and actions are the same in each episode. If the results still vary, a feature counts as
    changed when most interleaved traces lie well outside the range of the undisturbed ones.
    An environment that breaks Gymnasium's interface gives False: stepping it reports the cause.
    """
    with GLOBAL_STATE_LOCK:
        env, other = IsolatedEnv(first), IsolatedEnv(second)
        try:
            if np.array_equal(_record_trace(env, None), _record_trace(env, other), equal_nan=True):
                return False
            rng, failing_indices = np.random.default_rng(0), None
            for _ in range(ROUND_COUNT):
                indices = _find_changed_features(env, other, rng)
                failing_indices = indices if failing_indices is None else failing_indices & indices
                if not failing_indices:
                    return False
        except EnvError:
            return False
    return True


def _find_changed_features(
    env: IsolatedEnv, other: IsolatedEnv, rng: np.random.Generator
) -> set[int]:
    # A random order keeps state that carries over between episodes from resembling interference.
    is_interleaved = rng.permutation(2 * TRACE_COUNT) < TRACE_COUNT
    traces = [_record_trace(env, other if flag else None) for flag in is_interleaved]
    width = max(trace.shape[1] for trace in traces)
    values = np.array([np.pad(trace, [(0, 0), (0, width - trace.shape[1])]) for trace in traces])
    with np.errstate(all="ignore"):
        # Differences between steps reveal a jump even if the start state ignores the seed.
        features = np.hstack([values, np.diff(values, axis=1)]).reshape(len(traces), -1)
        low, high = features[~is_interleaved].min(0), features[~is_interleaved].max(0)
        margin, interleaved = high - low, features[is_interleaved]
        outlier_counts = ((interleaved < low - margin) | (interleaved > high + margin)).sum(0)
    return set(np.flatnonzero(outlier_counts >= MIN_OUTLIER_COUNT).tolist())


def _record_trace(env: IsolatedEnv, other: IsolatedEnv | None) -> np.ndarray:
    """Return the numbers of each step, zero-padded to shape (PROBE_STEP_COUNT + 1, width)."""
    rng = np.random.default_rng([0, 1])  # Independent of a generator that is seeded with 0.
    observation, info = env.reset(seed=0)
    rows = [np.concatenate([np.zeros(3), *_iterate_arrays(observation)])]
    for step_index in range(PROBE_STEP_COUNT):
        action, other_rng = _sample_action(env, observation, info, rng), rng.spawn(1)[0]
        if other is not None:
            other.step(_sample_action(other, *other.reset(seed=step_index + 1), other_rng))
        observation, reward, terminated, truncated, _, info = parse_step_result(env.step(action))
        rows.append(
            np.concatenate([[reward, terminated, truncated], *_iterate_arrays(observation)])
        )
        if terminated or truncated:
            break
    trace = np.zeros((PROBE_STEP_COUNT + 1, max(map(len, rows))))
    for step_index, row in enumerate(rows):
        trace[step_index, : len(row)] = row
    return trace


def _iterate_arrays(observation: object) -> Iterator[np.ndarray]:
    if isinstance(observation, Mapping | tuple):
        for part in observation.values() if isinstance(observation, Mapping) else observation:
            yield from _iterate_arrays(part)
    elif (array := np.asarray(observation)).dtype.kind in "biuf":
        yield array.ravel()


def _sample_action(
    env: IsolatedEnv, observation: object, info: object, rng: np.random.Generator
) -> object:
    """Sample an action that the current mask allows."""
    codec = build_action_codec(env.env.action_space)
    rows = rng.uniform(-1, 1, (1, codec.size))
    if isinstance(codec, DiscreteActionCodec):
        mask = get_action_mask(env.env, info)  # type: ignore[arg-type]
        if mask is None and isinstance(observation, Mapping):
            mask = observation.get(MASK_KEY)
        elif mask is None and isinstance(observation, gym.spaces.GraphInstance):
            mask = np.ones(len(observation.nodes))
        allowed = np.zeros((1, sum(codec.counts)))
        flags = allowed[0] + 1 if mask is None else flatten_mask(mask)[: allowed.size]
        allowed[0, : len(flags)] = flags  # A graph's mask may be shorter than its action space.
        rows = codec.sample_uniform(allowed, rows)
    return codec.decode_rows(rows)[0]
