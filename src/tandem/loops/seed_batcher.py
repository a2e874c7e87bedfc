"""Trains several seeds together. Each has a thread, and their compiled calls become one `vmap`."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from tandem.nn.compiled import COMPILER_OPTIONS, bounded_jit

# Two threads that differentiate one cached function at once can break JAX. Compiling is safe.
_TRACING_LOCK = threading.RLock()


class JitCall(NamedTuple):
    """A call of `function(*static_args, *traced_args)`, compiled for each `static_args`."""

    function: Callable[..., object]
    static_args: tuple[Hashable, ...]
    traced_args: tuple[object, ...]

    def __call__(self) -> Any:
        return _call_compiled(*self)


@partial(bounded_jit, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
def _call_compiled(
    function: Callable[..., object], static_args: tuple[Hashable, ...], args: tuple[object, ...]
) -> object:
    with _TRACING_LOCK:
        return function(*static_args, *args)


def _call_vectorised(
    function: Callable[..., object], static_args: tuple[Hashable, ...], args: tuple[object, ...]
) -> object:
    return jax.vmap(partial(function, *static_args))(*args)


type Executor = Callable[[JitCall], object]


class SeedBatcher:
    """Holds each call until every member has made one, so results do not depend on timing."""

    def __init__(self, member_count: int):
        self._member_count, self._lock = member_count, threading.Lock()
        self._pending: list[tuple[JitCall, Executor, Future[object]]] = []

    def run_member[R](self, function: Callable[..., R], *arguments: object) -> R:
        """Return `function(*arguments)`, during which this thread's learners batch their calls."""
        token = CURRENT_SEED_BATCHER.set(self)
        try:
            return function(*arguments)
        finally:
            CURRENT_SEED_BATCHER.reset(token)
            with self._lock:
                self._member_count -= 1
                self._flush_if_complete()

    def submit_call(self, call: JitCall, execute: Executor) -> object:
        """Return the result of `call`. One member's `execute` runs the batched call."""
        result: Future[object] = Future()
        with self._lock:
            self._pending.append((call, execute, result))
            self._flush_if_complete()
        return result.result()

    def _flush_if_complete(self) -> None:
        if len(self._pending) < self._member_count:
            return
        groups: dict[Hashable, list[tuple[JitCall, Executor, Future[object]]]] = {}
        for call, execute, result in self._pending:
            leaves, structure = jax.tree.flatten(call.traced_args)
            key = call.function, call.static_args, structure, tuple(map(np.shape, leaves))
            groups.setdefault(key, []).append((call, execute, result))
        self._pending.clear()
        for group in groups.values():
            calls, (execute, *_), results = zip(*group, strict=True)
            try:
                for result, value in zip(results, _execute_batched(calls, execute), strict=True):
                    result.set_result(value)
            except Exception as error:
                for result in results:
                    result.set_exception(error)


CURRENT_SEED_BATCHER: ContextVar[SeedBatcher | None] = ContextVar("seed_batcher", default=None)


def _execute_batched(calls: Sequence[JitCall], execute: Executor) -> list[object]:
    stacked = jax.tree.map(lambda *leaves: np.array(leaves), *(call.traced_args for call in calls))
    outputs = execute(JitCall(_call_vectorised, calls[0][:2], (stacked,)))
    leaves, structure = jax.tree.flatten(outputs)
    leaves = list(map(np.asarray, leaves))
    return [jax.tree.unflatten(structure, [x[i, ...] for x in leaves]) for i in range(len(calls))]
