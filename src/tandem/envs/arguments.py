"""Convert `env_kwargs` to and from the `KEY=VALUE` strings of flags and stored files."""

import ast
import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from pathlib import Path, PurePath

import numpy as np

from tandem.envs.secrets import SECRET_PLACEHOLDER, redact_secrets
from tandem.errors import SettingError

MAX_RECORDED_ARRAY_SIZE = 10_000
"""A larger array is recorded by its type only."""

_CONSTANTS = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}
_NON_FINITE_FLOATS = {"inf": math.inf, "nan": math.nan}
_ARRAY_DTYPE_KINDS = "biufc"
_OBJECT_PLACEHOLDER = re.compile(r"'<\w+ object>'")

logger = logging.getLogger("tandem")


def parse_env_kwargs(texts: Iterable[str]) -> dict[str, object]:
    """Parse `KEY=VALUE` strings, as `format_env_kwargs` writes them. No code is executed."""
    return merge_env_kwargs(texts, None)


def merge_env_kwargs(
    recorded_texts: Iterable[str], overrides: Mapping[str, object] | None
) -> dict[str, object]:
    """Return the recorded arguments, updated with `overrides`.

    Args:
        recorded_texts: `KEY=VALUE` strings. A redacted secret is omitted, with a warning.
        overrides: Values that replace the recorded ones.

    Raises:
        SettingError: If an argument was recorded incompletely and is not overridden.
    """
    arguments, keys = dict(overrides or {}), set()
    for text in recorded_texts:
        key, separator, value_text = str(text).partition("=")
        if not (separator and key.isidentifier()) or key in keys:
            raise SettingError(
                f"env_kwargs cannot have {redact_secrets(text)!r}. Give each once, as KEY=VALUE."
            )
        keys.add(key)
        if key in arguments:
            continue
        if value_text == repr(SECRET_PLACEHOLDER):
            logger.warning("%s is a secret and was not recorded. Pass it in env_kwargs.", key)
        elif SECRET_PLACEHOLDER in value_text:
            raise SettingError(
                f"env_kwargs has {text}, whose secret was not recorded. Pass {key} again."
            )
        elif _OBJECT_PLACEHOLDER.search(value_text):
            raise SettingError(
                f"env_kwargs has {text}, which stands for a Python object. Pass {key} again, or "
                "create the environment in a function and pass empty env_kwargs."
            )
        else:
            arguments[key] = parse_literal(value_text)
    return arguments


def parse_literal(text: str) -> object:
    """Return the value of a literal, or `text` itself if it is not one. No code is executed.

    Python's literals are extended by `inf`, `nan` and calls to the names in `_CONSTRUCTORS`.
    """
    try:
        return _evaluate_node(ast.parse(text.strip(), mode="eval").body)
    except ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError:
        return _CONSTANTS.get(text.lower(), text)


def _build_array(values: object, dtype: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    if np.dtype(dtype).kind not in _ARRAY_DTYPE_KINDS:
        raise TypeError(f"dtype={dtype!r} is not numeric")
    array = np.array(values, dtype)
    return array if shape is None else array.reshape(shape)


_CONSTRUCTORS: dict[str, Callable[..., object]] = {
    "array": _build_array,
    "complex": complex,
    "float": float,
    "frozenset": frozenset,
    "Path": Path,
    "range": range,
}


def _evaluate_node(node: ast.expr | None, *, in_call: bool = False) -> object:
    match node:
        case ast.Name(id=name) if name in _NON_FINITE_FLOATS:
            return _NON_FINITE_FLOATS[name]
        case ast.UnaryOp(ast.USub(), ast.Name(id="inf")):
            return -math.inf
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            container = {ast.List: list, ast.Tuple: tuple, ast.Set: set}[type(node)]
            return container(_evaluate_node(item, in_call=in_call) for item in items)
        case ast.Dict(keys, values):
            return dict(zip(map(_evaluate_node, keys), map(_evaluate_node, values), strict=True))
        # A nested range is not accepted: a short text could expand into a huge array.
        case ast.Call(ast.Name(id=name), arguments, []) if name in _CONSTRUCTORS and not (
            in_call and name == "range"
        ):
            return _CONSTRUCTORS[name](*(_evaluate_node(each, in_call=True) for each in arguments))
    return ast.literal_eval(node or "")


def format_env_kwargs(arguments: Mapping[str, object]) -> list[str]:
    """Return sorted `KEY=VALUE` strings, with secrets redacted.

    A value that no literal describes is recorded as a placeholder that names its type.
    """
    redacted = redact_secrets(dict(arguments))
    return [f"{key}={_format_value(redacted[key])}" for key in sorted(redacted)]


def redact_env_kwargs(texts: Iterable[str]) -> list[str]:
    """Redact the secrets in `KEY=VALUE` strings, which format-1 files may contain."""
    results = []
    for text in texts:
        key, _, value_text = text.partition("=")
        original = {key: parse_literal(value_text)}
        has_secret = repr(redact_secrets(original)) != repr(original)
        results.append(format_env_kwargs(original)[0] if has_secret else text)
    return results


def has_object_placeholder(texts: Iterable[str]) -> bool:
    """Return whether `format_env_kwargs` recorded any of these values by its type only."""
    return any(map(_OBJECT_PLACEHOLDER.search, texts))


def _format_value(value: object) -> str:
    match value:
        case Enum():
            pass  # An IntEnum or StrEnum member would otherwise match its base type.
        case np.ndarray() if (
            value.dtype.kind in _ARRAY_DTYPE_KINDS and value.size <= MAX_RECORDED_ARRAY_SIZE
        ):
            shape = "" if value.size else f", {value.shape}"  # Nested lists cannot express it.
            return f"array({_format_value(value.tolist())}, {value.dtype.name!r}{shape})"
        case np.generic() if not isinstance(value.item(), np.generic):
            return _format_value(value.item())
        case None | bool() | int() | float() | str() | bytes() | range():
            return repr(value)
        case complex():
            return f"complex({value.real!r}, {value.imag!r})"
        case PurePath():
            return f"Path({str(value)!r})"
        case list():
            return f"[{', '.join(map(_format_value, value))}]"
        case tuple() if not hasattr(value, "_fields"):
            return f"({', '.join(map(_format_value, value))}{',' * (len(value) == 1)})"
        case set() | frozenset():
            text = f"{{{', '.join(sorted(map(_format_value, value)))}}}" if value else "set()"
            return text if isinstance(value, set) else f"frozenset({text})"
        case dict():
            items = (f"{_format_value(key)}: {_format_value(item)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
    return repr(f"<{type(value).__name__} object>")
