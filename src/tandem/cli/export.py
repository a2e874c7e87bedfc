"""`tandem export`."""

import argparse
from collections.abc import Sequence

import tandem
from tandem.cli.parser import Parser
from tandem.cli.playback_flags import add_policy_flags, pop_policy


def run_command(arguments: Sequence[str]) -> None:
    """Run the command with its command-line `arguments`."""
    parser = Parser(
        prog="tandem export",
        description="Write a policy as ONNX, from raw observations to the environment's actions.",
    )
    add_policy_flags(parser)
    parser.add_argument("out", metavar="FILE.onnx", help="The file to write.")
    parser.add_argument(
        "--mask",
        action=argparse.BooleanOptionalAction,
        help="Add an action mask input. (default: if training had masks)",
    )
    flags = parser.parse_flags(arguments)
    policy = pop_policy(flags)
    result = tandem.export(policy, **flags)
    for title, specs in ("Input", result.inputs), ("Output", result.outputs):
        for name, shape, dtype in specs:
            print(f"{title:<7}{name}: {dtype} ({', '.join(map(str, shape))})")
    if policy.without_search() is not policy:
        print("It holds the policy head, with no search. Score that with tandem eval --no-search.")
    print(f"Wrote {result.path}. In onnxruntime it matches the policy to {result.error:.1g}.")
