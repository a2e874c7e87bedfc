"""The flags that `tandem train` and `tandem sweep` share."""

import argparse
from collections.abc import Sequence

from tandem import algorithms
from tandem.cli.directories import make_run_directory_name
from tandem.cli.flags import add_env_kwargs, add_flags, add_networks, find_networks
from tandem.cli.parser import Flags, Parser
from tandem.envs.arguments import merge_env_kwargs, parse_env_kwargs
from tandem.errors import SettingError
from tandem.loops.interfaces import Algorithm
from tandem.runs.config import is_stored_config, read_config
from tandem.runs.options import RunOptions
from tandem.settings import REMOVED_SETTINGS, reject_unknown_names
from tandem.storage import expand_path


class TrainingParser(Parser):
    """Explains the flags that only other algorithms have."""

    def describe_unknown_flag(self, flag: str) -> str:
        if (name := flag.removeprefix("--").replace("-", "_")) in REMOVED_SETTINGS:
            reject_unknown_names([name], [])
        return super().describe_unknown_flag(flag)


def build_training_parser(command: str, arguments: Sequence[str]) -> tuple[type[Algorithm], Parser]:
    """Return the algorithm class that `arguments[0]` names, and `command`'s parser for the rest."""
    parser = Parser(
        prog=f"tandem {command}",
        usage=f"tandem {command} ALGORITHM ENV [settings]",
        description=f"For an algorithm's settings, see tandem {command} ALGORITHM --help.",
    )
    parser.add_argument("algorithm", metavar="ALGORITHM", help=", ".join(algorithms.NAMES))
    algorithm_class = algorithms.get_algorithm_class(parser.parse_args(arguments[:1]).algorithm)

    parser = TrainingParser(
        prog=f"tandem {command} {algorithm_class.name}",
        usage=f"tandem {command} {algorithm_class.name} ENV [settings]",
        description=f"{algorithm_class.__doc__} Flags override --config, which overrides --preset.",
    )
    add_argument, presets = parser.add_argument, "|".join(["default", *algorithm_class.presets])
    add_argument("env", metavar="ENV", help="A Gymnasium id, module:Id or path/to/file.py:name.")
    add_argument(
        "--out", type=expand_path, metavar="DIR", help="A new directory, or one to resume."
    )
    add_argument("--eval-env", metavar="ENV", help="Where to evaluate, if not in a copy of ENV.")
    add_env_kwargs(parser, "They override those of --config one by one.")
    add_networks(parser)
    add_argument("--preset", default=argparse.SUPPRESS, metavar=presets, help="Named settings.")
    add_argument("--config", type=expand_path, metavar="FILE", help="A TOML file of settings.")
    add_flags(parser, "run options", RunOptions)
    add_flags(parser, algorithm_class.__name__, algorithm_class)
    return algorithm_class, parser


def build_training_arguments(algorithm_class: type[Algorithm], flags: Flags) -> Flags:
    """Combine `flags`, `--config` and `--preset` into the keyword arguments of `train`."""
    env, out, eval_env, config_file, networks = (
        flags.pop(name) for name in ("env", "out", "eval_env", "config", "networks")
    )
    config = read_config(config_file, algorithm_class.name) if config_file else {}
    known_names = RunOptions.get_field_types() | algorithm_class.get_field_types()
    for name, inactive_value in REMOVED_SETTINGS.items():
        if name not in known_names and config.get(name) == inactive_value:
            config.pop(name, None)
    env_kwargs = _merge_env_kwargs(config.pop("env_kwargs", []), flags.pop("env_kwargs", None))
    stored_settings = {}
    if config_file and is_stored_config(config_file):
        stored_settings = algorithm_class.mark_stored_values(algorithm_class.pop_fields(config))
    values = config | flags
    preset = str(values.pop("preset", "default"))
    reject_unknown_names(values, known_names)
    options = RunOptions.pop_fields(values)
    return options | {
        "algorithm": algorithm_class.preset(preset, **stored_settings | values),
        "env": env,
        "out": out or make_run_directory_name(algorithm_class.name, env.rpartition(":")[2]),
        "env_kwargs": env_kwargs,
        "eval_env": eval_env,
        "networks": find_networks(networks),
    }


def _merge_env_kwargs(config_texts: object, flag_texts: list[str] | None) -> Flags:
    if flag_texts == []:  # A bare --env-kwargs discards those of the file.
        return {}
    if not isinstance(config_texts, list) or not all(isinstance(x, str) for x in config_texts):
        # The value may contain a secret, so the message omits it.
        raise SettingError('env_kwargs in --config must be a list of "KEY=VALUE" strings.')
    return merge_env_kwargs(config_texts, parse_env_kwargs(flag_texts or []))
