"""Spaces as JSON values, for policy files and run identities."""

from typing import Any, Literal

import msgspec
import numpy as np
from gymnasium import spaces

from tandem.errors import EnvError
from tandem.spaces.construction import build_spaces
from tandem.spaces.env_spaces import Spaces

# These bound the memory that reading a corrupt file can allocate.
MAX_SPACE_SIZE, MAX_SPACE_DEPTH = 2**24, 16

type SpaceDescription = list[Any]
type SpacesDescription = dict[str, Any]


class StoredSpaces(msgspec.Struct):
    """The schema of a `SpacesDescription`."""

    observation: SpaceDescription
    action: SpaceDescription
    dtype: Literal["float32", "float64"]
    offsets: dict[str, list[int | float]] = {}


def serialise_spaces(env_spaces: Spaces, with_offsets: bool = True) -> SpacesDescription:
    """Return `env_spaces` as JSON values.

    Args:
        env_spaces: The spaces to describe.
        with_offsets: Whether to include the observation offsets. A policy needs them; a run's
            identity must not depend on them.
    """
    description: SpacesDescription = {
        "observation": _describe_space(env_spaces.observation),
        "action": _describe_space(env_spaces.action),
        "dtype": env_spaces.dtype.name,
    }
    if with_offsets and (offsets := env_spaces.get_state()["offsets"]):
        description["offsets"] = offsets
    _validate_limits(description)
    return description


def deserialise_spaces(description: SpacesDescription) -> Spaces:
    """Rebuild the spaces from a `description` that `serialise_spaces` returned.

    Raises:
        ValueError: `description` is malformed.
    """
    stored = msgspec.convert(description, StoredSpaces)
    try:
        _validate_limits(description)
        observation, action = _build_space(stored.observation), _build_space(stored.action)
    except (TypeError, AssertionError, AttributeError) as error:  # From NumPy or Gymnasium.
        raise ValueError(f"it describes an invalid space: {error}") from None
    env_spaces = build_spaces(observation, action, stored.dtype)
    env_spaces.set_state({"offsets": stored.offsets})
    return env_spaces


def _validate_limits(description: SpacesDescription) -> None:
    for name in "observation", "action":
        if _count_values(description[name], MAX_SPACE_DEPTH) > MAX_SPACE_SIZE:
            raise EnvError(f"The {name} space is past the limit of {MAX_SPACE_SIZE:,} numbers.")


def _count_values(description: SpaceDescription | None, remaining_depth: int) -> float:
    """Count the values of a space, with one for each discrete choice."""
    if remaining_depth < 0:
        raise EnvError(f"A space nests deeper than the limit of {MAX_SPACE_DEPTH}.")
    match description:
        case ["Box", _, _, shape, _] | ["MultiBinary", shape]:
            return np.prod(np.abs(shape), dtype=float)
        case ["Discrete" | "MultiDiscrete", counts, *_]:
            return np.sum(np.abs(counts), dtype=float)
        case ["Dict", items]:
            return sum(_count_values(child, remaining_depth - 1) for _, child in items)
        case ["Tuple", children] | ["Graph", *children]:
            return sum(_count_values(child, remaining_depth - 1) for child in children)
    return 0


def _describe_space(space: spaces.Space) -> SpaceDescription:
    match space:
        case spaces.Box():
            low, high = _compress_bounds(space.low), _compress_bounds(space.high)
            return ["Box", low, high, [*space.shape], str(space.dtype)]
        case spaces.Discrete():
            return ["Discrete", int(space.n), int(space.start), str(space.dtype)]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist(), str(space.dtype)]
        case spaces.MultiBinary():
            return ["MultiBinary", np.asarray(space.n).tolist()]
        case spaces.Dict():
            return ["Dict", [[key, _describe_space(child)] for key, child in space.items()]]
        case spaces.Tuple():
            return ["Tuple", [_describe_space(child) for child in space]]
        case spaces.Graph():
            edges = None if space.edge_space is None else _describe_space(space.edge_space)
            return ["Graph", _describe_space(space.node_space), edges]
    raise TypeError(f"{space} cannot be serialised")


def _compress_bounds(bounds: np.ndarray) -> object:
    return bounds.flat[0].item() if len(np.unique(bounds)) == 1 else bounds.tolist()


def _build_space(description: SpaceDescription) -> spaces.Space:
    match description:
        case ["Box", low, high, shape, dtype] if np.dtype(dtype).kind in "biuf":
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)
        case ["Discrete", count, start, dtype]:
            return spaces.Discrete(count, start=start, dtype=np.dtype(dtype).name)
        case ["MultiDiscrete", counts, start, dtype]:
            return spaces.MultiDiscrete(counts, dtype, start=start)
        case ["MultiBinary", shape]:
            return spaces.MultiBinary(shape)
        case ["Dict", items]:
            return spaces.Dict([(key, _build_space(child)) for key, child in items])
        case ["Tuple", children]:
            return spaces.Tuple(map(_build_space, children))
        case ["Graph", nodes, edges]:
            table_spaces: Any = _build_space(nodes), edges and _build_space(edges)
            return spaces.Graph(*table_spaces)
    raise ValueError("it describes an unknown space")
