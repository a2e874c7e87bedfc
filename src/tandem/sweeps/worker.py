"""The worker process that trains one run of a sweep, or a batch of seeds."""

import pickle
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

from tandem.envs.factory import EnvDescriptor
from tandem.errors import Error
from tandem.loops.interfaces import Algorithm
from tandem.loops.seed_batcher import SeedBatcher
from tandem.networks import Networks
from tandem.parallel.process import Respond, exit_with_parent
from tandem.runs.results import Report
from tandem.runs.training import train
from tandem.storage import translate_write_errors
from tandem.sweeps.directory_sync import DirectoryDelta, DirectoryMonitor
from tandem.sweeps.manifest import RunOutcome

PROGRESS_INTERVAL_SECONDS = 1.0

type JobRequest = tuple[bytes, Path | dict[str, DirectoryDelta]]
"""A pickled `JobSpec`, with the sweep's directory or, for a remote worker, each run's files."""


@dataclass(frozen=True)
class JobSpec:
    """The arguments of `train` for the runs of one worker process."""

    algorithm: Algorithm
    env: EnvDescriptor
    eval_env: EnvDescriptor | None
    networks: Networks | None
    options: dict[str, Any]
    """The fields of `RunOptions`, except `seed`."""
    seeds: dict[str, int]
    """The seed of each run, by run name."""


class ProgressMessage(NamedTuple):
    """A worker's message about one run. The reply is whether the run must stop."""

    run_name: str
    steps: int
    score: float | None = None
    """The return of an evaluation at `steps`, if there was one."""
    delta: DirectoryDelta | None = None
    """A remote worker's changes to the run directory."""
    outcome: RunOutcome | None = None
    """Set in the run's last message."""


def serve_job(requests: Iterator[JobRequest | bool], respond: Respond) -> None:
    """Train the runs of the first of `requests`. The others are replies to progress messages."""
    exit_with_parent()
    stop_event, pipe_lock = threading.Event(), threading.Lock()
    signal.signal(signal.SIGINT, lambda *_: stop_event.set())
    pickled_job, location = cast(JobRequest, next(requests))
    job: JobSpec = pickle.loads(pickled_job)

    def send_progress(message: ProgressMessage) -> bool:
        with pipe_lock:
            respond(message)
            return bool(next(requests, True)) or stop_event.is_set()

    def execute_run(run_name: str) -> None:
        if isinstance(location, Path):
            return _train_run(job, run_name, location / run_name, None, send_progress)
        with translate_write_errors(Path.cwd()):
            temporary_directory = tempfile.TemporaryDirectory(prefix=".run-", dir=Path.cwd())
        with temporary_directory as directory:
            location.pop(run_name).apply_to(Path(directory))
            monitor = DirectoryMonitor(Path(directory))
            monitor.collect_delta()  # The scheduler already has these files.
            _train_run(job, run_name, Path(directory), monitor, send_progress)

    if len(job.seeds) == 1:
        return execute_run(*job.seeds)
    batcher = SeedBatcher(len(job.seeds))
    with ThreadPoolExecutor(len(job.seeds)) as executor:
        list(executor.map(lambda run_name: batcher.run_member(execute_run, run_name), job.seeds))


def _train_run(
    job: JobSpec,
    run_name: str,
    run_directory: Path,
    monitor: DirectoryMonitor | None,
    send_progress: Callable[[ProgressMessage], bool],
) -> None:
    seed, steps, next_message_time = job.seeds[run_name], 0, 0.0
    is_stopped = send_progress(ProgressMessage(run_name, 0))

    def forward_report(report: Report) -> bool:
        nonlocal steps, next_message_time, is_stopped
        steps = report.steps
        if report.eval_return is not None or time.monotonic() >= next_message_time:
            delta = monitor.collect_delta() if monitor and monitor.has_new_checkpoint() else None
            is_stopped = send_progress(ProgressMessage(run_name, steps, report.eval_return, delta))
            next_message_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS
        return is_stopped

    try:
        run = train(
            job.algorithm,
            job.env.register_env(),
            env_kwargs=job.env.kwargs,
            eval_env=job.eval_env and job.eval_env.register_env(),
            networks=job.networks,
            seed=seed,
            out=run_directory,
            callback=forward_report,
            **job.options,
        )
        is_done = not is_stopped or run.steps >= job.options["steps"]
        outcome = RunOutcome(run_name, seed, "done" if is_done else "running", run.steps, run.score)
    except KeyboardInterrupt:
        outcome = RunOutcome(run_name, seed, "running", steps)
    except (Exception, SystemExit) as error:
        error_text = str(error) if isinstance(error, Error) else traceback.format_exc().strip()
        outcome = RunOutcome(run_name, seed, "failed", steps, error=error_text)
    delta = monitor.collect_delta() if monitor else None
    send_progress(ProgressMessage(run_name, outcome.steps, None, delta, outcome))
