"""Builds a run's `Scorer`, and determines whether its stored scores are still comparable."""

from contextlib import suppress

import msgspec
from gymnasium.vector import SyncVectorEnv

from tandem.envs.batched.construction import build_evaluation_envs, wrap_batched_env
from tandem.envs.factory import EnvFactory
from tandem.envs.shared_state import reject_shared_state
from tandem.envs.wrappers import AnyEnv
from tandem.errors import Error, SettingError
from tandem.policy import Policy
from tandem.runs.config import read_toml
from tandem.runs.directory import RunDirectory
from tandem.runs.evaluation import Evaluator
from tandem.runs.loggers import read_metrics
from tandem.runs.manager import RunManager
from tandem.runs.options import RunOptions
from tandem.runs.scoring import Scorer, ScoreState
from tandem.settings import JsonObject
from tandem.spaces.env_spaces import Spaces

# Far from the default of `evaluate`, so that the best policy is not selected on its test episodes.
EVALUATION_SEED = 10_000


def build_evaluator(
    env_factory: EnvFactory, eval_factory: EnvFactory | None, spaces: Spaces, options: RunOptions
) -> Evaluator | None:
    """Return the evaluator of a run, or None if evaluation is off or has no environment.

    Args:
        env_factory: The training environment, a copy of which is the default.
        eval_factory: The caller's `eval_env`.
        spaces: The actor's spaces.
        options: The run's options.
    """
    if options.eval_every == 0 or not (eval_factory or env_factory.can_create_copies):
        return None
    name = f"{(eval_factory or env_factory).name} (evaluation)"
    if eval_factory is None:
        envs = build_evaluation_envs(name, env_factory, spaces, options.eval_episodes)
    elif _get_instance_ids(eval_factory.primary_env) & _get_instance_ids(env_factory.primary_env):
        raise SettingError(
            "eval_env is the training environment, whose episodes evaluation would interrupt. "
            "Pass another instance, or omit eval_env."
        )
    else:
        envs = wrap_batched_env(name, spaces, eval_factory.primary_env)
        reject_shared_state([env_factory.primary_env], eval_factory.primary_env)
    return Evaluator(envs, options.eval_episodes, EVALUATION_SEED, options.eval_max_steps)


def build_scorer(
    manager: RunManager,
    evaluator: Evaluator | None,
    env_factory: EnvFactory,
    eval_factory: EnvFactory | None,
    options: RunOptions,
    best: Policy | None,
) -> Scorer:
    """Return the scorer of the run in `manager`, whose stored best policy is `best`."""
    state = msgspec.convert(manager.stored_metadata.get("scores", {}), ScoreState)
    method: JsonObject | None = {"source": "training"} if options.eval_every else None
    if evaluator:
        method = {
            "source": "evaluation",
            # Compared exactly: an edit to the environment's code may change the scores.
            "env": (eval_factory or env_factory).identity,
            "episodes": options.eval_episodes,
            "max_steps": evaluator.max_steps,
        }
    scorer = Scorer(manager, evaluator, method, options.eval_episodes, state, best)
    directory = manager.directory
    is_unrecorded = state.method is None and manager.stored_metadata and not eval_factory
    if directory and is_unrecorded and _matches_stored_outputs(directory, bool(evaluator), options):
        if evaluator:
            scorer.is_presumed_current = True
        else:  # Training episodes could not score the best policy again.
            state.method = method
    return scorer


def _matches_stored_outputs(
    directory: RunDirectory, has_evaluator: bool, options: RunOptions
) -> bool:
    """Infer from its config and metrics whether a format 1 run was scored as `options` specify."""
    with suppress(Error):  # Neither file is required to resume.
        config, rows = read_toml(directory.config_file), read_metrics(directory.metrics_file)
        return (
            "evaluated_in" not in config
            and config.get("eval_every") != 0
            and config.get("eval_episodes") == options.eval_episodes
            and config.get("eval_max_steps") == options.eval_max_steps
            and any("eval_return" in row for row in rows) == has_evaluator
        )
    return False


def _get_instance_ids(env: AnyEnv) -> set[int]:
    unwrapped = env.unwrapped
    members = unwrapped.envs if type(unwrapped) is SyncVectorEnv else [env]
    return {id(member.unwrapped) for member in members}
