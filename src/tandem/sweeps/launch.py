"""`sweep`: validates its arguments against the stored sweep, and runs the remaining jobs."""

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tandem.datasets.reading import resolve_dataset_path
from tandem.envs.factory import EnvDescriptor, EnvFactory, EnvLike
from tandem.errors import SettingError, StorageError
from tandem.loops.interfaces import Algorithm
from tandem.networks import Networks, validate_networks
from tandem.parallel.file_transfer import FileBundle
from tandem.parallel.pickling import pickle_by_value
from tandem.parallel.pool import connect_cluster
from tandem.runs.config import write_config
from tandem.runs.directory import lock_directory
from tandem.runs.options import RunOptions
from tandem.runs.training import build_validated_spaces, validate_arguments
from tandem.settings import JsonObject
from tandem.storage import CONFIG_FILE, SWEEP_FILE, expand_path
from tandem.sweeps.identity import SweepIdentity
from tandem.sweeps.manifest import RunOutcome, SweepManifest, Trial
from tandem.sweeps.options import SweepOptions
from tandem.sweeps.scheduler import SweepScheduler
from tandem.sweeps.seeds import SeedStrategy
from tandem.sweeps.tracker import SweepTracker
from tandem.sweeps.worker import JobSpec

DEFAULT_SEED_COUNT = 5
DEFAULT_SEED_COUNT_PER_TRIAL = 1
LOCK_FILE = ".lock"

type PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Sweep:
    """The result of `sweep`."""

    out: Path
    runs: list[RunOutcome]
    trials: list[Trial]
    best: Trial | None
    """The completed trial with the highest score, if this is a search."""

    @property
    def failed(self) -> list[RunOutcome]:
        """The runs that raised an exception, or whose worker died in every attempt."""
        return [run for run in self.runs if run.state == "failed"]


def sweep(
    algorithm: Algorithm,
    env: EnvLike,
    steps: int | None = None,
    *,
    out: PathLike,
    search: Mapping[str, object] | None = None,
    ray: str | None = None,
    files: Iterable[PathLike] = (),
    env_kwargs: Mapping[str, object] | None = None,
    eval_env: EnvLike | None = None,
    networks: Networks | None = None,
    **more_options: Any,
) -> Sweep:
    """Train several runs in worker processes, or resume the sweep in `out`.

    Args:
        algorithm: The settings that all runs share. A stored sweep supplies those not given.
        env: A Gymnasium id, a class or a function. Each run creates its own environments.
        steps: Environment steps of each run. The default is that of `train`, or a stored search's.
        out: The sweep's directory.
        search: For each setting to search, a range `(low, high)` or a list of choices.
        ray: The address of a Ray cluster to train on.
        files: Files or directories that the cluster needs, besides your code and the demos.
        env_kwargs: Keyword arguments for creating `env`.
        eval_env: The evaluation environment, if not a copy of `env`.
        networks: Custom networks and optimisers.
        **more_options: The fields of `SweepOptions`, such as `seeds`, and of `RunOptions`.
    """
    directory = expand_path(out)
    extra_files = [files] if isinstance(files, str | os.PathLike) else list(files)
    if extra_files and not ray:
        raise SettingError("files does nothing without ray. Remove it.")
    with ExitStack() as stack:
        # A new sweep is locked later, so that invalid arguments create no files.
        is_locked = os.path.exists(directory / SWEEP_FILE)  # noqa: PTH110
        if is_locked:
            stack.enter_context(lock_directory(directory / LOCK_FILE, directory))
        manifest = _read_resumable_manifest(directory) if is_locked else SweepManifest({})
        stored = manifest.identity
        sweep_options, options = _build_options(more_options | {"steps": steps}, search, stored)
        validate_arguments(algorithm, options, out, None)

        identity = SweepIdentity(directory, stored)
        identity.require_values(algorithm=algorithm.name)
        with (
            EnvFactory(env, env_kwargs) as env_factory,
            nullcontext() if eval_env is None else EnvFactory(eval_env) as eval_factory,
        ):
            job = _build_base_job(
                identity, algorithm, env_factory, eval_factory, validate_networks(networks), options
            )
            if sweep_options.together > 1 and not options.workers:
                env_factory.reject_shared_simulator()

        seeds = range(options.seed, options.seed + int(sweep_options.seeds))
        if search:
            from tandem.sweeps.search import SearchStrategy  # Requires the `search` extra.
            from tandem.sweeps.search_space import SearchSpace

            space = SearchSpace(algorithm, search)
            identity.require_values(search=space.identity, steps=options.steps, seeds=list(seeds))
            run_count, job_count = len(seeds) * sweep_options.trials, sweep_options.trials
        else:
            identity.require_values(search=None)
            run_count, job_count = len(seeds), math.ceil(len(seeds) / sweep_options.together)

        paths = [expand_path(path) for path in [*extra_files, options.demos] if path]
        if cluster := connect_cluster(ray, None if ray is None else FileBundle.from_paths(paths)):
            stack.enter_context(cluster)
        pool_size = None if sweep_options.jobs == "auto" else int(sweep_options.jobs)
        scheduler = stack.enter_context(
            SweepScheduler(directory, options, cluster, pool_size, job_count)
        )

        if not is_locked:
            _require_unused(directory)
            stack.enter_context(lock_directory(directory / LOCK_FILE, directory))
            _require_unused(directory)  # Another process may have created a sweep meanwhile.
        manifest.identity = identity.values
        config = {key: identity.values[key] for key in ("algorithm", "env", "env_kwargs")}
        config |= options.to_dict() | job.algorithm.to_dict()
        tracker = SweepTracker(
            directory, manifest, job, config, run_count if options.progress else None
        )
        stack.enter_context(closing(tracker))
        strategy = (
            SearchStrategy(tracker, space, seeds, sweep_options.trials)
            if search
            else SeedStrategy(tracker, seeds, sweep_options.together)
        )
        write_config(directory / CONFIG_FILE, config | {"horizon": job.options["horizon"]})
        scheduler.run_jobs(strategy)
    outcomes = [run for run in manifest.runs.values() if run.seed in seeds]
    outcomes.sort(key=lambda run: run.seed)
    return Sweep(directory, outcomes, manifest.trials, manifest.get_best_trial())


