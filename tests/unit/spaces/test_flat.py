"""Encoding of observations as rows, the row layout, and serialisation."""

import json
from decimal import Decimal

import numpy as np
import pytest
from gymnasium import spaces as gym_spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given
from hypothesis import strategies as st

import tandem
from tandem.spaces.flat import FlatSpaces
from tandem.spaces.serialisation import deserialise_spaces, serialise_spaces

UNIT_BOX = Box(-1, 1, (1,))
LEAF_SPACES = st.sampled_from(
    [
        Box(-np.inf, np.inf, (2, 3), np.float64),
        Box(np.float32([0, -np.inf]), np.float32([0.1, 5])),
        Box(0, 255, (2, 2, 3), np.uint8),
        Box(-1, 1, ()),
        Discrete(3, start=-1),
        Discrete(2, dtype=np.int32),
        MultiDiscrete([[2, 3]], np.int16, start=[[1, -1]]),
        MultiBinary(2),
    ]
)


def nest_spaces(strategy):
    children = st.lists(strategy, min_size=1, max_size=3)
    items = children.map(lambda subspaces: list(zip("zab", subspaces, strict=False)))
    return children.map(Tuple) | items.map(Dict)


OBSERVATION_SPACES = st.recursive(LEAF_SPACES, nest_spaces, max_leaves=5)


@given(OBSERVATION_SPACES)
def test_encode_matches_gymnasium_flatten(space):
    spaces, batched_space = FlatSpaces(space, UNIT_BOX, "float64"), batch_space(space, 3)
    batched_space.seed(0)
    batch = batched_space.sample()
    observations = list(iterate(batched_space, batch))
    expected = [gym_spaces.flatten(space, observation) for observation in observations]
    np.testing.assert_array_equal(spaces.encode(batch), expected)
    np.testing.assert_array_equal(list(map(spaces.encode, observations)), expected)
    assert spaces.layout.feature_count == gym_spaces.flatdim(space)


@given(OBSERVATION_SPACES)
def test_serialised_spaces_round_trip_through_json(space):
    spaces = FlatSpaces(space, UNIT_BOX, "float32")
    restored = deserialise_spaces(json.loads(json.dumps(serialise_spaces(spaces))))
    assert (restored.observation, restored.action) == (space, UNIT_BOX)
    assert restored.fields == spaces.fields


@pytest.mark.parametrize(
    ("observation_space", "action_space", "message"),
    [
        (UNIT_BOX, Dict(a=UNIT_BOX), "Cannot use the action space"),
        (UNIT_BOX, Box(-np.inf, np.inf, (1,), np.int64), "unbounded"),
        (UNIT_BOX, Box(-np.inf, np.inf, (1,)), "unbounded"),
        (UNIT_BOX, Box(0, np.finfo(np.float32).max, (1,)), "unbounded"),
        (UNIT_BOX, Box(0, 1, (0,)), "empty"),
        (Dict(note=gym_spaces.Text(5)), UNIT_BOX, r"Text.* for observation\['note'\]"),
    ],
)
def test_unsupported_spaces_are_rejected(observation_space, action_space, message):
    with pytest.raises(tandem.EnvError, match=message):
        FlatSpaces(observation_space, action_space, "float32")


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"gear": 0, "position": [0, np.inf]}, r"observation\['position'\]\[1\] is inf"),
        ({"gear": 0, "position": [0, 1e300]}, r"\[1\] is 1e\+300, which overflows float32"),
        ({"gear": 0, "position": np.array([0, 1j])}, "not an array of real numbers"),
        ({"gear": 0, "position": ["0", "1.5"]}, "not an array of real numbers"),
        ({"gear": 0, "position": np.array([0, "1"], object)}, "not an array of real numbers"),
        ({"gear": 0, "position": np.zeros(2, "datetime64[s]")}, "not an array of real numbers"),
        ({"gear": 0, "position": np.ma.array([0, 1], mask=[0, 1])}, "not an array of real numbers"),
        ({"gear": [0], "position": [np.ma.array([0, 1], mask=True)]}, "not an array of real"),
        ({"gear": "1", "position": [0, 0]}, r"\['gear'\] is missing, or is not an array"),
        ({"gear": 3, "position": [0, 0]}, r"observation\['gear'\] is 3, which is outside"),
        ({"gear": 0.5, "position": [0, 0]}, r"observation\['gear'\] is 0.5, which is outside"),
        ({"gear": 0, "position": [0, 0, 0]}, r"has shape \(3,\), and its space has \(2,\)"),
        ({"gear": 0}, r"observation\['position'\] is missing"),
        ({"gear": [0, 1], "position": [0, 0]}, "different batch sizes"),
    ],
)
def test_invalid_observation_error_names_the_field(observation, message):
    spaces = FlatSpaces(Dict(gear=Discrete(3), position=Box(-1, 1, (2,))), UNIT_BOX, "float32")
    with pytest.raises(tandem.EnvError, match=message):
        spaces.encode(observation)


