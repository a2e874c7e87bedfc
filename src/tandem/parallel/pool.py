"""A pool of worker processes, local or on a Ray cluster, that retries tasks whose worker died."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn, Protocol

from tandem.parallel.file_transfer import FileBundle
from tandem.parallel.process import (
    MAX_ATTEMPTS,
    Server,
    Worker,
    WorkerDiedError,
    WorkerProcess,
    close_workers,
    count_cores,
    count_visible_cores,
    get_server_name,
    wait_for_responses,
)
from tandem.settings import validate_value

if TYPE_CHECKING:
    from tandem.parallel.ray_cluster import RayCluster

POLL_INTERVAL_SECONDS = 0.2

log = logging.getLogger("tandem")


class PoolTask(Protocol):
    """A unit of work for a `WorkerPool`."""

    @property
    def name(self) -> str:
        """Identifies the task in log messages."""

    def build_request(self, is_remote: bool) -> object:
        """Return the picklable request for one attempt. A remote worker shares no file system."""


@dataclass
class _Attempt[TaskT]:
    task: TaskT
    count: int = 1
    is_interrupted: bool = False


def connect_cluster(address: str | None, bundle: FileBundle | None = None) -> RayCluster | None:
    """Connect to the Ray cluster at `address`, or return None if `address` is None.

    Args:
        address: The value of the `ray` argument: `HOST:PORT`, `auto` or None.
        bundle: Files to unpack in the working directory of each remote worker.
    """
    if validate_value("ray", address, str | None) is None:
        return None
    from tandem.parallel.ray_cluster import RayCluster  # Requires the `ray` extra.

    return RayCluster(str(address), bundle)


def _raise_failure(task: object, error: Exception) -> NoReturn:
    raise error


class WorkerPool[TaskT: PoolTask, ResponseT](ExitStack):
    """Starts workers on demand, and terminates all of them when it is closed.

    Args:
        server: The module-level function that each worker runs.
        size: The maximum number of concurrent tasks. None uses every core.
        cluster: Runs the workers on this cluster, and is closed with the pool.
        variables: Additional environment variables of each worker.
        cpu_count: CPUs that each remote worker reserves.
        gpu_count: GPUs that each remote worker reserves.
        pin_cpus: Give local workers disjoint CPU sets, if there are at least `size` CPUs.
        streaming: If false, a task ends with its first response and its worker is reused. If true,
            it ends when the caller calls `finish_task`, which terminates its worker.
        on_failure: Called with a task and the exception that its worker raised, or with a
            `WorkerDiedError` after `MAX_ATTEMPTS` attempts. The default raises the exception.
    """

    def __init__(
        self,
        server: Server,
        size: int | None = None,
        *,
        cluster: RayCluster | None = None,
        variables: Mapping[str, str] | None = None,
        cpu_count: int = 1,
        gpu_count: int = 0,
        pin_cpus: bool = False,
        streaming: bool = False,
        on_failure: Callable[[TaskT, Exception], None] = _raise_failure,
    ):
        super().__init__()
        self._cluster = cluster and self.enter_context(cluster)
        self.size = size or (cluster.count_cores() if cluster else count_cores())
        self._server_name, self._variables = get_server_name(server), dict(variables or {})
        self._cpu_count, self._gpu_count = cpu_count, gpu_count
        self._pin_cpus = (
            pin_cpus and hasattr(os, "sched_setaffinity") and self.size <= count_visible_cores()
        )
        self._streaming, self._on_failure = streaming, on_failure
        self._idle_workers: list[Worker] = []
        self._attempts: dict[Worker, _Attempt[TaskT]] = {}
        self._cpu_set_indices: dict[Worker, int] = {}
        self.callback(lambda: self._terminate_workers([*self._idle_workers, *self._attempts]))

    @property
    def running_count(self) -> int:
        """The number of tasks that have been submitted and have not ended."""
        return len(self._attempts)

    def submit_tasks(self, tasks: Iterator[TaskT]) -> None:
        """Start the next items of `tasks` until the pool is full or `tasks` is exhausted."""
        self._start_attempts(map(_Attempt, tasks))

    def receive_responses(self, timeout_seconds: float | None) -> Iterator[tuple[TaskT, ResponseT]]:
        """Yield each available response with its task, and restart tasks whose worker died.

        Args:
            timeout_seconds: The maximum wait for the first response. None waits indefinitely.
        """
        for worker in wait_for_responses(self._attempts, timeout_seconds):
            if (attempt := self._attempts.get(worker)) is None:
                continue  # The caller cancelled it after an earlier response.
            try:
                response = worker.receive()
            except Exception as error:
                self._terminate_workers([worker])
                self._handle_failure(attempt, error)
                continue
            if not self._streaming:
                del self._attempts[worker]
                self._idle_workers.append(worker)
            yield attempt.task, response

    def run_tasks(self, tasks: Iterable[TaskT]) -> Iterator[tuple[TaskT, ResponseT]]:
        """Run all of `tasks`, and yield each with its response in order of completion."""
        self.submit_tasks(pending_tasks := iter(tasks))
        while self._attempts:
            yield from self.receive_responses(None)
            self.submit_tasks(pending_tasks)

    def send_reply(self, task: TaskT, reply: object) -> None:
        """Send `reply` to the worker of the streaming `task`, as its next request."""
        [worker] = (worker for worker, attempt in self._attempts.items() if attempt.task is task)
        worker.send(reply)

    def finish_task(self, task: TaskT) -> None:
        """End the streaming `task`, and terminate its worker."""
        self.cancel_tasks(lambda running_task: running_task is task)

    def interrupt_tasks(self) -> None:
        """Send SIGINT to each busy worker. Its task can still respond, and is not retried."""
        for worker, attempt in self._attempts.items():
            attempt.is_interrupted = True
            worker.interrupt()

    def cancel_tasks(self, predicate: Callable[[TaskT], bool] = lambda _: True) -> None:
        """Discard the running tasks that satisfy `predicate`, and terminate their workers."""
        self._terminate_workers(
            [worker for worker, attempt in self._attempts.items() if predicate(attempt.task)]
        )

    def _start_attempts(self, attempts: Iterator[_Attempt[TaskT]]) -> None:
        assigned_workers = []
        while self.running_count < self.size and (attempt := next(attempts, None)):
            worker = self._idle_workers.pop() if self._idle_workers else self._start_worker()
            self._attempts[worker] = attempt
            assigned_workers.append(worker)
        # A large request blocks until its worker has started, so start all workers first.
        for worker in assigned_workers:
            worker.send(self._attempts[worker].task.build_request(self._cluster is not None))
        if not all(worker.is_scheduled for worker in self._attempts):
            # Idle workers may hold the cluster's CPUs that the pending workers require.
            self._terminate_workers(self._idle_workers)
            self._idle_workers.clear()

    def _start_worker(self) -> Worker:
        if self._cluster:
            return self._cluster.start_worker(
                self._server_name, self._variables, self._cpu_count, self._gpu_count
            )
        worker = WorkerProcess(self._server_name, self._variables)
        if self._pin_cpus:
            index = min(set(range(self.size)) - set(self._cpu_set_indices.values()))
            self._cpu_set_indices[worker] = index
            worker.set_cpu_affinity(sorted(os.sched_getaffinity(0))[index :: self.size])
        return worker

    def _handle_failure(self, attempt: _Attempt[TaskT], error: Exception) -> None:
        if not isinstance(error, WorkerDiedError):
            self._on_failure(attempt.task, error)
        elif attempt.is_interrupted:
            return
        elif attempt.count == MAX_ATTEMPTS:
            self._on_failure(attempt.task, error)
        else:
            log.warning(
                "The worker of %s died with %s. Retrying: attempt %d of %d.",
                attempt.task.name,
                error,
                attempt.count + 1,
                MAX_ATTEMPTS,
            )
            self._start_attempts(iter([_Attempt(attempt.task, attempt.count + 1)]))

    def _terminate_workers(self, workers: list[Worker]) -> None:
        for worker in workers:
            self._attempts.pop(worker, None)
            self._cpu_set_indices.pop(worker, None)
        close_workers(workers, 0)
