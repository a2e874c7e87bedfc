"""`tandem record`."""

from collections.abc import Sequence

import tandem
from tandem.cli.parser import Parser
from tandem.cli.playback_flags import add_playback_flags, pop_policy_and_env


def run_command(arguments: Sequence[str]) -> None:
    """Run the command with its command-line `arguments`."""
    parser = Parser(
        prog="tandem record", description="Save a policy's episodes as a Minari dataset."
    )
    add_playback_flags(parser)
    parser.add_argument("out", metavar="OUT", help="A new directory for the dataset.")
    parser.add_argument("--sample", action="store_true", help="Explore as in training.")
    flags = parser.parse_flags(arguments)
    result = tandem.record(*pop_policy_and_env(flags), **flags)
    print(
        f"Recorded {len(result.returns)} episodes ({sum(result.lengths):,} steps) "
        f"with a mean return of {result.mean:,.2f} in {flags['out']}."
    )
