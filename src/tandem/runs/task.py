"""Describes what a run trains on, and compares that with a stored run or sweep."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from tandem import storage
from tandem.envs.arguments import redact_env_kwargs
from tandem.envs.factory import EnvFactory
from tandem.envs.format_1 import upgrade_env_name
from tandem.envs.identity import find_difference
from tandem.loops.interfaces import Algorithm
from tandem.runs.identity import RecordType, build_mismatch_error, require_same_identity
from tandem.settings import JsonObject


def describe_task(algorithm: Algorithm, env_factory: EnvFactory) -> JsonObject:
    """Return the keys `algorithm`, `env` and `env_kwargs` of `config.toml`."""
    return {"algorithm": algorithm.name, "env": env_factory.name, "env_kwargs": env_factory.kwargs}


def require_same_env(
    directory: Path, record_type: RecordType, stored: Mapping[str, object], env_factory: EnvFactory
) -> None:
    """Raise `SettingError` unless `env_factory` creates the environment of a stored run or sweep.

    Args:
        directory: The directory of the run or sweep.
        record_type: Which of the two it is.
        stored: Its identity: `env`, `env_kwargs` and, after format version 1, `env_identity`.
        env_factory: The environment of this call.
    """
    with storage.translate_format_errors(directory):
        name = msgspec.convert(stored["env"], str)
        kwargs = msgspec.convert(stored["env_kwargs"], list[str])
        identity = msgspec.convert(stored.get("env_identity"), dict | None)
    if identity is None:
        if env_factory.matches_format_1(name, kwargs):
            return
        name, kwargs = upgrade_env_name(name), redact_env_kwargs(kwargs)
        difference: str | None = "the environment's arguments differ"
    else:
        difference = find_difference(identity, env_factory.identity)
    require_same_identity(directory, record_type, {"env": name}, {"env": env_factory.name})
    if difference:
        requested = {"env_kwargs": env_factory.kwargs}
        require_same_identity(directory, record_type, {"env_kwargs": kwargs}, requested)
        raise build_mismatch_error(directory, record_type, f"env differs, as {difference}")
