"""`tandem watch`."""

from collections.abc import Sequence

import tandem
from tandem.cli.parser import Parser
from tandem.cli.playback_flags import add_playback_flags, pop_policy_and_env


def run_command(arguments: Sequence[str]) -> None:
    """Run the command with its command-line `arguments`."""
    parser = Parser(prog="tandem watch", description="Render a policy to a window or a video.")
    add_playback_flags(parser, episodes=1)
    parser.add_argument("--video", metavar="FILE", help="Write an MP4 or GIF. It needs no screen.")
    parser.add_argument("--sample", action="store_true", help="Explore as in training.")
    flags = parser.parse_flags(arguments)
    result = tandem.watch(*pop_policy_and_env(flags), **flags)
    for index, (score, length) in enumerate(zip(result.returns, result.lengths, strict=True)):
        print(f"Episode {index + 1}: return {score:,.2f} in {length:,} steps.")
    if flags["video"]:
        print(f"Wrote {flags['video']}.")
