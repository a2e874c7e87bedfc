"""`train`, which connects an algorithm, an environment and a run directory."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from threadpoolctl import threadpool_limits

from tandem import algorithms
from tandem.datasets.reading import resolve_dataset_path
from tandem.envs.batched.construction import get_env_spaces
from tandem.envs.factory import EnvFactory, EnvLike
from tandem.envs.shared_state import run_deferred_probes
from tandem.errors import EnvError, SettingError
from tandem.loops.interfaces import Algorithm, TrainingContext
from tandem.networks import Networks, validate_networks
from tandem.policy import Origin, Policy
from tandem.runs.evaluation import get_env_source
from tandem.runs.evaluation_setup import build_evaluator, build_scorer
from tandem.runs.loading import load_policy
from tandem.runs.loggers import import_tensorboard
from tandem.runs.loop import Callback, TrainingLoop
from tandem.runs.manager import RunManager
from tandem.runs.options import RunOptions
from tandem.runs.results import Run
from tandem.runs.task import describe_task, require_same_env
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.serialisation import serialise_spaces

SCORING_OPTIONS = "eval_episodes", "eval_max_steps"
"""They may change, but omitting them must not re-score the best policy by another method."""


def train(
    algorithm: Algorithm,
    env: EnvLike,
    steps: int = RunOptions.steps,
    *,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    demos: str | os.PathLike[str] | None = None,
    stop_at: float | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    eval_env: EnvLike | None = None,
    networks: Networks | None = None,
    callback: Callback | None = None,
    **other_options: Any,
) -> Run:
    """Train a policy, or resume the run in `out`.

    Args:
        algorithm: The settings, such as `SAC()` or `SAC.preset("paper")`. On resumption, those
            that were not given come from the stored run.
        env: A Gymnasium id, an instance, a vector environment, or a function that creates one.
        steps: The total of environment steps to reach, over all environments.
        seed: Seeds every random stream of training. The default is the stored run's, or 0.
        out: The run directory. Without one, nothing is saved.
        demos: A dataset's path or a local Minari id. QSM clones it, and SAC and TD3 replay it.
        stop_at: Stop at the first evaluation that reaches this return.
        env_kwargs: Keyword arguments for creating `env`.
        eval_env: The evaluation environment. The default is a copy of `env`, if it has copies.
        networks: Custom networks and optimisers.
        callback: Receives each `Report`, and stops the run by returning True.
        **other_options: The other fields of `RunOptions`, such as `eval_every` and `progress`.
    """
    if seed is not None:
        other_options["seed"] = seed
    demos = os.fspath(demos) if isinstance(demos, os.PathLike) else demos
    options = RunOptions(steps=steps, demos=demos, stop_at=stop_at, **other_options)
    validate_arguments(algorithm, options, out, callback)
    networks = validate_networks(networks)
    # More BLAS threads would spin on the learner's cores, and round unlike a run in a sweep.
    with threadpool_limits(1, "blas"), RunManager(out, algorithm.name) as manager:
        options = _restore_options(manager, options)
        env_factory = manager.enter_context(EnvFactory(env, env_kwargs, options.workers))
        algorithm, context = _prepare_training(
            manager, algorithm, env_factory, get_env_source(env), networks, options
        )
        trainer = manager.enter_context(closing(algorithm.trainer(context)))
        if not (options.steps or trainer.pretraining_progress[1]):
            raise SettingError("steps cannot be 0, unless qsm has demos to clone. Pass 1 or more.")
        manager.require_identity(trainer_identity := trainer.get_identity())
        eval_factory = None
        if eval_env is not None and options.eval_every:
            eval_factory = manager.enter_context(EnvFactory(eval_env))
        evaluator = build_evaluator(env_factory, eval_factory, context.spaces.actor_spaces, options)
        if not (manager.stored_identity or options.workers):
            run_deferred_probes(env_factory.primary_env)  # A rejected call must store no run.
        best = _load_best_policy(manager, type(algorithm), networks)
        manager.restore_trainer(trainer, algorithm)

        config = describe_task(algorithm, env_factory) | options.to_dict() | algorithm.to_dict()
        config |= {
            "horizon": None if options.horizon == options.steps else options.horizon,
            "own_networks": networks.get_custom_parts() or None,
            "evaluated_in": evaluator.name if evaluator and eval_factory else None,
            "demos_checksum": trainer_identity.get("demos"),
            "env_identity": json.dumps(env_factory.identity),
            "eval_env_identity": eval_factory and json.dumps(eval_factory.identity),
        }
        scorer = build_scorer(manager, evaluator, env_factory, eval_factory, options, best)
        return TrainingLoop(manager, trainer, options, scorer, callback).run_training(config)


def validate_arguments(
    algorithm: object, options: RunOptions, out: object, callback: object
) -> None:
    """Raise if these arguments of `train` are invalid or inconsistent."""
    if not isinstance(algorithm, Algorithm):
        raise SettingError(f"{algorithm!r} is not an algorithm. Pass one such as tandem.SAC().")
    if not (callback is None or callable(callback)):
        raise SettingError(f"callback cannot be {callback!r}. Pass a function of one report.")
    if options.tensorboard:
        if out is None:
            raise SettingError("tensorboard writes into the run directory. Name one with out.")
        import_tensorboard()


def build_validated_spaces(algorithm: Algorithm, env_factory: EnvFactory) -> Spaces:
    """Return the environment's spaces, or raise `EnvError` if `algorithm` cannot train on them."""
    observation_space, action_space = get_env_spaces(env_factory.primary_env)
    spaces = algorithm.build_spaces(observation_space, action_space)
    if not algorithm.supports_spaces(observation_space, action_space):
        supports_actions = isinstance(action_space, algorithm.action_spaces)
        unsupported = "Graph observations" if supports_actions else f"{action_space} actions"
        alternatives = algorithms.list_supporting_algorithms(observation_space, action_space)
        raise EnvError(
            f"{algorithm.name} cannot work with {unsupported}. "
            f"Use one of: {', '.join(alternatives)}."
        )
    serialise_spaces(spaces)  # Rejects spaces that a policy file could not hold.
    return spaces


