import tracemalloc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st
from support import make_small_algorithm, train_quietly
from support.envs import make_env_class

import tandem
from tandem.replay.buffer import ReplayBuffer, Transitions
from tandem.replay.observation_storage import ColumnSpan
from tandem.replay.priorities import PriorityTree
from tandem.replay.samplers import RecencySampler
from tandem.replay.search_targets import SearchTargetBuffer, SearchTargets

# Each event is one step: which environment took it, and how it ended.
EVENTS = st.lists(
    st.tuples(st.integers(0, 2), st.sampled_from([None, None, None, "terminated", "truncated"])),
    min_size=1,
    max_size=60,
)


def sample_indices(sampler, shape):
    [selection] = sampler.sample(np.random.default_rng(0), shape)
    return selection.indices.ravel()


def make_empty_buffer(capacity, **options):
    return ReplayBuffer(capacity, [ColumnSpan(1)], 1, "float64", **options)


def make_filled_buffer(events, capacity, **options):
    """Row k has observation k, reward k + 1 and next observation k + 0.5."""
    buffer, previous = make_empty_buffer(capacity, **options), [-1, -1, -1]
    for k, (env, end) in enumerate(events):
        row = [[k]], [[-k]], [k + 1], [[k + 0.5]], [end == "terminated"], [previous[env]]
        (index,) = buffer.add_transitions(Transitions(*map(np.array, row)))
        previous[env] = -1 if end else index
    return buffer


@given(EVENTS, st.integers(1, 21), st.integers(1, 5))
def test_n_step_batches_match_naive_traversal(events, capacity, steps):
    buffer = make_filled_buffer(events, capacity)
    stored = np.arange(buffer.first_index, buffer.count)
    batch = buffer.get_n_step_batch(stored, steps, 0.5)
    for row, start in enumerate(stored):
        segment = []
        for k in range(start, len(events)):
            if events[k][0] == events[start][0]:
                segment.append(k)
                if events[k][1] or len(segment) == steps:
                    break
        assert (batch.observation[row], batch.action[row]) == (start, -start)
        assert batch.reward[row] == sum((k + 1) / 2**age for age, k in enumerate(segment))
        assert batch.next_observation[row] == segment[-1] + 0.5
        assert batch.discount[row] == (events[segment[-1]][1] != "terminated") / 2 ** len(segment)


@given(EVENTS, st.integers(1, 21), st.data())
def test_incremental_import_gives_same_batches(events, capacity, data):
    cut = data.draw(st.integers(0, len(events)))
    early, late = make_filled_buffer(events[:cut], capacity), make_filled_buffer(events, capacity)
    copy = make_empty_buffer(capacity)
    copy.import_rows(early.first_index, early.export_rows(0))
    copy.import_rows(max(cut, late.first_index), late.export_rows(cut))
    stored = np.arange(late.first_index, late.count)
    np.testing.assert_equal(
        copy.get_n_step_batch(stored, 3, 0.9), late.get_n_step_batch(stored, 3, 0.9)
    )


def test_truncation_bootstraps_and_termination_only_if_ignored():
    buffer = make_filled_buffer([(0, None), (0, "truncated"), (0, "terminated")], 10)
    starts = np.array([0, 2])
    batch = buffer.get_n_step_batch(starts, 5, 0.5)
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([2, 3], [0.25, 0])
    assert buffer.get_n_step_batch(starts, 5, 0.5, ignore_terminations=True).discount.tolist() == [
        0.25,
        0.5,
    ]


@pytest.mark.parametrize(("recency", "newest_eighth"), [(1, 0.125), (3, 0.5)])
def test_recency_sampler_covers_stored_rows_and_favours_new_ones(recency, newest_eighth):
    buffer = make_filled_buffer([(0, None)] * 100, 40)
    indices = sample_indices(RecencySampler(buffer, recency, 1), (1, 20_000))
    assert set(indices) == set(range(60, 100))
    assert (indices >= 95).mean() == pytest.approx(newest_eighth, abs=0.01)


