"""Records the environment of a Minari dataset, and compares it with the training environment."""

import json
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from tandem.envs.factory import EnvFactory
from tandem.envs.identity import find_difference
from tandem.envs.secrets import redact_secrets, remove_secrets
from tandem.envs.suites import get_portable_spec

ENV_KEY = "tandem_env"


def describe_env(env_factory: EnvFactory) -> dict[str, object]:
    """Return the metadata entry that identifies the environment of `env_factory`."""
    return {ENV_KEY: {"name": env_factory.name, "identity": env_factory.identity}}


def get_serialisable_spec(env_factory: EnvFactory) -> EnvSpec | None:
    """Return the environment's spec without secrets, or None if JSON cannot represent it."""
    spec = env_factory.primary_env.spec
    if spec is None or (spec := get_portable_spec(spec)) is None:
        return None
    try:
        spec.to_json()
    except TypeError, ValueError:  # It holds a class or another Python object.
        return None
    return spec


def find_env_difference(metadata: Mapping[str, Any], env_factory: EnvFactory) -> str | None:
    """Return a phrase that contrasts the environment in `metadata` with `env_factory`, if unequal.

    A dataset that `describe_env` did not describe is compared by its Gymnasium spec.
    """
    if stored := metadata.get(ENV_KEY):
        stored_name = stored["name"]
        difference = find_difference(stored["identity"], env_factory.identity)
        is_different = stored_name != env_factory.name or difference is not None
    elif stored := json.loads(metadata.get("env_spec") or "{}"):
        stored_name, spec = stored["id"], env_factory.primary_env.spec
        is_different, difference = spec is None or spec.id != stored_name, None
        if not is_different and (spec := get_serialisable_spec(env_factory)):
            difference = _find_spec_difference(stored, json.loads(spec.to_json()))
            is_different = difference is not None
    else:
        return None
    if not is_different:
        return None
    details = f" ({difference})" if difference else ""
    return redact_secrets(f"{stored_name}, and this is {env_factory.name}{details}")


def _find_spec_difference(stored: Mapping[str, Any], current: Mapping[str, Any]) -> str | None:
    stored_values, current_values = _flatten_spec(stored), _flatten_spec(current)
    for key in stored_values | current_values:
        if repr(old := stored_values.get(key)) != repr(new := current_values.get(key)):
            return f"{key} is {old!r} there and {new!r} here"
    return None


def _flatten_spec(spec: Mapping[str, Any]) -> dict[str, object]:
    """Return what determines the transitions, from the JSON form of an `EnvSpec`."""
    wrappers = [
        (wrapper["name"], remove_secrets(wrapper["kwargs"] or {}))
        for wrapper in spec.get("additional_wrappers") or ()
    ]
    return {
        **remove_secrets(spec.get("kwargs") or {}),
        "render_mode": None,
        "max_episode_steps": spec.get("max_episode_steps"),
        "wrappers": wrappers,
    }