def _restore_options(manager: RunManager, options: RunOptions) -> RunOptions:
    """Resolve the seed and the horizon, which the first call fixes, and the scoring options."""
    stored = manager.stored_identity
    # With steps=0 the run only clones, and may be fine-tuned later.
    horizon = options.horizon or stored.get("horizon") or options.steps or RunOptions.steps
    omitted_names = {"seed", *SCORING_OPTIONS} - options.given_names
    restored = {name: stored[name] for name in omitted_names if name in stored}
    options = options.replace_values(horizon=horizon, **restored)
    manager.record_identity({name: getattr(options, name) for name in SCORING_OPTIONS})
    return options


def _prepare_training(
    manager: RunManager,
    algorithm: Algorithm,
    env_factory: EnvFactory,
    env_source: str | None,
    networks: Networks,
    options: RunOptions,
) -> tuple[Algorithm, TrainingContext]:
    """Check the call against the stored run, and return the resolved settings and the context."""
    if manager.directory and manager.stored_identity:
        require_same_env(manager.directory.path, "run", manager.stored_identity, env_factory)
    task = describe_task(algorithm, env_factory)
    manager.record_identity(task | {"env_identity": env_factory.identity})
    algorithm = manager.restore_settings(algorithm)
    spaces = build_validated_spaces(algorithm, env_factory)
    manager.require_identity(
        {
            "seed": options.seed,
            "horizon": options.horizon,
            "spaces": serialise_spaces(spaces, with_offsets=False),
            "networks": networks.get_custom_parts(),
        }
    )
    if options.demos is None:
        manager.require_identity({"demos": None})
    if manager.directory and options.steps < (steps := manager.stored_metadata.get("steps", 0)):
        raise SettingError(
            f"steps is {options.steps:,}, and the run in {manager.directory.path} is at {steps:,} "
            "already. Increase steps, or choose another out."
        )
    demos_path = None
    if options.demos is not None:
        algorithm = algorithm.resolve_for_demonstrations()
        demos_path = resolve_dataset_path(options.demos)
    algorithm = algorithm.resolve_settings(env_factory, spaces)
    origin = Origin(
        algorithm.name,
        algorithm.to_dict(),
        env_factory.registered_id,
        env_factory.kwargs,
        networks.get_policy_parts(),
        env_source=env_source if env_factory.kwargs else None,
    )
    horizon = options.horizon or options.steps
    return algorithm, TrainingContext(
        env_factory, spaces, networks, origin, options.seed, horizon, options.device, demos_path
    )


def _load_best_policy(
    manager: RunManager, algorithm_class: type[Algorithm], networks: Networks
) -> Policy | None:
    directory = manager.directory
    if not (directory and manager.stored_metadata):
        return None
    if networks.get_policy_parts() and directory.latest_policy_file.exists():
        # Loading verifies the fingerprint, which rejects networks with other code.
        load_policy(directory.latest_policy_file, algorithm_class, networks)
    best_file = directory.best_policy_file
    return load_policy(best_file, algorithm_class, networks) if best_file.exists() else None
