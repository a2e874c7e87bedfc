"""The `tandem` command. A subcommand's module is imported only when it is run."""

import gc
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType

import tandem
from tandem.cli.parser import build_menu_parser
from tandem.errors import Error, SettingError, suggest_closest

COMMANDS = {
    "train": ("train", "train a policy, or resume a run"),
    "eval": ("evaluate", "evaluate a saved policy"),
    "watch": ("watch", "render a saved policy's episodes, in a window or a video"),
    "export": ("export", "write a saved policy as ONNX"),
    "report": ("report", "plot learning curves and comparisons of runs, in one page"),
    "sweep": ("sweep", "train many seeds, or search for settings"),
    "record": ("record", "save a policy's episodes as a Minari dataset"),
    "check": ("check", "diagnose an environment, and list the algorithms that support it"),
    "branch": ("branch", "learn a branching rule for mixed-integer programs, and solve with it"),
}
"""The module and the summary of each command."""

GC_THRESHOLD = 50_000
"""Allocations between collections. Tracing allocates many objects that stay alive."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` (by default `sys.argv`) name, and return its exit status."""
    is_entry_point = arguments is None
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    try:
        if not arguments or arguments[0] not in COMMANDS:
            return _run_menu(arguments)
        if is_entry_point:
            gc.set_threshold(GC_THRESHOLD)
        sys.path.append(str(Path.cwd()))  # For environments named as module:Id.
        with ExitStack() as stack:
            if "--json" in arguments and {"-h", "--help"}.isdisjoint(arguments):
                from tandem.cli.output import reserve_stdout

                stack.enter_context(reserve_stdout(until_exit=is_entry_point))
            return _import_command(arguments[0]).run_command(arguments[1:]) or 0
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _import_command(name: str) -> ModuleType:
    # Imports create no garbage, and collection takes a fifth of their time.
    gc.disable()
    try:
        return import_module(f"tandem.cli.{COMMANDS[name][0]}")
    finally:
        gc.freeze()
        gc.enable()


def _run_menu(arguments: Sequence[str]) -> int:
    parser = build_menu_parser(
        "tandem",
        "command",
        "Train actor-critic agents, and get one deployable policy file.",
        {name: summary for name, (_, summary) in COMMANDS.items()},
        epilog="example:\n  tandem train sac Pendulum-v1 --steps 10000",
    )
    parser.add_argument("--version", action="version", version=f"tandem {tandem.__version__}")
    if arguments and not arguments[0].startswith("-"):
        advice = suggest_closest(arguments[0], COMMANDS, f"Choose from: {', '.join(COMMANDS)}.")
        raise SettingError(f"Unknown command {arguments[0]!r}. {advice}")
    parser.parse_args(arguments)
    parser.print_help()
    return 0
