"""Workers on a Ray cluster. A Ray actor hosts each worker process and forwards its messages.

The nodes need no shared file system: the user's files are unpacked in a temporary directory.
"""

import logging
import pickle
import queue
import socket
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tandem.errors import Error, SettingError, StorageError, require_extra
from tandem.parallel.file_transfer import FileBundle
from tandem.parallel.pickling import pickle_by_value
from tandem.parallel.process import WorkerDiedError, WorkerProcess
from tandem.storage.files import translate_write_errors

with require_extra("ray"):
    import ray

CONNECT_TIMEOUT_SECONDS = 5
WORKER_START_TIMEOUT_SECONDS = 60
"""After this time, a warning says that a worker is still waiting for resources."""

log = logging.getLogger("tandem")


class RayCluster(ExitStack):
    """A connection to a running cluster. It never starts a cluster.

    Args:
        address: `HOST:PORT` of the head node, or `auto`.
        bundle: Files to unpack in the working directory of each worker.
    """

    def __init__(self, address: str, bundle: FileBundle | None = None):
        super().__init__()
        if not ray.is_initialized():
            _require_listener(address)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise SettingError(f"Cannot connect to Ray at {address}: {error}") from None
            self.callback(ray.shutdown)
        self._bundle_reference = ray.put(bundle or FileBundle({}, Path("/"), []))

    def count_cores(self) -> int:
        """Return the number of CPUs of all nodes."""
        return max(1, int(ray.cluster_resources().get("CPU", 0)))

    def start_worker(
        self, server_name: str, variables: Mapping[str, str], cpu_count: int = 1, gpu_count: int = 0
    ) -> RemoteWorker:
        """Request a worker, which starts when a node has the resources.

        Args:
            server_name: The result of `get_server_name`.
            variables: Additional environment variables.
            cpu_count: CPUs to reserve, limited to those of the largest node.
            gpu_count: GPUs to reserve.
        """
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if gpu_count and not any(node.get("GPU") for node in nodes):
            raise SettingError("device is 'gpu', but the cluster has no GPU. Set device to cpu.")
        cpu_count = min(cpu_count, max(1, *(int(node.get("CPU", 0)) for node in nodes)))
        # One thread of the actor blocks in `receive` while the others forward requests.
        actor_class = ray.remote(WorkerHost).options(
            num_cpus=cpu_count, num_gpus=gpu_count, max_concurrency=4
        )
        return RemoteWorker(
            actor_class.remote(server_name, dict(variables), self._bundle_reference)
        )


def _require_listener(address: str) -> None:
    """Fail quickly if nothing listens at `address`: Ray would retry for minutes."""
    if address == "auto":
        return
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if not (url.hostname and url.port):
            raise ValueError("expected HOST:PORT")
        socket.create_connection((url.hostname, url.port), CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise SettingError(
            f"No Ray cluster is listening at ray={address!r} ({error}). Pass the address that "
            "`ray start` printed, or auto."
        ) from None


def _get_package_version() -> str:
    # Importing the package root here would create an import cycle with its public names.
    return sys.modules["tandem"].__version__


class WorkerHost:
    """The Ray actor that owns one `WorkerProcess` and its temporary working directory."""

    def __init__(self, server_name: str, variables: dict[str, str], bundle: FileBundle):
        # Ray would report an exception of the constructor as the actor's death.
        self._startup_error: StorageError | None = None
        try:
            with ExitStack() as stack, translate_write_errors(Path(tempfile.gettempdir())):
                root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tandem-")))
                working_directory, import_paths = bundle.unpack_files(root)
                self._cleanup = stack.pop_all()
        except StorageError as error:
            self._startup_error = error
            return
        sys.path[:0] = import_paths  # For the worker, and to unpickle the exceptions that it sends.
        self._worker = WorkerProcess(server_name, variables, working_directory)

    def get_status(self) -> tuple[str, StorageError | None]:
        """Return this node's version of tandem, and the error from unpacking the bundle, if any."""
        return _get_package_version(), self._startup_error

    def send(self, pickled_request: bytes) -> None:
        self._worker.send(pickle.loads(pickled_request))

    def receive(self) -> tuple[bytes, bool]:
        """Return the next pickled response or exception, and whether more responses can follow."""
        try:
            return pickle.dumps(self._worker.receive()), True
        except Exception as error:
            # Returned, because Ray would wrap a raised exception.
            return pickle_by_value(error, "The exception"), False

    def interrupt(self) -> None:
        self._worker.interrupt()

    def terminate(self) -> None:
        self._worker.terminate(0)
        self._cleanup.close()


class RemoteWorker:
    """A `Worker` behind `host`, the handle of a `WorkerHost` actor.

    A thread queues the responses and writes one byte per response to a socket, so that a selector
    can wait for local and remote workers alike.
    """

    def __init__(self, host: Any):
        self._host, self.is_scheduled = host, False
        self._responses: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._wakeup_reader, wakeup_writer = socket.socketpair()
        threading.Thread(target=self._fetch_responses, args=[wakeup_writer], daemon=True).start()

    def _fetch_responses(self, wakeup_writer: socket.socket) -> None:
        with wakeup_writer, suppress(OSError):
            try:
                self._wait_until_scheduled()
                has_more = True
                while has_more:
                    response, has_more = ray.get(self._host.receive.remote())
                    self._responses.put(response)
                    wakeup_writer.send(b"!")
            except Exception as error:
                self._responses.put(pickle.dumps(_translate_ray_error(error)))

    def _wait_until_scheduled(self) -> None:
        status_reference = self._host.get_status.remote()
        ready_references, _ = ray.wait([status_reference], timeout=WORKER_START_TIMEOUT_SECONDS)
        if not ready_references:
            log.warning("A worker is waiting for a free CPU on the cluster. See `ray status`.")
        node_version, startup_error = ray.get(status_reference)
        if node_version != (version := _get_package_version()):
            raise SettingError(f"A node has tandem {node_version}. Install {version} on it.")
        if startup_error:
            raise startup_error
        self.is_scheduled = True

    def fileno(self) -> int:
        return self._wakeup_reader.fileno()

    def send(self, request: object) -> None:
        self._host.send.remote(pickle.dumps(request))

    def receive(self) -> Any:
        self._wakeup_reader.recv(1)
        if isinstance(response := pickle.loads(self._responses.get()), BaseException):
            raise response
        return response

    def interrupt(self) -> None:
        self._host.interrupt.remote()

    def close_pipes(self) -> None:
        self._wakeup_reader.close()
        self._termination_reference = self._host.terminate.remote()

    def terminate(self, timeout_seconds: float) -> None:
        if self.is_scheduled:  # Let the actor remove its temporary directory.
            ray.wait([self._termination_reference], timeout=CONNECT_TIMEOUT_SECONDS)
        ray.kill(self._host)


def _translate_ray_error(error: Exception) -> Exception:
    if isinstance(error, Error):
        return error
    if "No module named 'tandem'" in str(error):
        return SettingError("tandem is not installed on a node. Install it on every node.")
    return WorkerDiedError(f"the loss of its Ray actor ({type(error).__name__})")
