"""Errors in the user's input. Each message names the cause and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class Error(Exception):
    """The base class of every error that tandem raises deliberately."""


class SettingError(Error):
    """A setting or argument is unknown, out of range, or conflicts with a stored run."""


class EnvError(Error):
    """An environment cannot be created or used, or returned an invalid value."""


class DataError(Error):
    """A dataset cannot be read, or does not match the environment."""


class InstanceError(Error):
    """A mixed-integer program cannot be read or solved."""


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed."""


class DivergedError(Error):
    """A loss, weight or action is not finite."""


class ExportError(Error):
    """A policy cannot be converted to ONNX, or the converted model computes other actions."""


class StorageError(Error):
    """A file or run directory cannot be read or written."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Raise `MissingExtraError` if a module that `extra` provides is not found in the block."""
    try:
        yield
    except ModuleNotFoundError as error:
        command = f'pip install ".[{extra}]"'
        if extra == "dm-control":  # It requires labmaze, which has no wheel and is not used.
            command += " && pip install --no-deps dm-control"
        raise MissingExtraError(
            f"This needs {error.name}, which comes with an extra. "
            f"In tandem's source directory, run: {command}"
        ) from None


def suggest_closest(word: str, choices: Iterable[str], fallback: str = "") -> str:
    """Return a sentence that suggests the one of `choices` closest to `word`, or `fallback`."""
    choices_by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), choices_by_lower_case, n=1)
    return f"Did you mean {choices_by_lower_case[matches[0]]}?" if matches else fallback
