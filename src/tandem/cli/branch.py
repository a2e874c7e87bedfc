"""`tandem branch`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tandem import branching
from tandem.branching.comparison import Comparison
from tandem.branching.families import FAMILIES
from tandem.branching.rule import RULE_NAMES, RuleName, format_solver_parameters
from tandem.branching.training.settings import (
    WORKERS_HELP,
    BranchingRunOptions,
    BranchingSettings,
)
from tandem.cli.compilation_cache import enable_compilation_cache
from tandem.cli.directories import make_run_directory_name
from tandem.cli.flags import NUMBER, add_flags, add_ray
from tandem.cli.output import print_json
from tandem.cli.parser import Parser, build_menu_parser
from tandem.runs.config import read_config
from tandem.settings import reject_unknown_names
from tandem.storage import LATEST_POLICY_FILE

INSTANCES_HELP = "A directory of MPS or LP files, optionally gzipped."
POLICY_HELP = "A run directory, or its policy file."
SENSE_HELP = "Objective sense, which overrides the file's."
JSON_HELP = "Print the result as JSON."
RESULT_KEYS = "status", "objective", "nodes", "seconds", "learned_decisions", "sense"


def run_command(arguments: Sequence[str]) -> None:
    """Run the action that the first of `arguments` names."""
    description = "Learn a branching rule for SCIP from your own mixed-integer programs."
    summaries = {name: action.__doc__ for name, action in ACTIONS.items()}
    parser = build_menu_parser("tandem branch", "action", description, summaries)
    parser.add_argument("action", metavar="ACTION", help=argparse.SUPPRESS)
    name = parser.parse_args(arguments[:1] or ["--help"]).action
    reject_unknown_names([name], ACTIONS, "action")
    ACTIONS[name](Parser(prog=f"tandem branch {name}", description=summaries[name]), arguments[1:])


def run_generate(parser: Parser, arguments: Sequence[str]) -> None:
    """Write standard benchmark instances."""
    add = parser.add_argument
    add("family", metavar="FAMILY", help=f"{', '.join(FAMILIES)}. Pass one to list its sizes.")
    add("directory", metavar="DIR", help="The output directory.")
    add("--count", help="Number of instances. (default: 100)", **NUMBER)
    add("--seed", help="Random seed. (default: 0)", **NUMBER)
    if families := [FAMILIES[word.lower()] for word in arguments if word.lower() in FAMILIES]:
        add_flags(parser, families[0].__doc__ or "", families[0])
    elif arguments and not arguments[0].startswith("-"):
        reject_unknown_names(arguments[:1], FAMILIES, "family")
    files = branching.generate(**parser.parse_flags(arguments))
    print(f"Wrote {len(files):,} instances to {files[0].parent}.")


def run_train(parser: Parser, arguments: Sequence[str]) -> None:
    """Train a rule on a directory of instances, or resume a run."""
    add = parser.add_argument
    add("instances", metavar="DIR", help=INSTANCES_HELP)
    add("--out", type=Path, metavar="RUN", help="The run directory: new, or one to resume.")
    add("--config", type=Path, metavar="FILE", help="A TOML file of settings. Flags override it.")
    add_ray(parser)
    add_flags(parser, "the run", BranchingRunOptions)
    add_flags(parser, "learning", BranchingSettings)
    flags = parser.parse_flags(arguments)
    instances, out, config_file, ray = map(flags.pop, ("instances", "out", "config", "ray"))
    values = (read_config(config_file, "branch") if config_file else {}) | flags
    reject_unknown_names(
        values, BranchingRunOptions.get_field_types() | BranchingSettings.get_field_types()
    )
    out = out or make_run_directory_name("branch", Path(instances).name)

    enable_compilation_cache()
    print(f"Solver settings: {format_solver_parameters('learned')}", file=sys.stderr)
    training = branching.train(instances, out=out, ray=ray, **values)
    chosen, comparison = training.policy.chosen, training.comparison
    print(f"Trained on {training.samples:,} decisions of {training.solves:,} solves", end=" ")
    print(f"in {training.seconds:.0f} s.")
    if comparison and comparison.rules:
        print(f"\nOn {len(comparison.results)} held-out instances:\n{_format_table(comparison)}\n")
    if not training.samples:
        print("No solve reached a branching decision, so the network is untrained.", end=" ")
    print(_describe_selection(chosen, comparison))
    print(f"Solver settings: {format_solver_parameters(chosen)}")
    print(f"Policy: {out / LATEST_POLICY_FILE}")


def run_solve(parser: Parser, arguments: Sequence[str]) -> None:
    """Solve one file with the rule that training selected."""
    add = parser.add_argument
    add("file", metavar="FILE", help="An MPS or LP file, optionally gzipped.")
    add("--policy", metavar="RUN", help=POLICY_HELP)
    add("--rule", metavar="|".join(RULE_NAMES), help="Override the rule that training selected.")
    add("--time-limit", help="Time limit in seconds.", **NUMBER)
    add("--sense", metavar="min|max", help=SENSE_HELP)
    add("--solution", metavar="FILE", help="Write the best solution here, in SCIP's format.")
    add("--json", action="store_true", help=JSON_HELP)
    flags = parser.parse_flags(arguments)
    as_json = flags.pop("json")
    result = branching.solve(**flags)
    if as_json:
        print_json({key: getattr(result, key) for key in RESULT_KEYS})
        return
    objective = "" if result.objective is None else f", objective {result.objective:.12g}"
    print(f"Status: {result.status}{objective}")
    print(f"Sense: {result.sense}")
    print(f"Took {result.seconds:.2f} s and {result.nodes:,} nodes.")
    decisions = f", {result.learned_decisions:,} decisions" if result.rule == "learned" else ""
    print(f"Rule: {result.rule}{decisions}")
    print(f"Solver settings: {format_solver_parameters(result.rule)}")


def run_compare(parser: Parser, arguments: Sequence[str]) -> None:
    """Compare the learned rule with SCIP's rules on the same instances."""
    add = parser.add_argument
    add("instances", metavar="DIR", help=INSTANCES_HELP)
    add("--policy", metavar="RUN", required=True, help=POLICY_HELP)
    add("--time-limit", help="Time limit of each solve in seconds. (default: 3600)", **NUMBER)
    add("--sense", metavar="min|max", help=SENSE_HELP)
    add("--workers", help=WORKERS_HELP, **NUMBER)
    add_ray(parser)
    add("--out", metavar="FILE.json", help="Write the result here, for tandem report.")
    add("--progress", action=argparse.BooleanOptionalAction, default=True, help="List each solve.")
    add("--json", action="store_true", help=JSON_HELP)
    flags = parser.parse_flags(arguments)
    as_json = flags.pop("json")
    comparison = branching.compare(**flags)
    if as_json:
        rules = {
            name: {"seconds": row.seconds, "nodes": row.nodes, "solved": row.solved}
            for name, row in comparison.rules.items()
        }
        print_json({"chosen": comparison.chosen, "rules": rules})
    else:
        print(f"{_format_table(comparison)}\n\nSeconds and nodes are shifted geometric means.")
        print(f"Solver settings, except for stock: {format_solver_parameters('learned')}")
        print(f"This policy solves with: {comparison.chosen}")


def _format_table(comparison: Comparison) -> str:
    lines = [f"{'rule':<10}{'solved':>9}{'seconds':>10}{'nodes':>10}{'wins':>6}"]
    for name, row in comparison.rules.items():
        solved = f"{row.solved}/{len(comparison.results)}"
        lines.append(f"{name:<10}{solved:>9}{row.seconds:>10.2f}{row.nodes:>10,.0f}{row.wins:>6}")
    return "\n".join(lines)


def _describe_selection(chosen: RuleName, comparison: Comparison | None) -> str:
    if comparison is None:
        return "tandem branch solve will use the learned rule."
    if not comparison.rules:
        return (
            "The budget ended before the rules were compared on a held-out instance, so tandem "
            f"branch solve will use {chosen}. Resume this run with more --minutes."
        )
    if chosen != "learned":
        return f"Learning did not help: tandem branch solve will use {chosen}."
    return "Learning helped: tandem branch solve will use the learned rule."


ACTIONS = {"generate": run_generate, "train": run_train, "solve": run_solve, "compare": run_compare}
