"""The flags of the commands that run a saved policy."""

import argparse

from tandem.cli.flags import NUMBER, add_env_kwargs, add_networks, find_networks
from tandem.cli.parser import Flags
from tandem.envs.arguments import parse_env_kwargs
from tandem.envs.suites import is_registered
from tandem.errors import SettingError
from tandem.loading import load
from tandem.policy import Policy


def add_policy_flags(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `pop_policy` reads."""
    parser.add_argument("path", metavar="DIR", help="A run directory, or a policy file.")
    add_networks(parser)


def add_playback_flags(parser: argparse.ArgumentParser, episodes: int = 10) -> None:
    """Add the arguments that `pop_policy_and_env` reads. `episodes` is the default in the help."""
    add_policy_flags(parser)
    add_argument = parser.add_argument
    add_argument("--env", help="The environment. Required if training used your own code.")
    add_env_kwargs(parser, "They override those of training one by one; none discards those.")
    add_argument("--episodes", help=f"Episodes to run. (default: {episodes})", **NUMBER)
    add_argument("--seed", help="Seed of the first episode. (default: 1000)", **NUMBER)
    add_argument("--max-steps", help="Truncate episodes at this length.", **NUMBER)
    add_argument("--no-search", action="store_true", help="Use only EfficientZero's policy head.")


def pop_policy(flags: Flags) -> Policy:
    """Load the policy, and remove its arguments from `flags`."""
    policy = load(path := flags.pop("path"), networks=find_networks(flags.pop("networks")))
    if not isinstance(policy, Policy):
        raise SettingError(f"{path} holds a branching rule. Use it with tandem branch.")
    return policy


def pop_policy_and_env(flags: Flags) -> tuple[Policy, str]:
    """Return the policy and the environment, and leave `evaluate`'s other keywords in `flags`."""
    policy, env = pop_policy(flags), flags.pop("env")
    if flags.pop("no_search"):
        policy = policy.without_search()
    if "env_kwargs" in flags:
        flags["env_kwargs"] = parse_env_kwargs(flags["env_kwargs"])
    return policy, env or _require_registered_id(policy.origin.env)


def _require_registered_id(recorded_id: str | None) -> str:
    # Any other form of environment would import code that the file names.
    if recorded_id is None or not is_registered(recorded_id):
        raise SettingError(
            "This policy was trained on your own code. Name its environment with --env."
        )
    return recorded_id
