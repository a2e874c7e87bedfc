"""Selects the `Spaces` implementation for an environment."""

from collections.abc import Sequence

from gymnasium import spaces
from numpy.typing import DTypeLike

from tandem.errors import SettingError
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.flat import FlatSpaces
from tandem.spaces.graphs import GraphSpaces


def build_spaces(
    observation: spaces.Space,
    action: spaces.Space,
    dtype: DTypeLike,
    critic_only: Sequence[str] = (),
) -> Spaces:
    """Return `GraphSpaces` for a Graph observation, and otherwise `FlatSpaces`.

    Args:
        observation: The observation space.
        action: The action space.
        dtype: The floating-point dtype of the networks.
        critic_only: Dict keys that the actor does not receive. A dot selects a nested key.
    """
    if not isinstance(observation, spaces.Graph):
        return FlatSpaces(observation, action, dtype, critic_only)
    if critic_only:
        raise SettingError(
            "critic_only needs a Dict observation, and this is a Graph. Omit critic_only."
        )
    return GraphSpaces(observation, action, dtype)
