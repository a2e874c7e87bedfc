"""Runs the jobs of a sweep in a worker pool, and relays their progress to the sweep's strategy."""

import logging
import os
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import jax

from tandem.errors import SettingError, StorageError
from tandem.loops.learner import find_device
from tandem.parallel.pickling import pickle_by_value
from tandem.parallel.pool import POLL_INTERVAL_SECONDS, WorkerPool
from tandem.parallel.process import (
    MAX_ATTEMPTS,
    WorkerDiedError,
    count_cores,
    count_visible_cores,
    get_thread_variables,
)
from tandem.runs.options import RunOptions
from tandem.runs.signals import SignalGuard
from tandem.storage import translate_write_errors
from tandem.sweeps.directory_sync import DirectoryMonitor
from tandem.sweeps.manifest import RunOutcome
from tandem.sweeps.worker import JobRequest, JobSpec, ProgressMessage, serve_job

if TYPE_CHECKING:
    from tandem.parallel.ray_cluster import RayCluster

log = logging.getLogger("tandem")


class SweepStrategy(Protocol):
    """Decides which jobs a sweep runs, and which it stops early."""

    def get_next_job(self) -> JobSpec | None:
        """Return a job to start, or None if there is none at present."""

    def should_stop(self, message: ProgressMessage) -> bool:
        """Record `message`, and return whether its run must stop."""

    def record_outcome(self, outcome: RunOutcome) -> None:
        """Record that a run has ended."""


@dataclass
class _JobTask:
    job: JobSpec
    """Its `seeds` are those whose runs have not ended."""
    output_directory: Path
    has_responded: bool = False

    @property
    def name(self) -> str:
        return ", ".join(self.job.seeds)

    def build_request(self, is_remote: bool) -> JobRequest:
        self.has_responded = False
        pickled_job = pickle_by_value(self.job, "The environment or a network")
        if not is_remote:
            return pickled_job, self.output_directory.absolute()
        return pickled_job, {
            run_name: DirectoryMonitor(self.output_directory / run_name).collect_delta()
            for run_name in self.job.seeds
        }


class SweepScheduler(ExitStack):
    """Runs each job in a new worker process.

    Args:
        output_directory: The sweep's directory.
        options: The options of each run, which determine its CPUs and GPUs.
        cluster: The cluster to train on, if any. It is closed with the scheduler.
        requested_size: The number of concurrent jobs, or None for as many as the cores allow.
        job_count: An upper bound on the number of jobs that can run concurrently.
    """

    def __init__(
        self,
        output_directory: Path,
        options: RunOptions,
        cluster: RayCluster | None,
        requested_size: int | None,
        job_count: int,
    ):
        super().__init__()
        self._output_directory = output_directory
        cpu_count, gpu_count = max(options.workers, 1), int(options.device == "gpu")
        if cluster:
            capacity = cluster.count_cores() // cpu_count
        elif gpu_count:
            find_device(options.device)
            capacity = 1
        else:
            capacity = count_cores() // cpu_count
        size = min(job_count, requested_size or max(1, capacity))
        if cluster:
            variables = get_thread_variables(cpu_count) | {"PJRT_NPROC": str(cpu_count)}
        else:
            variables = self._build_local_variables(size)
        self._pool = self.enter_context(
            WorkerPool[_JobTask, ProgressMessage](
                serve_job,
                size,
                cluster=cluster,
                variables=variables | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
                cpu_count=cpu_count,
                gpu_count=gpu_count,
                pin_cpus=True,
                streaming=True,
                on_failure=self._record_failure,
            )
        )

    def run_jobs(self, strategy: SweepStrategy) -> None:
        """Run jobs until `strategy` has no more. On SIGINT or SIGTERM, save them and raise."""
        self._strategy, is_stopping = strategy, False
        with SignalGuard() as signal_guard:
            while True:
                if signal_guard.is_pending and not is_stopping:
                    is_stopping = True
                    # A worker that has not responded has no progress to save.
                    self._pool.cancel_tasks(lambda task: not task.has_responded)
                    self._pool.interrupt_tasks()
                if not is_stopping:
                    self._pool.submit_tasks(self._iterate_tasks())
                if not self._pool.running_count:
                    break
                for task, message in self._pool.receive_responses(POLL_INTERVAL_SECONDS):
                    self._handle_message(task, message, is_stopping)
            if signal_guard.is_pending:
                log.warning(
                    "Interrupted, and saved in %s. Repeat the call to resume the sweep.",
                    self._output_directory,
                )
            signal_guard.raise_pending()

    def _build_local_variables(self, pool_size: int) -> dict[str, str]:
        # The runs share this process's compilation cache, or else a temporary one.
        cache_directory = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
        if not cache_directory:
            with translate_write_errors(Path(tempfile.tempdir or "the temporary directory")):
                cache_directory = self.enter_context(tempfile.TemporaryDirectory())
        return get_thread_variables(max(1, count_cores() // pool_size)) | {
            # XLA partitions reductions by its thread count, which must equal that of a single run.
            "PJRT_NPROC": os.environ.get("PJRT_NPROC") or str(count_visible_cores()),
            "JAX_COMPILATION_CACHE_DIR": cache_directory,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }

    def _iterate_tasks(self) -> Iterator[_JobTask]:
        while job := self._strategy.get_next_job():
            yield _JobTask(job, self._output_directory)

    def _handle_message(self, task: _JobTask, message: ProgressMessage, is_stopping: bool) -> None:
        task.has_responded = True
        if message.delta:
            message.delta.apply_to(self._output_directory / message.run_name)
        self._pool.send_reply(task, self._strategy.should_stop(message) or is_stopping)
        if message.outcome:
            remaining_seeds = dict(task.job.seeds)
            del remaining_seeds[message.run_name]
            task.job = replace(task.job, seeds=remaining_seeds)
            self._strategy.record_outcome(message.outcome)
            if not remaining_seeds:
                self._pool.finish_task(task)

    def _record_failure(self, task: _JobTask, error: Exception) -> None:
        if isinstance(error, SettingError | StorageError):
            raise error  # A node is misconfigured or cannot write, which affects every job.
        if isinstance(error, WorkerDiedError):
            error_text = (
                f"Its worker died in all {MAX_ATTEMPTS} attempts, last with {error}. "
                "Check whether memory ran out."
            )
        else:
            error_text = "".join(traceback.format_exception_only(error)).strip()
        for run_name, seed in task.job.seeds.items():
            self._strategy.record_outcome(RunOutcome(run_name, seed, "failed", error=error_text))
