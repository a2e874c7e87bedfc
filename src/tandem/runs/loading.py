"""Rebuilds a `Policy` from the contents of its file."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tandem import algorithms, storage
from tandem.envs.arguments import redact_env_kwargs
from tandem.errors import SettingError, StorageError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.interfaces import Algorithm
from tandem.networks import Networks
from tandem.nn.compiled import release_stale_programs
from tandem.policy import Origin, Policy
from tandem.settings import JsonObject
from tandem.spaces.serialisation import deserialise_spaces

# Allows for the rounding of another machine, relative to the largest output.
FINGERPRINT_TOLERANCE = 1e-2


@dataclass(frozen=True)
class PolicyMetadata:
    """The metadata of a policy file."""

    origin: Origin
    spaces: JsonObject
    fingerprint: list[float] = field(default_factory=list)


class SizeLimitedGenerator(np.random.Generator):
    """Samples the placeholders for `arrays`, so that a small file cannot request a huge network."""

    def __init__(self, arrays: storage.Arrays):
        super().__init__(np.random.PCG64(0))
        self._remaining_count = 2.0 * sum(array.size for array in arrays.values()) + 10**7

    def _reserve_values(self, size: int | tuple[int, ...] | None) -> None:
        self._remaining_count -= np.prod(size or 1, dtype=float)
        if self._remaining_count < 0:
            raise ValueError("its settings describe a larger network than it holds")

    def uniform(self, low: float = 0, high: float = 1, size: Any = None) -> np.ndarray:  # type: ignore[override]
        self._reserve_values(size)
        return super().uniform(low, high, size)

    def normal(self, loc: float = 0, scale: float = 1, size: Any = None) -> np.ndarray:  # type: ignore[override]
        self._reserve_values(size)
        return super().normal(loc, scale, size)


def load_policy(file: Path, algorithm_class: type[Algorithm], networks: Networks) -> Policy:
    """Read the policy `file` of a run of `algorithm_class` with `networks`."""
    return build_policy(file, storage.read_payload(file, "policy"), algorithm_class, networks)


def build_policy(
    file: Path,
    payload: storage.Payload,
    algorithm_class: type[Algorithm] | None,
    networks: Networks,
) -> Policy:
    """Validate the `payload` of a policy file, and return its policy.

    Args:
        file: The file's path, for error messages.
        payload: The file's contents.
        algorithm_class: The class that trained the policy, unless it is built in.
        networks: The custom networks that the policy was trained with.
    """
    release_stale_programs()
    with storage.translate_format_errors(file):
        metadata = msgspec.convert(payload.metadata, PolicyMetadata)
        origin = metadata.origin
        algorithm_class = algorithm_class or _get_built_in_class(file, origin.algorithm)
        algorithm = algorithm_class.from_stored(origin.settings)
        # Format version 1 stored secrets, which must not reach the files written from this policy.
        env_kwargs = redact_env_kwargs(origin.env_kwargs)
        origin = replace(origin, settings=algorithm.to_dict(), env_kwargs=env_kwargs)
        spaces = deserialise_spaces(metadata.spaces).get_policy_spaces()
        if origin.networks and not metadata.fingerprint:
            raise ValueError("it has no fingerprint of its custom networks")
    if (custom_parts := networks.get_policy_parts()) != origin.networks:
        raise SettingError(
            f"{file} was trained with {_describe_networks(origin.networks)}, and is being loaded "
            f"with {_describe_networks(custom_parts)}. Pass the networks that training had."
        )
    # An error in a custom network is the user's, and keeps its traceback.
    with suppress(storage.MismatchError):
        with nullcontext() if custom_parts else storage.translate_format_errors(file):
            rng = SizeLimitedGenerator(payload.arrays)
            actor = algorithm.actor(NetworkBuilder(algorithm, spaces, networks, rng))
            template: JsonObject = {"actor": actor, "normaliser": spaces.build_normaliser()}
            restored = storage.unflatten_tree(template, payload.arrays)
        policy = Policy(**restored, spaces=spaces, origin=origin)
        if not custom_parts or _matches_fingerprint(policy, np.array(metadata.fingerprint)):
            return policy
    raise SettingError(
        f"These networks differ from the ones that {file} was trained with, in their sizes or in "
        "what they compute. Pass the ones that training had."
    )


def _get_built_in_class(file: Path, name: str) -> type[Algorithm]:
    if name not in algorithms.NAMES:
        raise StorageError(
            f"{file} was trained by {name!r}, which this release does not have. "
            "Pass its class to load as algorithm, or upgrade tandem."
        )
    return algorithms.get_algorithm_class(name)


def _matches_fingerprint(policy: Policy, expected: np.ndarray) -> bool:
    actual = np.array(policy.compute_fingerprint())
    tolerance = FINGERPRINT_TOLERANCE * abs(expected).max()
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, tolerance, True)


def _describe_networks(custom_parts: list[str]) -> str:
    return f"your own {' and '.join(custom_parts)}" if custom_parts else "the built-in networks"