def test_encode_accepts_large_finite_values_and_real_objects():
    spaces = FlatSpaces(Box(-np.inf, np.inf, (2,)), UNIT_BOX, "float32")
    assert spaces.encode(np.float32([3e38, -3e38])).tolist() == np.float32([3e38, -3e38]).tolist()
    assert spaces.encode([Decimal("1.5"), 2**70]).tolist() == [1.5, 2.0**70]


@pytest.mark.parametrize("space", [UNIT_BOX, Box(0, 255, (8, 8), np.uint8)])
def test_row_does_not_alias_the_observation(space):
    observation = space.sample()
    row = FlatSpaces(space, UNIT_BOX, "float32").encode(observation)
    assert not np.shares_memory(row, observation)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((9, 12), ()),
        ((3, 9, 12), ()),
        ((9, 12, 3), (2, 0, 1)),
        ((9, 12, 1), (2, 0, 1)),
        ((4, 3, 9, 12), ()),
        ((4, 9, 12, 3), (0, 3, 1, 2)),
    ],
)
def test_images_are_channels_first_and_scaled_to_unit_range(shape, axes):
    space = Box(0, 255, shape, np.uint8, seed=0)
    spaces, image = FlatSpaces(space, UNIT_BOX, "float32"), space.sample()
    assert spaces.fields[0].encoded_shape[1:] == (9, 12)
    expected = (image.transpose(axes) if axes else image).ravel() / 255
    np.testing.assert_allclose(spaces.build_normaliser()(spaces.encode([image]))[0], expected, 1e-6)
    for pixel in 0.5, 256, -1:
        with pytest.raises(tandem.EnvError, match=f"a pixel of {pixel}, and its space is uint8"):
            spaces.encode(np.full(shape, pixel))


NESTED_SPACE = Dict(a=Dict(x=UNIT_BOX, y=UNIT_BOX), b=UNIT_BOX, c=UNIT_BOX)


def test_layout_has_mask_then_actor_fields_then_critic_only_fields():
    spaces = FlatSpaces(NESTED_SPACE, Discrete(2), "float32", critic_only=["a.x", "b"])
    row = spaces.encode({"a": {"x": [3], "y": [4]}, "b": [5], "c": [6]}, mask=[0, 1])
    layout = spaces.layout
    assert row[layout.mask].tolist() == [0, 1]
    assert row[layout.features].tolist() == [4, 6, 3, 5]
    assert row[layout.actor].tolist() == [0, 1, 4, 6]
    assert spaces.actor_spaces.encode({"a": {"y": [4]}, "c": [6]}, [0, 1]).tolist() == [0, 1, 4, 6]
    for slices, values in (layout.field_slices, row), (layout.feature_slices, row[layout.features]):
        selected = {
            field.path: columns.select_columns(values[None]).item()
            for field, columns in slices.items()
        }
        assert selected == {("a", "x"): 3, ("a", "y"): 4, ("b",): 5, ("c",): 6}


@pytest.mark.parametrize(
    ("space", "keys", "message"),
    [
        (NESTED_SPACE, ["a.z"], "names 'a.z'.*Did you mean a."),
        (NESTED_SPACE, ["a", "b", "c"], "leaves the actor nothing"),
        (UNIT_BOX, ["a"], "needs a Dict"),
        (Dict(a=UNIT_BOX, action_mask=MultiBinary(2)), ["action_mask"], "hides the action mask"),
    ],
)
def test_invalid_critic_only_keys_are_rejected(space, keys, message):
    with pytest.raises(tandem.SettingError, match=message):
        FlatSpaces(space, Discrete(2), "float32", keys)
