"""Flags that are derived from a `Settings` class, and flags that several commands share."""

import argparse

from tandem.cli.parser import Flags
from tandem.errors import SettingError, suggest_closest
from tandem.importing import import_user_module
from tandem.networks import Networks
from tandem.settings import Settings, get_choices


def parse_scalar(text: str) -> int | float | str:
    """Return `text` as a number if it is one. Settings validate it, with the messages of Python."""
    for number_type in int, float:
        try:
            return number_type(text)
        except ValueError:
            continue
    return text


NUMBER: Flags = {"type": parse_scalar, "metavar": "N", "default": argparse.SUPPRESS}
"""The `add_argument` options of an optional numeric flag."""


def add_flags(parser: argparse.ArgumentParser, title: str, settings_class: type[Settings]) -> None:
    """Add a group `title` with a flag for each setting. Omitted flags are not in the result."""
    group, field_types = parser.add_argument_group(title), settings_class.get_field_types()
    for field in settings_class.get_fields():
        default, field_type, options = field.default, field_types[field.name], dict(NUMBER)
        if isinstance(default, bool):
            options = {"action": argparse.BooleanOptionalAction, "default": argparse.SUPPRESS}
            default = "on" if default else "off"
        elif isinstance(default, tuple):
            options["nargs"], default = "*", " ".join(map(str, default)) or None
            if field_type == tuple[str, ...]:
                options |= {"type": str, "metavar": "KEY"}
        elif field_type == str | None:
            options |= {"type": str, "metavar": "PATH"}
        elif isinstance(default, str) and default != "auto":
            options["metavar"] = "|".join(get_choices(field_type))
        help_text = field.metadata["help"] + ("" if default is None else f" (default: {default})")
        flag = "--" + field.name.replace("_", "-")
        group.add_argument(flag, help=help_text.replace("%", "%%"), **options)


def add_env_kwargs(parser: argparse.ArgumentParser, extra_help: str = "") -> None:
    """Add `--env-kwargs`, with `extra_help` after its help text."""
    parser.add_argument(
        "--env-kwargs",
        nargs="*",
        action="extend",
        default=argparse.SUPPRESS,
        metavar="KEY=VALUE",
        help=f"Keyword arguments of the environment: Python literals, or text. {extra_help}",
    )


def add_ray(parser: argparse.ArgumentParser) -> None:
    """Add `--ray`."""
    parser.add_argument("--ray", metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT.")


def add_networks(parser: argparse.ArgumentParser) -> None:
    """Add `--networks`."""
    parser.add_argument(
        "--networks", metavar="FILE.py:NAME", help="A tandem.Networks with custom parts."
    )


def find_networks(reference: str | None) -> Networks | None:
    """Import the object that `reference` names as `file.py:name` or `module:name`."""
    if reference is None:
        return None
    module_name, _, attribute = reference.rpartition(":")
    if not module_name:
        raise SettingError(
            f"networks cannot be {reference!r}. Name them as file.py:name or module:name."
        )
    module = import_user_module(module_name, SettingError)
    if not hasattr(module, attribute):
        advice = suggest_closest(attribute, dir(module), "Check the name.")
        raise SettingError(f"{module_name} does not define {attribute!r}. {advice}")
    return getattr(module, attribute)
