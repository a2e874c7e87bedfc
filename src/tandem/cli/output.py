"""Keeps standard output free for the document that `--json` prints."""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar

from tandem.settings import convert_to_json

STDOUT_DESCRIPTOR, STDERR_DESCRIPTOR = 1, 2

_pending_lines: ContextVar[list[str]] = ContextVar("pending_lines")


def print_json(value: object) -> None:
    """Print `value` as one line of JSON when `reserve_stdout` ends. Non-finite floats are null."""
    _pending_lines.get().append(json.dumps(convert_to_json(value)) + "\n")


@contextmanager
def reserve_stdout(until_exit: bool) -> Iterator[None]:
    """Send all output but `print_json`'s to standard error, also from C and from subprocesses.

    Args:
        until_exit: Whether to keep the redirection, so that it also covers exit handlers.
    """
    _flush_stdout()
    original_descriptor = os.dup(STDOUT_DESCRIPTOR)
    os.dup2(STDERR_DESCRIPTOR, STDOUT_DESCRIPTOR)
    lines: list[str] = []
    with os.fdopen(original_descriptor, "w") as original_stdout:
        try:
            with _pending_lines.set(lines), redirect_stdout(sys.stderr):
                yield
        finally:
            if not until_exit:
                _flush_stdout()
                os.dup2(original_descriptor, STDOUT_DESCRIPTOR)
            (original_stdout if until_exit else sys.stdout).writelines(lines)


def _flush_stdout() -> None:
    sys.stdout.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
