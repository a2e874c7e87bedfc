"""Compare an environment with the name and `env_kwargs` that a format-1 run recorded."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from tandem.envs.arguments import parse_literal
from tandem.envs.secrets import SECRET_PLACEHOLDER, redact_secrets, remove_secrets

_SUITE_WRAPPERS = re.compile(r"Reseeded of (Forgetful|Lives) of (?=MinAtar/|AtariPreprocessing)")
_SECRET_ARGUMENT = re.compile(rf"""(?<=[( ])\w+=(['"]?){SECRET_PLACEHOLDER}\1(, |(?=\)))""")


def upgrade_env_name(name: str) -> str:
    """Convert a format-1 environment name to `EnvFactory.name`, which omits secrets."""
    name = _SECRET_ARGUMENT.sub("", redact_secrets(_SUITE_WRAPPERS.sub("", name)))
    return name.replace(", )", ")").removesuffix("()")


def match_env_kwargs(saved_texts: Iterable[str], kwargs: Mapping[str, object]) -> bool:
    """Return whether format 1 would have recorded `kwargs` as `saved_texts`, secrets aside."""
    pairs = (text.partition("=") for text in saved_texts)
    saved = {key: parse_literal(value_text) for key, _, value_text in pairs}
    # Both sides are converted, since `saved_texts` may have been rewritten in the current syntax.
    return _format_arguments(saved) == _format_arguments(kwargs)


def _format_arguments(arguments: Mapping[str, object]) -> dict[str, str]:
    literals = {key: _convert_to_literal(value) for key, value in arguments.items()}
    return {key: repr(value) for key, value in remove_secrets(literals).items()}


def _convert_to_literal(value: object) -> object:
    match value:
        case np.ndarray() | np.generic():
            return value.tolist()
        case None | bool() | int() | float() | str():
            # The repr of an IntEnum or StrEnum member was recorded, and is parsed as text.
            return value if type(value).__module__ == "builtins" else repr(value)
        case list():
            return list(map(_convert_to_literal, value))
        case tuple():
            return tuple(map(_convert_to_literal, value))
        case dict():
            return {_convert_to_literal(key): _convert_to_literal(x) for key, x in value.items()}
    return f"<{type(value).__name__} object>"
