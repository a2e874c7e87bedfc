"""The result type and the lexical rules that both translators share."""

from typing import Literal, NamedTuple

Sense = Literal["min", "max"]

UNSIGNED_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
INFINITY = r"(?i:inf(?:inity)?)"


class FormatError(ValueError):
    """An instance file is malformed or ambiguous. The message continues "Cannot read FILE: "."""


class Translation(NamedTuple):
    """An instance in canonical form."""

    text: str
    variable_names: dict[str, str]
    """Maps each generated variable name in `text` to the name in the source file."""
    objective_offset: float = 0.0
    """A constant that `text` omits from the objective."""


class NameTable(dict[str, str]):
    """Maps source names to generated names, which it assigns on first lookup."""

    def __init__(self, prefix: str):
        self._prefix = prefix

    def __missing__(self, name: str) -> str:
        self[name] = generated_name = f"{self._prefix}{len(self)}"
        return generated_name

    def build_inverse(self) -> dict[str, str]:
        """Return the decoded source name of each generated name."""
        return {generated_name: decode_text(name) for name, generated_name in self.items()}


def split_lines(data: bytes) -> list[str]:
    """Split a file into lines. Bytes that are not UTF-8 stay escaped until `decode_text`."""
    if b"\0" in data:
        raise FormatError("it contains NUL bytes, so it is not UTF-8 or Latin-1 text")
    text = data.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def decode_text(text: str) -> str:
    """Decode the escaped bytes of `text` as Latin-1, in which Gurobi writes names."""
    if text.isascii():
        return text
    return "".join(chr(ord(c) - 0xDC00) if "\udc80" <= c <= "\udcff" else c for c in text)


def build_line_error(lines: list[str], line_index: int, cause: object) -> FormatError:
    """Return an error that quotes `lines[line_index]`, followed by `cause`."""
    excerpt = decode_text(lines[line_index].strip()[:80])
    return FormatError(f"line {line_index + 1}, {excerpt!r}, {decode_text(str(cause))}")
