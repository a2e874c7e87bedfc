"""Runs environments in worker processes."""

import pickle
from collections.abc import Iterator, Mapping
from typing import Any, cast

import gymnasium as gym
import numpy as np

from tandem.envs.batched.executor import LocalExecutor, Request
from tandem.envs.factory import EnvFactory
from tandem.errors import EnvError
from tandem.parallel.pickling import pickle_by_value
from tandem.parallel.process import (
    Respond,
    WorkerDiedError,
    WorkerProcess,
    close_workers,
    get_server_name,
)


class WorkerExecutor:
    """Distributes `env_count` environments over `factory.workers` processes.

    Closing `factory` terminates the processes.
    """

    def __init__(self, factory: EnvFactory, env_count: int):
        descriptor = pickle_by_value(factory.get_descriptor(), f"The factory of {factory.name}")
        self._name = factory.name
        sizes = list(map(len, np.array_split(range(env_count), min(factory.workers, env_count))))
        self._locations = [
            (worker_index, local_index)
            for worker_index, size in enumerate(sizes)
            for local_index in range(size)
        ]
        self._workers: list[WorkerProcess] = []
        factory.callback(close_workers, self._workers)
        for _ in sizes:
            self._workers.append(WorkerProcess(get_server_name(serve_env_requests)))
        for worker, size in zip(self._workers, sizes, strict=True):
            worker.send((descriptor, size))

    def __len__(self) -> int:
        return len(self._locations)

    def execute_request[A, R](
        self, request: Request[A, R], arguments: Mapping[int, A]
    ) -> Iterator[R]:
        arguments_by_worker: dict[int, dict[int, A]] = {}
        for index, argument in arguments.items():
            worker_index, local_index = self._locations[index]
            arguments_by_worker.setdefault(worker_index, {})[local_index] = argument
        for worker_index, local_arguments in arguments_by_worker.items():
            self._workers[worker_index].send((request, local_arguments))
        return (cast(R, self._receive_response(self._locations[index][0])) for index in arguments)

    def _receive_response(self, worker_index: int) -> object:
        try:
            return self._workers[worker_index].receive()
        except WorkerDiedError as cause:
            raise EnvError(
                f"Worker {worker_index} of {self._name} died, with {cause}. A run with an output "
                "directory is saved up to the previous step: train into it again to resume. "
                "To debug, set workers to 0."
            ) from None


def serve_env_requests(requests: Iterator[Any], respond: Respond) -> None:
    """Create the environments that the first request describes, and execute the other requests."""
    pickled_descriptor, env_count = next(requests)
    descriptor = pickle.loads(pickled_descriptor)
    with EnvFactory(descriptor.register_env(), descriptor.kwargs) as factory:
        envs = [factory.primary_env, *(factory.create_env() for _ in range(env_count - 1))]
        executor = LocalExecutor(cast(list[gym.Env], envs))
        for request, arguments in requests:
            for response in executor.execute_request(request, arguments):
                respond(response)
