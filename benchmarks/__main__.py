"""Measure tandem and its peers, and print Markdown tables. Requires Linux."""

import argparse
import math
import sys
from pathlib import Path

from benchmarks.experiments import (
    branching,
    efficient_zero,
    parallelism,
    policy_gradient,
    qsm,
    sac,
    scaling,
    search,
    suite,
    survey,
    td3,
    versions,
)
from benchmarks.harness import (
    RESULTS_ROOT,
    BenchmarkError,
    Harness,
    MissingResultError,
    get_processor_name,
)
from benchmarks.tables import format_table
from benchmarks.tasks.suite import TASK_SETS, TASKS, expand_task_names

MODULES = suite, survey, scaling, sac, td3, policy_gradient, qsm, efficient_zero, branching
TABLES = {
    function.__name__.removeprefix("tabulate_").replace("_", "-"): function
    for module in (*MODULES, parallelism)
    for function in module.TABLES
}


def _build_harness(args: argparse.Namespace) -> Harness:
    if args.results and args.mode == "read" and not args.results.is_dir():
        raise BenchmarkError(f"--results={args.results} is not a directory.")
    return Harness(args.results or RESULTS_ROOT / get_processor_name(), args.mode)


def _print_tables(args: argparse.Namespace) -> int:
    harness = _build_harness(args)
    for name in args.names or TABLES:
        try:
            table = format_table(TABLES[name](harness))
        except MissingResultError:
            if args.names:
                raise
        else:
            print(f"## {name}\n\n{TABLES[name].__doc__}\n\n{table}\n", flush=True)
    return 0


def _print_suite(args: argparse.Namespace) -> int:
    task_names = expand_task_names(args.tasks)
    print(format_table(suite.tabulate_suite(_build_harness(args), task_names, args.libraries)))
    return 0


def _print_search(args: argparse.Namespace) -> int:
    study, harness = search.Study.load(args.study), _build_harness(args)
    harness = harness.with_options(
        results_directory=harness.results_directory / "search" / args.study.stem
    )
    curves, failure_count = search.run_study(harness, study, args.time_limit)
    for tabulate in search.tabulate_trials, search.tabulate_scores:
        print(f"{tabulate.__doc__}\n\n{format_table(tabulate(study, curves))}\n")
    return int(failure_count > 0)


def _print_version_comparison(args: argparse.Namespace) -> int:
    if args.repeats < 1:
        raise BenchmarkError(f"--repeats={args.repeats} must be at least 1.")
    # Not `resolve`: a virtual environment's interpreter is a symbolic link.
    table, mismatches = versions.compare_versions(
        Harness(RESULTS_ROOT), args.interpreter.absolute(), args.cases, args.repeats
    )
    print(format_table(table), *mismatches, sep="\n")
    return int(bool(mismatches))


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of `python -m benchmarks`."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(required=True)
    storage = argparse.ArgumentParser(add_help=False)
    storage.add_argument(
        "--mode",
        choices=["resume", "refresh", "read"],
        default="resume",
        help="resume (default) measures missing results; refresh measures everything except the "
        "peers' stored learning curves and SCIP's stored solves; read measures nothing",
    )
    storage.add_argument(
        "--results",
        type=Path,
        metavar="DIRECTORY",
        help="where results are stored (default: benchmarks/results/PROCESSOR)",
    )

    command = commands.add_parser("tables", parents=[storage], help="the documented tables")
    command.add_argument(
        "names", nargs="*", choices=TABLES, metavar="NAME", help="%(choices)s (default: all)"
    )
    command.set_defaults(handler=_print_tables)

    command = commands.add_parser("suite", parents=[storage], help="CPU time to each task's target")
    command.add_argument(
        "tasks", nargs="+", choices=[*TASK_SETS, *TASKS], metavar="TASK", help="%(choices)s"
    )
    libraries = list(suite.SEED_COUNTS)
    command.add_argument("--libraries", nargs="+", choices=libraries, default=libraries)
    command.set_defaults(handler=_print_suite)

    command = commands.add_parser("search", parents=[storage], help="a hyperparameter search")
    command.add_argument("study", type=Path, help="TOML file of candidates, tasks and seeds")
    command.add_argument(
        "--time-limit",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="wall time after which no further run starts",
    )
    command.set_defaults(handler=_print_search)

    command = commands.add_parser(
        "compare-versions", help="array values and timings of two versions of tandem"
    )
    command.add_argument("interpreter", type=Path, help="Python that has the baseline version")
    cases = list(versions.CASES)
    command.add_argument("--cases", nargs="+", choices=cases, default=cases)
    command.add_argument("--repeats", type=int, default=4, help="runs of each timed case")
    command.set_defaults(handler=_print_version_comparison)
    return parser


def main(arguments: list[str] | None = None) -> int:
    """Run the command in `arguments` (default: the process's), and return its exit status."""
    args = build_parser().parse_args(arguments)
    try:
        return args.handler(args)
    except BenchmarkError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
