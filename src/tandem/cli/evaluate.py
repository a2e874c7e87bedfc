"""`tandem eval`."""

from collections.abc import Sequence

import tandem
from tandem.cli.output import print_json
from tandem.cli.parser import Parser
from tandem.cli.playback_flags import add_playback_flags, pop_policy_and_env


def run_command(arguments: Sequence[str]) -> None:
    """Evaluate a saved policy, and print its returns."""
    parser = Parser(
        prog="tandem eval", description="Evaluate a saved policy on deterministic episodes."
    )
    add_playback_flags(parser)
    parser.add_argument("--json", action="store_true", help="Print mean, std and returns as JSON.")
    flags = parser.parse_flags(arguments)
    as_json = flags.pop("json")
    result = tandem.evaluate(*pop_policy_and_env(flags), **flags)
    if as_json:
        print_json({"mean": result.mean, "std": result.std, "returns": result.returns})
    else:
        count = len(result.returns)
        print(f"Mean return {result.mean:,.2f} (std {result.std:,.2f}) over {count} episodes.")