def _read_resumable_manifest(directory: Path) -> SweepManifest:
    """Return an empty manifest if the stored sweep never trained, so that it can be corrected."""
    manifest = SweepManifest.read(directory)
    has_trained = any(run.steps for run in manifest.runs.values()) or any(
        directory.rglob("checkpoint")
    )
    return manifest if has_trained else SweepManifest({})


def _require_unused(directory: Path) -> None:
    for name in SWEEP_FILE, CONFIG_FILE:
        if os.path.exists(directory / name):  # noqa: PTH110
            raise StorageError(
                f"{directory} has a {name} that is not this sweep's. Choose another out."
            )


def _build_options(
    arguments: JsonObject, search: object, stored: JsonObject
) -> tuple[SweepOptions, RunOptions]:
    """Validate `arguments`. The `stored` identity supplies its options that are not given."""
    for name in "steps", "seed":
        if arguments.get(name) is None:
            arguments.pop(name, None)
    if arguments.get("demos") is not None:  # Only a relative path is valid on a cluster node.
        arguments["demos"] = os.path.relpath(resolve_dataset_path(arguments["demos"]))
    stored_options: JsonObject = {
        name: stored[name] for name in ("eval_episodes", "eval_max_steps") if name in stored
    }
    seed_count = DEFAULT_SEED_COUNT_PER_TRIAL if search else DEFAULT_SEED_COUNT
    if search and stored.get("search"):
        stored_options |= {"steps": stored["steps"], "seed": stored["seeds"][0]}
        seed_count = len(stored["seeds"])
    sweep_options = SweepOptions(**SweepOptions.pop_fields(arguments))
    options = RunOptions(**stored_options | arguments)
    if not search:
        sweep_options.reject_inactive_settings(["trials"], "without a search")
    else:
        sweep_options.reject_inactive_settings(["together"], "in a search")
        if options.stop_at is not None or options.eval_every == 0:
            raise SettingError(
                f"A search compares evaluations at equal steps, so it cannot have stop_at="
                f"{options.stop_at} with eval_every={options.eval_every}. "
                "Remove stop_at, and use a nonzero eval_every."
            )
    return sweep_options.resolve_auto_values(seeds=seed_count), options


def _build_base_job(
    identity: SweepIdentity,
    algorithm: Algorithm,
    env_factory: EnvFactory,
    eval_factory: EnvFactory | None,
    networks: Networks,
    options: RunOptions,
) -> JobSpec:
    """Return the arguments that all runs share, and add them to `identity`."""
    env_descriptor = _get_portable_descriptor(env_factory)
    eval_descriptor = None if eval_factory is None else _get_portable_descriptor(eval_factory)
    identity.require_env(env_factory)
    identity.require_eval_env(eval_factory)
    algorithm = identity.restore_settings(algorithm)
    spaces = build_validated_spaces(algorithm, env_factory)
    identity.require_demos(options.demos, env_factory, spaces)
    identity.require_values(
        networks=networks.get_custom_parts(),
        eval_episodes=options.eval_episodes,
        eval_max_steps=options.eval_max_steps,
    )
    run_options = options.to_dict() | {"horizon": identity.restore_horizon(options)}
    del run_options["seed"]
    job = JobSpec(
        algorithm, env_descriptor, eval_descriptor, networks, run_options | {"progress": False}, {}
    )
    pickle_by_value(job, "The environment or a network")
    return job


def _get_portable_descriptor(factory: EnvFactory) -> EnvDescriptor:
    if not factory.can_create_copies:
        raise SettingError(
            f"{factory.name} is an instance, but each run of a sweep creates its own environment. "
            "Pass an id, a class or a function."
        )
    descriptor = factory.get_descriptor()
    if isinstance(descriptor.env, str):
        file, _, name = descriptor.env.rpartition(":")
        if file.endswith(".py"):  # Only a relative path is valid on a cluster node.
            return descriptor._replace(env=f"{os.path.relpath(expand_path(file).resolve())}:{name}")
    return descriptor