def test_buffer_larger_than_memory_is_rejected():
    with pytest.raises(tandem.SettingError, match=r"needs 181,000\.0 GB.*Set replay_size to"):
        ReplayBuffer(10**12, [ColumnSpan(17)], 6, "float32")


@given(st.lists(st.sampled_from([None, None, "truncated"]), min_size=1, max_size=40), st.data())
def test_history_stays_within_episode_after_wraparound(ends, data):
    length, size, steps = (data.draw(st.integers(low, 6)) for low in (2, 2, 1))
    events = [(k % 2, end) for k, end in enumerate(ends)]
    buffer = make_filled_buffer(events, size, history=length, env_count=2)
    starts = np.unique(sample_indices(RecencySampler(buffer, 1, 1), (1, 200)))
    batch = buffer.get_n_step_batch(starts, steps, 1.0)

    def trace_episode(k):
        return [k] if k < 2 or ends[k - 2] else [*trace_episode(k - 2), k]

    def pad_history(observations):
        return ([observations[0]] * length + observations)[-length:]

    assert len(starts) == min(size, len(ends))
    for row, start in enumerate(starts):
        final = batch.next_observation[row, -1, 0]
        assert batch.observation[row, :, 0].tolist() == pad_history(trace_episode(start))
        expected = pad_history([*trace_episode(int(final)), final])
        assert batch.next_observation[row, :, 0].tolist() == expected


