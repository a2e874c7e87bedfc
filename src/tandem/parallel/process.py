"""Worker processes that respond to requests.

A worker is a new interpreter that receives its work by value. Therefore a script needs no
`__main__` guard, classes defined in a notebook work, and no fork copies JAX's threads.

Pickles are read only from the pipes between a process and its own workers, never from a file.
"""

import os
import pickle
import selectors
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol, cast

from tandem.parallel.pickling import enable_multiprocessing_by_value, pickle_by_value

CLOSE_TIMEOUT_SECONDS = 5
PARENT_POLL_INTERVAL_SECONDS = 1
MAX_ATTEMPTS = 3
"""The maximum number of attempts at a task whose worker dies."""

type Respond = Callable[[object], None]
type Server = Callable[[Iterator[Any], Respond], None]
"""A module-level function that iterates over requests and sends responses."""


class WorkerDiedError(Exception):
    """A worker exited without responding. The message is its exit status or signal."""


class Worker(Protocol):
    """A worker process, on this machine or on a cluster node."""

    is_scheduled: bool
    """False while the worker waits for resources of the cluster."""

    def fileno(self) -> int:
        """Return a file descriptor that is readable when a response is available."""

    def send(self, request: object) -> None:
        """Send `request`. If the worker has died, `receive` reports it."""

    def receive(self) -> Any:
        """Return the next response, or raise the worker's exception or `WorkerDiedError`."""

    def interrupt(self) -> None:
        """Send SIGINT to the worker."""

    def close_pipes(self) -> None:
        """End the worker's stream of requests."""

    def terminate(self, timeout_seconds: float) -> None:
        """After `close_pipes`, wait up to `timeout_seconds` for the worker's exit, then kill it."""


def get_server_name(server: Server) -> str:
    """Return the `module:function` reference by which a worker imports `server`."""
    return f"{server.__module__}:{server.__name__}"


def count_visible_cores() -> int:
    """Return the number of CPUs in this process's affinity mask."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def count_cores() -> int:
    """Return the number of visible CPUs, limited by the cgroup's CPU quota."""
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(count_visible_cores(), max(1, round(quota / period)))
    return count_visible_cores()


def get_thread_variables(thread_count: int) -> dict[str, str]:
    """Return the environment variables that limit the BLAS thread pools to `thread_count`."""
    names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
    return dict.fromkeys(names, str(thread_count))


def wait_for_responses(workers: Iterable[Worker], timeout_seconds: float | None) -> list[Worker]:
    """Return the `workers` that have a response, waiting up to `timeout_seconds` for the first."""
    with selectors.DefaultSelector() as selector:
        for worker in workers:
            selector.register(worker, selectors.EVENT_READ, worker)
        return [key.data for key, _ in selector.select(timeout_seconds)]


class WorkerProcess:
    """A `Worker` on this machine.

    Args:
        server_name: The result of `get_server_name`.
        variables: Additional environment variables.
        working_directory: The worker's working directory, if not that of this process.
    """

    is_scheduled = True

    def __init__(
        self,
        server_name: str,
        variables: Mapping[str, str] | None = None,
        working_directory: Path | None = None,
    ):
        import_path = os.pathsep.join(map(os.path.abspath, sys.path))
        module_name, function_name = server_name.split(":")
        program = (
            f"from {__name__} import serve_requests; from {module_name} import {function_name}; "
            f"serve_requests({function_name})"
        )
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=working_directory,
            env=os.environ | {"PYTHONPATH": import_path, **(variables or {})},
            start_new_session=True,  # The parent handles Ctrl-C: it saves, then closes the worker.
        )
        self._request_pipe = cast(IO[bytes], self._process.stdin)
        self._response_pipe = cast(IO[bytes], self._process.stdout)

    def fileno(self) -> int:
        return self._response_pipe.fileno()

    def send(self, request: object) -> None:
        with suppress(BrokenPipeError):
            _write_message(self._request_pipe, request)

    def receive(self) -> Any:
        try:
            response = pickle.load(self._response_pipe)
        except EOFError, pickle.UnpicklingError:
            if (exit_status := self._wait_for_exit(CLOSE_TIMEOUT_SECONDS)) >= 0:
                raise WorkerDiedError(f"exit status {exit_status}") from None
            raise WorkerDiedError(f"signal {signal.strsignal(-exit_status)!r}") from None
        if isinstance(response, BaseException):
            raise response
        return response

    def set_cpu_affinity(self, cpu_ids: Iterable[int]) -> None:
        """Restrict the worker to `cpu_ids`. Threads that it has already started are unaffected."""
        with suppress(ProcessLookupError):
            os.sched_setaffinity(self._process.pid, cpu_ids)

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def close_pipes(self) -> None:
        for pipe in self._request_pipe, self._response_pipe:
            with suppress(BrokenPipeError):
                pipe.close()

    def terminate(self, timeout_seconds: float) -> None:
        if self._process.returncode is None:
            self._wait_for_exit(timeout_seconds)

    def _wait_for_exit(self, timeout_seconds: float) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_seconds)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # The group holds only its descendants.
        return self._process.wait()


def close_workers(
    workers: Iterable[Worker], timeout_seconds: float = CLOSE_TIMEOUT_SECONDS
) -> None:
    """Close the pipes of `workers`, and kill each that outlives `timeout_seconds`."""
    for worker in (workers := list(workers)):
        worker.close_pipes()
    for worker in workers:
        worker.terminate(timeout_seconds)


def serve_requests(server: Server) -> None:
    """Run `server` in a worker, on the requests from standard input, until that pipe closes."""
    request_pipe, response_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # User code may print or start subprocesses, which must not access the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # A forked simulator that kept the pipe open would hide this process's exit from the parent.
    os.register_at_fork(after_in_child=lambda: os.dup2(0, response_pipe.fileno()))
    enable_multiprocessing_by_value()
    try:
        requests = (pickle.load(request_pipe) for _ in iter(lambda: request_pipe.peek(1), b""))
        server(requests, partial(_write_message, response_pipe))
    except Exception as error:
        with suppress(BrokenPipeError):
            response_pipe.write(_pickle_exception(error))
    with suppress(BrokenPipeError):
        response_pipe.close()


def exit_with_parent() -> None:
    """Start a daemon thread that exits this process when its parent process has exited."""

    def monitor_parent(parent_pid: int) -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_INTERVAL_SECONDS)
        os._exit(1)

    threading.Thread(target=monitor_parent, args=[os.getppid()], daemon=True).start()


def _write_message(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _pickle_exception(error: Exception) -> bytes:
    """Pickle `error` with its traceback as a note, or a `RuntimeError` if that is impossible."""
    traceback_text = "In a worker:\n" + "".join(traceback.format_exception(error))
    error.add_note(traceback_text)
    try:
        pickle.loads(pickled_error := pickle_by_value(error, "The exception"))
    except Exception:
        return pickle.dumps(RuntimeError(traceback_text))
    return pickled_error
