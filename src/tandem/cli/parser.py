"""An argument parser that raises `SettingError`, with a suggestion for an unknown flag."""

import argparse
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from tandem.errors import SettingError, suggest_closest

type Flags = dict[str, Any]
"""Parsed arguments by name."""


class Parser(argparse.ArgumentParser):
    """Takes the keyword arguments of `argparse.ArgumentParser`, and rejects abbreviated flags."""

    def __init__(self, **options: Any):
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # So that -1e3 is a value too.

    def error(self, message: str) -> NoReturn:
        from tandem.envs.secrets import redact_secrets  # Deferred: `--help` does not need it.

        message = redact_secrets(message)  # It may quote a misplaced environment argument.
        raise SettingError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def parse_flags(self, arguments: Sequence[str]) -> Flags:
        """Parse `arguments`, whose flags may have hyphens or underscores."""
        normalised_arguments = []
        for argument in arguments:
            flag, separator, value = argument.partition("=")
            if flag.startswith("--"):
                flag = flag.replace("_", "-")
                if flag not in self._option_string_actions:
                    raise SettingError(self.describe_unknown_flag(flag))
            normalised_arguments.append(flag + separator + value)
        return vars(self.parse_args(normalised_arguments))

    def describe_unknown_flag(self, flag: str) -> str:
        """Return the error message for `flag`."""
        advice = suggest_closest(flag, self._option_string_actions, f"See {self.prog} --help.")
        return f"Unknown setting {flag}. {advice}"


def build_menu_parser(
    prog: str,
    category: str,
    description: str,
    summaries: Mapping[str, object],
    epilog: str | None = None,
) -> Parser:
    """Build the parser of a command whose first argument selects a subcommand.

    Args:
        prog: The command.
        category: What the help calls a subcommand.
        description: The first paragraph of the help.
        summaries: One line for each subcommand.
        epilog: The last paragraph of the help.
    """
    lines = "\n".join(f"  {name:<12}{summary}" for name, summary in summaries.items())
    return Parser(
        prog=prog,
        usage=f"{prog} {category.upper()} ...",
        description=f"{description}\n\n{category}s:\n{lines}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=epilog,
    )
