"""Runs SCIP in worker processes, for parallelism and to isolate its crashes."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

from msgspec import Meta

from tandem import storage
from tandem.branching.formats.translation import Sense
from tandem.branching.solver.instances import read_instance
from tandem.errors import InstanceError
from tandem.parallel.pool import POLL_INTERVAL_SECONDS, WorkerPool, connect_cluster
from tandem.parallel.process import (
    MAX_ATTEMPTS,
    Respond,
    WorkerDiedError,
    exit_with_parent,
    get_thread_variables,
)
from tandem.settings import Auto

WorkerCount = Annotated[int, Meta(ge=1, le=1024)] | Auto
GRACE_PERIOD_SECONDS = 3.0


@dataclass(frozen=True)
class SolverTask:
    """A call of `function(file)` in a worker."""

    function: Callable[[Path], object]
    file: Path

    @property
    def name(self) -> str:
        return str(self.file)

    def build_request(self, is_remote: bool) -> tuple[SolverTask, bytes | None]:
        """Return the task, with the file's contents if the worker `is_remote`."""
        return self, storage.read_bytes(self.file) if is_remote else None


class SolverPool(WorkerPool[SolverTask, Any]):
    """Runs each task on one core. A response is the return value of the task's function.

    Args:
        workers: The number of concurrent tasks, or "auto" for one per core.
        ray: The address of a Ray cluster, or None for local workers.
    """

    def __init__(self, workers: WorkerCount, ray: str | None = None):
        super().__init__(
            serve_solver_tasks,
            None if workers == "auto" else workers,
            cluster=connect_cluster(ray),
            variables=get_thread_variables(1),
            on_failure=_raise_task_error,
        )

    def poll_tasks[ResponseT](
        self,
        tasks: Iterator[SolverTask],
        handle_response: Callable[[SolverTask, ResponseT], None],
        get_remaining_seconds: Callable[[], float],
        is_caller_busy: Callable[[], bool] = lambda: False,
    ) -> Iterator[None]:
        """Run `tasks`, and yield at least every `POLL_INTERVAL_SECONDS`.

        Args:
            tasks: Consumed as workers become idle.
            handle_response: Called with each finished task and its response.
            get_remaining_seconds: Tasks are cancelled `GRACE_PERIOD_SECONDS` after this reaches 0.
            is_caller_busy: While this returns True, polling does not block.
        """
        self.submit_tasks(tasks)
        while self.running_count:
            is_overdue = get_remaining_seconds() < -GRACE_PERIOD_SECONDS
            timeout_seconds = 0 if is_caller_busy() else POLL_INTERVAL_SECONDS
            for task, response in self.receive_responses(timeout_seconds):
                handle_response(task, response)
            self.submit_tasks(tasks)
            yield
            if is_overdue:
                self.cancel_tasks()

    def validate_files(self, files: Iterable[Path], sense: Sense | None) -> None:
        """Read each of `files` with `sense`, and raise `InstanceError` for an invalid one."""
        for _ in self.run_tasks(SolverTask(partial(_check_file, sense=sense), f) for f in files):
            pass


def _check_file(file: Path, sense: Sense | None) -> None:
    read_instance(file, sense)


def _raise_task_error(task: SolverTask, error: Exception) -> NoReturn:
    if not isinstance(error, WorkerDiedError):
        raise error
    raise InstanceError(
        f"SCIP died on {task.file} {MAX_ATTEMPTS} times, with {error}. Check the file, and "
        "whether memory ran out."
    ) from None


def serve_solver_tasks(
    requests: Iterator[tuple[SolverTask, bytes | None]], respond: Respond
) -> None:
    """Run in each worker: execute every task in `requests`, and pass its result to `respond`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # SCIP installs its own handler during a solve.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # That handler prints to standard output.
    exit_with_parent()  # Otherwise a worker notices its closed pipe only after the solve.
    for task, contents in requests:
        if contents is None:
            respond(task.function(task.file))
            continue
        # A remote worker's working directory is temporary.
        (local_copy := Path(task.file.name)).write_bytes(contents)
        respond(task.function(local_copy))
        local_copy.unlink()
