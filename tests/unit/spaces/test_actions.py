"""The action codecs."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

import tandem
from tandem.spaces.actions import build_action_codec


@given(
    st.lists(st.floats(-1e20, 1e20), min_size=2, max_size=2).map(sorted),
    st.sampled_from([np.float32, np.float64]),
    st.floats(-1, 1),
)
def test_decoded_action_lies_in_its_space(bounds, dtype, interior_value):
    space = Box(*np.array(bounds, dtype)[:, None], dtype=dtype)
    for value in -1, interior_value, 1:
        assert space.contains(build_action_codec(space).decode(np.float32([value])))


def test_decode_scales_each_dimension_to_its_bounds():
    space = Box(np.array([-1, 0, 10.0]), np.array([1, 0.1, 20]), dtype=np.float64)
    actions = build_action_codec(space).decode(np.float32([[-1, 0, 1], [0.5, 1, 0]]))
    np.testing.assert_allclose(actions, [[-1, 0.05, 20], [0.5, 0.1, 15]])


def test_decode_rounds_integer_actions():
    codec = build_action_codec(Box(0, 10, (2,), np.int32))
    assert codec.decode(np.float32([0.39, -0.79])).tolist() == [7, 1]


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8, np.int64, bool])
def test_decode_rows_returns_the_dtype_of_the_space(dtype):
    space = Box(0, 1, (2, 3), dtype)
    actions = build_action_codec(space).decode_rows(np.float32([[-1] * 6, [1] * 6, [0.3] * 6]))
    assert all(space.contains(action) and action.dtype == dtype for action in actions)
    assert (actions[0].max(), actions[1].min()) == (0, 1)


@pytest.mark.parametrize(
    ("low", "dtype"),
    [(10**9, np.float64), (10**9, np.int32), (10**18 + 1, np.int64), (2**64 - 10, np.uint64)],
)
def test_actions_with_a_large_offset_round_trip(low, dtype):
    codec = build_action_codec(Box(np.array([low], dtype), np.array([low + 8], dtype), dtype=dtype))
    rows = np.float32([[-1], [-0.25], [0.5], [1]])
    actions = codec.decode(rows)
    assert actions.ravel().tolist() == [low, low + 3, low + 6, low + 8]
    assert codec.encode(actions).tolist() == rows.tolist()
    with pytest.raises(tandem.EnvError, match="outside"):
        codec.encode(np.array([low - 1], dtype))


def test_discrete_actions_with_a_large_start_round_trip():
    codec = build_action_codec(Discrete(3, start=10**18))
    assert codec.encode([10**18 + 1, 10**18 + 2]).tolist() == [[1], [2]]
    assert codec.decode(np.float32([1])) == 10**18 + 1


@pytest.mark.parametrize("action", [["0.5"], np.array([0.5j]), [None]])
def test_encode_rejects_actions_that_are_not_real(action):
    with pytest.raises(tandem.EnvError, match="not an array of real numbers"):
        build_action_codec(Box(-1, 1, (1,))).encode(action)
