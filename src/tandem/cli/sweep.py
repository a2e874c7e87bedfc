"""`tandem sweep`."""

import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Sequence

from tandem.cli.compilation_cache import enable_compilation_cache
from tandem.cli.flags import add_flags, add_ray
from tandem.cli.training_flags import build_training_arguments, build_training_parser
from tandem.envs.arguments import parse_literal
from tandem.errors import SettingError
from tandem.reporting.statistics import bootstrap_interquartile_mean
from tandem.sweeps.launch import Sweep, sweep
from tandem.sweeps.options import SweepOptions
from tandem.sweeps.tracker import BEST_SETTINGS_FILE


def run_command(arguments: Sequence[str]) -> int:
    """Run or resume a sweep, print its summary, and return the exit status."""
    algorithm_class, parser = build_training_parser("sweep", arguments)
    parser.add_argument(
        "--search",
        nargs="+",
        action="extend",
        default=[],
        metavar="SETTING=VALUES",
        help="A range, as in learning_rate=1e-4..1e-2, or choices, as in batch_size=64,128.",
    )
    add_ray(parser)
    parser.add_argument(
        "--files",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="Additional files or directories to send to the cluster.",
    )
    add_flags(parser, "the sweep", SweepOptions)
    flags = parser.parse_flags(arguments[1:])
    keywords = SweepOptions.pop_fields(flags) | {name: flags.pop(name) for name in ("ray", "files")}
    search = _parse_search(flags.pop("search"))
    # This process may create a JAX environment, and must leave the GPU's memory to the workers.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    enable_compilation_cache()
    result = sweep(search=search, **keywords, **build_training_arguments(algorithm_class, flags))
    for error in dict.fromkeys(run.error for run in result.failed):
        names = ", ".join(run.name for run in result.failed if run.error == error)
        print(f"\n{names} failed. {error}", file=sys.stderr)
    print(_summarise_trials(result) if search else _summarise_seeds(result))
    print(f"For the curves: tandem report {shlex.quote(str(result.out))}")
    return int(not result.best if search else bool(result.failed))


def _parse_search(texts: Sequence[str]) -> dict[str, object]:
    search: dict[str, object] = {}
    for text in texts:
        name, _, values = text.partition("=")
        if not values or (name := name.lower().replace("-", "_")) in search:
            raise SettingError(
                f"search cannot have {text!r}. Pass each setting once, as SETTING=VALUES."
            )
        if ".." in values:
            search[name] = tuple(map(parse_literal, values.split("..")))
        else:
            search[name] = list(map(parse_literal, re.findall(r"\[.*?\]|[^,\s]+", values)))
    return search


def _summarise_seeds(result: Sweep) -> str:
    finished_runs = [run for run in result.runs if run.state == "done"]
    summary = f"{len(finished_runs)} of {len(result.runs)} runs finished."
    if scores := [run.score for run in finished_runs if run.score is not None]:
        value, low, high = bootstrap_interquartile_mean([scores])
        summary += f" Interquartile mean {value:,.2f}"
        summary += f", 95% interval {low:,.2f} to {high:,.2f}." if len(scores) > 1 else "."
    return summary


def _summarise_trials(result: Sweep) -> str:
    state_counts = Counter(trial.state for trial in result.trials)
    summary = f"Trials: {', '.join(f'{count} {state}' for state, count in state_counts.items())}."
    if not (best := result.best):
        return summary
    settings = " ".join(f"{name}={value}" for name, value in best.settings.items())
    return (
        f"{summary} The best is {best.name}, which scored {best.score:,.2f}: {settings}\n"
        f"Train with it: --config {shlex.quote(str(result.out / BEST_SETTINGS_FILE))}"
    )