@pytest.mark.parametrize(("stack", "colours"), [(4, 1), (1, 3), (3, 3)])
def test_each_frame_is_stored_and_exported_once(stack, colours):
    side, size, rng = 32, 2000, np.random.default_rng(0)
    frames = rng.integers(0, 256, (2500, colours * side * side), np.uint8)
    spans = [ColumnSpan(stack * frames.shape[1], stack * colours)]

    def stack_frames(t):
        return frames[t : t + stack].reshape(1, -1).astype(np.float32)

    tracemalloc.start()
    buffer = ReplayBuffer(size, spans, 1, "float32")
    for t in range(2400):
        one = np.ones(1)
        buffer.add_transitions(
            Transitions(
                stack_frames(t), one[None], one, stack_frames(t + 1), one < 0, np.array([t - 1])
            )
        )
    # Only the replay's own, since the interpreter's tables may grow at any moment.
    rows = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/replay/*")])
    used = sum(trace.size for trace in rows.traces)
    tracemalloc.stop()

    saved, copy = buffer.export_rows(0), ReplayBuffer(size, spans, 1, "float32")
    copy.import_rows(buffer.first_index, saved)
    assert used == pytest.approx(size * buffer.row_bytes, rel=0.1)
    assert sum(array.nbytes for array in saved.values()) < 1.1 * size * frames.shape[1]
    for item in buffer, copy:
        batch = item.get_n_step_batch(np.array([400, 2399]), 2, 1.0)
        assert batch.observation.dtype == np.uint8
        assert (batch.observation == np.concatenate([stack_frames(400), stack_frames(2399)])).all()
        assert (
            batch.next_observation == np.concatenate([stack_frames(402), stack_frames(2400)])
        ).all()


def test_priorities_determine_probabilities_and_weights():
    priorities, rng = PriorityTree(3, exponent=0.5), np.random.default_rng(0)
    priorities.add_rows(np.arange(4, 7))
    priorities.update_priorities(np.array([4, 5, 6]), np.array([100.0, -400, 900]))

    indices, weights = priorities.sample(rng, (30_000,), 1)
    assert np.bincount(indices)[4:] / 30_000 == pytest.approx([1 / 6, 2 / 6, 3 / 6], abs=0.01)
    assert np.unique(weights) == pytest.approx([1 / 3, 1 / 2, 1], abs=0.01)

    # Row 7 replaces row 4, with the highest priority so far.
    priorities.add_rows(np.array([7]))
    indices, weights = priorities.sample(rng, (30_000,), 0.5)
    assert np.bincount(indices)[4:] / 30_000 == pytest.approx([0, 2 / 8, 3 / 8, 3 / 8], abs=0.01)
    assert weights.min() == pytest.approx((2 / 3) ** 0.5, abs=0.01)


@given(st.integers(1, 20), st.lists(st.integers(0, 30), min_size=1, max_size=5))
def test_priority_sampler_selects_only_stored_rows(size, arrivals):
    priorities, rng = PriorityTree(size, exponent=0.6), np.random.default_rng(0)
    for count in 1 + np.cumsum(arrivals):
        priorities.add_rows(np.arange(max(priorities.row_count, count - size), count))
        indices, weights = priorities.sample(rng, (2, 500), 0.4)
        assert set(indices.flat) == set(range(max(0, count - size), count))
        assert (weights.max(1) == 1).all()
        priorities.update_priorities(indices, 1 + rng.random(indices.shape))


def test_changing_channels_are_detected_before_memory_is_exhausted(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**9))
    env = make_env_class(Box(0, 255, (32, 32, 8), np.uint8), Box(0, 1))
    assert (
        train_quietly(
            env, 100, make_small_algorithm(warmup_steps=999, replay_size=100_000), eval_every=0
        ).steps
        == 100
    )
    with pytest.raises(tandem.SettingError, match=r"needs 1\.0 GB"):
        train_quietly(
            env, 220, make_small_algorithm(warmup_steps=999, replay_size=100_000), eval_every=0
        )


@given(EVENTS, st.integers(1, 21), st.integers(1, 5))
def test_sequences_match_naive_traversal(events, capacity, steps):
    buffer = make_filled_buffer(events, capacity)
    stored = np.arange(buffer.first_index, buffer.count)
    actual = buffer.get_sequences(stored, steps)
    for row, start in enumerate(stored):
        rows = [k for k in range(start, len(events)) if events[k][0] == events[start][0]][:steps]
        rows = rows[: 1 + next((i for i, k in enumerate(rows) if events[k][1]), steps)]
        padded = np.array(rows + rows[-1:] * (steps - len(rows)))
        assert actual.valid_mask[row].tolist() == [step < len(rows) for step in range(steps)]
        assert (actual.row_index[row] == padded).all() and (actual.reward[row] == padded + 1).all()
        assert actual.observation[row, :, 0].tolist() == [start, *padded + 0.5]
        assert actual.terminated[row].tolist() == [events[k][1] == "terminated" for k in padded]


def test_stalest_searches_are_selected_first_and_survive_wraparound():
    searches, indices = SearchTargetBuffer(4, 1, 1, "float32"), np.arange(3, 7)
    searches.set_targets(indices, SearchTargets(0, 1, indices, [9, 2, 7, 0]))
    assert searches.select_stalest(np.array([[3, 4], [4, 5]]), 2).tolist() == [4, 5]
    copy = SearchTargetBuffer(4, 1, 1, "float32")
    copy.set_state(searches.get_state())
    assert copy.get_targets(indices).value.tolist() == [3, 4, 5, 6]


def test_history_continues_across_the_end_of_a_return_but_rewards_do_not():
    buffer, indices = make_empty_buffer(8, history=3), np.arange(4)
    rows = indices[:, None], indices[:, None], np.ones(4), indices[:, None] + 1
    buffer.add_transitions(Transitions(*rows, terminated=indices == 1, previous=indices - 1))
    batch = buffer.get_n_step_batch(indices, 3, 0.5)
    assert batch.observation[2:, :, 0].tolist() == [[0, 1, 2], [1, 2, 3]]
    assert batch.reward.tolist() == [1.5, 1, 1.5, 1]
    assert batch.discount.tolist() == [0, 0, 0.25, 0.5]
