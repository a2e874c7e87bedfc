"""Recognise credentials by their parameter name, so that no file records them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from numbers import Integral, Number
from typing import cast

import numpy as np

SECRET_PLACEHOLDER = "<secret>"

# Plural `keys` and `tokens` are ordinary (`obs_keys`, `num_tokens`) unless they are qualified.
_SECRET_WORD = re.compile(
    r"key|token|auth|oauth|authori[sz]ation|bearer|cookie|pwd|creds"
    r"|\w*(secret|password|passwd|passphrase|credential)s?"
    r"|(api|access|auth|private|secret|session|refresh)(key|token)s?"
)
# These qualify a dictionary key, a random key or a vocabulary token.
_ORDINARY_PHRASE = re.compile(
    r"(obs|observation|reward|image|pixel|camera|state|goal|action|info|mask|cost|data|dict|column"
    r"|sort|group|cache|random|rng|prng|task|success|feature|target|label|index) key"
    r"|(pad|eos|bos|unk|sep|mask|start|end|stop) token"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)")
_NAMED_VALUE = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]++)(?P<separator>['"]: *|=)"""
    r"""(?P<value>b?'(?:[^'\\]|\\.)*+'|b?"(?:[^"\\]|\\.)*+"|[^\s&;,'"(){}\[\]]++)"""
)
_ORDINARY_LITERAL = re.compile(r"True|False|None|-?(\d+\.\d*(e[-+]?\d+)?|inf|nan)")


@lru_cache(maxsize=1024)
def _find_secret_words(name: str) -> tuple[bool, ...]:
    """Return whether each word of a snake_case, kebab-case or camelCase `name` marks a secret."""
    words = [word.lower() for word in _WORD.findall(name)]
    return tuple(
        bool(_SECRET_WORD.fullmatch(word) or _SECRET_WORD.fullmatch(previous + word))
        and not _ORDINARY_PHRASE.fullmatch(f"{previous} {word}")
        for previous, word in zip(["", *words], words, strict=False)
    )


def is_secret_name(name: object) -> bool:
    """Return whether `name` is a string with a word such as key, token, secret or password."""
    return isinstance(name, str) and any(_find_secret_words(name))


def is_secret(name: object, value: object) -> bool:
    """Return whether `value`, passed under `name`, may be a credential.

    Booleans, floats and None never are (`has_key=True`, `key_reward=0.5`). An integer is one only
    if the last word of `name` marks a secret (`api_key=1234`, but not `key_count=3`).
    """
    if not is_secret_name(name) or value is None or isinstance(value, bool | np.bool_):
        return False
    if isinstance(value, Integral):
        return _find_secret_words(str(name))[-1]
    if isinstance(value, list | tuple):
        return any(is_secret(name, item) for item in value)
    return not isinstance(value, Number)


def remove_secrets[K, V](mapping: Mapping[K, V]) -> dict[K, V]:
    """Return `mapping` without its secret entries, and with the other values redacted."""
    return {
        key: redact_secrets(value) for key, value in mapping.items() if not is_secret(key, value)
    }


def redact_secrets[T](value: T) -> T:
    """Return a copy of `value` with `SECRET_PLACEHOLDER` in place of each secret.

    Args:
        value: Nested mappings, lists, tuples and sets, or a string. In a string, a URL's password
            and the values of `name=value` and `'name': value` pairs are recognised.
    """
    return cast(T, _redact_value(value))


def _redact_value(value: object) -> object:
    match value:
        case str():
            text = _URL_PASSWORD.sub(rf"\1{SECRET_PLACEHOLDER}", value)
            text = _NAMED_VALUE.sub(_redact_named_value, text)
            return value if text == value else text  # An unchanged StrEnum keeps its type.
        case Mapping():
            return {
                key: SECRET_PLACEHOLDER if is_secret(key, item) else _redact_value(item)
                for key, item in value.items()
            }
        case list():
            return list(map(_redact_value, value))
        case tuple() if hasattr(value, "_asdict"):
            return type(value)(**redact_secrets(value._asdict()))
        case tuple():
            return tuple(map(_redact_value, value))
        case set() | frozenset():
            return type(value)(map(_redact_value, value))
    return value


def _redact_named_value(match: re.Match[str]) -> str:
    name, separator, text = match.groups()
    if _ORDINARY_LITERAL.fullmatch(text):
        return match[0]
    if not is_secret(name, 0 if text.lstrip("-").isdecimal() else text):
        return name + separator + _NAMED_VALUE.sub(_redact_named_value, text)
    quote = text[-1] if text[-1] in "'\"" else ""
    return f"{name}{separator}{quote}{SECRET_PLACEHOLDER}{quote}"
