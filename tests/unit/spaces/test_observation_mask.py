"""Action masks that are part of the observation."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import tandem
from tandem.spaces.flat import FlatSpaces
from tandem.spaces.observation_mask import validate_observation_mask

BOARD_MASK = np.random.default_rng(0).integers(2, size=(8, 8, 2), dtype=np.uint8)


def build_masked_spaces(mask_space, action_space):
    return FlatSpaces(Dict(action_mask=mask_space), action_space, "float32")


@pytest.mark.parametrize(
    ("mask_space", "action_space", "mask", "expected"),
    [
        (MultiBinary(3), Discrete(3), [0, 1, 1], [0, 1, 1]),
        (Box(0, 1, (3,)), Discrete(3), [0.0, 1.0, 1.0], [0, 1, 1]),
        (MultiDiscrete([2, 2, 2]), Discrete(3), [0, 1, 1], [0, 1, 1]),
        (MultiBinary([2, 2]), MultiDiscrete([2, 2]), [[0, 1], [1, 0]], [0, 1, 1, 0]),
        (Tuple([MultiBinary(2), MultiBinary(1)]), MultiDiscrete([2, 1]), ([0, 1], [1]), [0, 1, 1]),
        (MultiBinary([2, 3]), Discrete(3), [[1, 0, 0], [0, 0, 1]], [0, 0, 1]),
        (Box(0, 1, (8, 8, 2), np.uint8), Discrete(128), BOARD_MASK, BOARD_MASK.ravel().tolist()),
    ],
    ids=["binary", "box", "one_hot", "matrix", "tuple", "frame_stack", "image"],
)
def test_mask_columns_come_from_the_observation(mask_space, action_space, mask, expected):
    spaces, observation = build_masked_spaces(mask_space, action_space), {"action_mask": mask}
    assert spaces.has_observation_mask
    row = spaces.encode(observation)
    assert row[spaces.layout.mask].tolist() == expected
    arrays = [np.array([field.select_value(observation)]) for field in spaces.fields]
    assert spaces.encode_unchecked(arrays).tolist() == [row.tolist()]


def test_explicit_mask_is_intersected_with_the_observation_mask():
    spaces, observation = (
        build_masked_spaces(MultiBinary(3), Discrete(3)),
        {"action_mask": [0, 1, 1]},
    )
    assert spaces.encode(observation, [1, 1, 0])[spaces.layout.mask].tolist() == [0, 1, 0]
    with pytest.raises(tandem.EnvError, match="allows no action"):
        spaces.encode(observation, [1, 0, 0])


def test_only_the_final_observation_may_allow_no_action():
    spaces, masks = build_masked_spaces(MultiBinary(2), Discrete(2)), np.array([[0, 1], [0, 0]])
    rows = spaces.encode({"action_mask": masks}, ended=True)
    assert rows[:, spaces.layout.mask].tolist() == [[0, 1], [1, 1]]
    assert spaces.encode_unchecked([masks]).tolist() == rows.tolist()
    for invalid_masks, ended in (masks, False), (masks[::-1], True):
        with pytest.raises(tandem.EnvError, match="allows no action"):
            spaces.encode({"action_mask": invalid_masks}, ended=ended)


def test_mask_of_the_wrong_size_is_rejected_unless_actions_are_continuous():
    spaces = build_masked_spaces(MultiBinary(3), Discrete(4))
    with pytest.raises(tandem.EnvError, match=r"has 3 flags, and Discrete\(4\) needs 4"):
        validate_observation_mask(spaces.fields, spaces.actions)
    spaces = build_masked_spaces(MultiBinary(3), Box(-1, 1, (3,)))
    validate_observation_mask(spaces.fields, spaces.actions)
    assert not spaces.has_observation_mask
