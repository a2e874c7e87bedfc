"""`tandem check`."""

from collections.abc import Sequence

from tandem.cli.flags import add_env_kwargs, parse_scalar
from tandem.cli.parser import Parser
from tandem.diagnostics import check
from tandem.envs.arguments import parse_env_kwargs
from tandem.errors import EnvError


def run_command(arguments: Sequence[str]) -> None:
    """Check the environment that the command-line `arguments` name, and print the result."""
    parser = Parser(
        prog="tandem check",
        description="Report an environment's interface errors, its speed, and the algorithms that "
        "support it. This sends it random actions.",
    )
    parser.add_argument(
        "env", metavar="ENV", help="A Gymnasium id, module:Id or path/to/file.py:name."
    )
    add_env_kwargs(parser)
    parser.add_argument(
        "--seconds",
        type=parse_scalar,
        default=2,
        help="The maximum duration of the random rollout. (default: 2)",
    )
    flags = parser.parse_flags(arguments)

    result = check(flags["env"], parse_env_kwargs(flags.get("env_kwargs", ())), flags["seconds"])
    speed, episode_length = result.steps_per_second, result.episode_length
    rows = [
        ("Environment", result.name),
        ("Observations", result.observation_space),
        ("Actions", result.action_space),
        ("Speed", speed and f"{speed:,.0f} steps a second"),
        ("Episodes", episode_length and f"{episode_length:,.0f} steps with random actions"),
        ("Algorithms", ", ".join(result.algorithms) or "none"),
        *(("Note", note) for note in result.notes),
        *(("Problem", problem) for problem in result.problems),
    ]
    for label, value in rows:
        if value is not None:
            print(f"{label + ':':<14}{value}")
    if result.problems:
        raise EnvError(f"{result.name} did not pass: {result.problems[0]}")
    print("No problems found.")
