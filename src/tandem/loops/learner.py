"""Runs rounds of compiled updates in background threads, while the caller collects.

XLA gains little from a second core on small products, so critics and actor each get a thread.
Both start from the weights before the round, so the result does not depend on timing.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from tandem import storage
from tandem.errors import DivergedError, SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.interfaces import Algorithm, TrainingContext
from tandem.loops.scalars import TracedSettings, get_static_names
from tandem.loops.seed_batcher import CURRENT_SEED_BATCHER, JitCall
from tandem.nn.compiled import release_stale_programs
from tandem.ops.arrays import Array, Scalar
from tandem.ops.schedules import compute_decay_factor

type Metrics = dict[str, Scalar]
type UpdateFunction[State] = Callable[..., tuple[State, Metrics]]

TD_ERRORS = "td_errors"
"""The key in an update's metrics for each row's TD error, which sets its priority."""


class Halves[Critics, Actor](NamedTuple):
    """A value for the critics and one for the actor, such as their states."""

    critics: Critics
    actor: Actor


class UpdateInputs(Protocol):
    """A pytree with the inputs of one round."""

    def run_updates[State](
        self, update_fn: UpdateFunction[State], state: State, frozen_state: object
    ) -> tuple[State, Metrics]:
        """Scan `update_fn` over the round's batches, holding `frozen_state` constant."""


class Update(NamedTuple):
    """A round of `function(algorithm, state, frozen_state, ...)`, which returns a new `state`."""

    function: UpdateFunction[object]
    state: object
    frozen_state: object
    inputs: UpdateInputs


def _run_round(
    function: UpdateFunction[object],
    settings: TracedSettings[Algorithm],
    state: object,
    frozen_state: object,
    inputs: UpdateInputs,
) -> tuple[object, Metrics]:
    return inputs.run_updates(partial(function, settings.to_settings()), state, frozen_state)


class Learner[State]:
    """Holds an algorithm's state on the device. While a round runs, `state` is its future result.

    Args:
        algorithm: The resolved settings.
        context: Supplies the device, the spaces, the custom networks and the horizon.
        init: Returns the initial state, given a builder.
        rng: Initialises the weights.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        context: TrainingContext,
        init: Callable[[NetworkBuilder], State],
        rng: np.random.Generator,
    ):
        release_stale_programs()
        self.device, self.update_count = find_device(context.device), 0
        self._algorithm, self._horizon = algorithm, context.horizon
        self._settings = self._trace_settings(get_static_names(algorithm))
        self._seed_batcher = CURRENT_SEED_BATCHER.get()
        self._threads = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.metrics: Metrics = {}
        with self.configure_jax():
            state = init(NetworkBuilder(algorithm, context.spaces, context.networks, rng))
            self.state: State = jax.device_put(state, self.device)

    def start_round(self, *updates: Update, update_count: int) -> Array | None:
        """Dispatch a round and return its TD errors, of shape (updates, batch), without waiting.

        Args:
            updates: One for the whole state, or those of the critics and the actor.
            update_count: What the round adds to `self.update_count`.
        """
        try:
            results = self._dispatch_updates(updates)
        except Exception:  # A custom update may need Python numbers. Other errors recur below.
            if not any(self._settings.names):
                raise
            self._settings = self._trace_settings(tuple(self._algorithm.get_field_types()))
            results = self._dispatch_updates(updates)
        states, metrics = zip(*results, strict=True)
        self.state = Halves(*states) if len(states) == 2 else states[0]  # type: ignore[assignment]
        self.metrics = {name: value for part in metrics for name, value in part.items()}
        self.update_count += update_count
        return self.metrics.pop(TD_ERRORS, None)  # type: ignore[return-value]

    def start_actor_critic_round(
        self, inputs: tuple[UpdateInputs, UpdateInputs], update_count: int
    ) -> Array | None:
        """`start_round` with the algorithm's `update_critics` and `update_actor` on `inputs`."""
        algorithm_class: Any = type(self._algorithm)
        critics, actor = self.state  # type: ignore[misc]
        return self.start_round(
            Update(algorithm_class.update_critics, critics, actor, inputs[0]),  # type: ignore[has-type]
            Update(algorithm_class.update_actor, actor, critics, inputs[1]),  # type: ignore[has-type]
            update_count=update_count,
        )

    def run_compiled(self, call: JitCall) -> Any:
        """Return the result of `call` on the device, batched with other seeds if there are any."""
        if self._seed_batcher:
            return self._seed_batcher.submit_call(call, self._execute_call)
        return self._execute_call(call)

    def compute_learning_rates(self, steps: int) -> Halves[np.ndarray, np.ndarray]:
        """Return the scheduled learning rates after `steps` environment steps."""
        settings, progress = self._algorithm, steps / self._horizon
        factor = compute_decay_factor(settings.schedule, progress, settings.final_rate_fraction)
        rates = float(settings.learning_rate) * factor * np.array([1, settings.actor_rate_factor])
        return Halves(*(np.asarray(rate, settings.dtype) for rate in rates))

    def get_metrics(self) -> dict[str, float]:
        """Wait for the current round, and return the update count and the mean metrics."""
        return {"updates": self.update_count, **average_metrics(self.metrics)}

    def get_state(self) -> storage.Payload:
        metadata = {"metrics": average_metrics(self.metrics), "updates": self.update_count}
        require_finite(storage.flatten_tree(self.state).items())
        return storage.Payload(metadata, storage.flatten_tree({"learner": self.state}))

    def set_state(self, saved: storage.Payload) -> None:
        state = storage.unflatten_tree({"learner": self.state}, saved.arrays)["learner"]
        with self.configure_jax():
            self.state = jax.device_put(state, self.device)
        self.metrics, self.update_count = saved.metadata["metrics"], saved.metadata["updates"]

    def close(self) -> None:
        for thread in self._threads:
            thread.shutdown()

    @contextmanager
    def configure_jax(self) -> Iterator[None]:
        """Set the run's precision for this thread only, so the user's JAX code is unaffected."""
        with jax.enable_x64(self._algorithm.dtype == "float64"), jax.numpy_rank_promotion("allow"):
            yield

    def _trace_settings(self, static_names: tuple[str, ...]) -> TracedSettings[Algorithm]:
        return TracedSettings.from_settings(self._algorithm, static_names, self._algorithm.dtype)

    def _dispatch_updates(self, updates: Iterable[Update]) -> list[tuple[State, Metrics]]:
        calls = [JitCall(_run_round, (u.function,), (self._settings, *u[1:])) for u in updates]
        if self._seed_batcher:
            return list(map(self.run_compiled, calls))
        pairs = zip(self._threads, calls, strict=False)
        futures = [thread.submit(self._execute_call, call) for thread, call in pairs]
        return [future.result() for future in futures]

    def _execute_call(self, call: JitCall) -> Any:
        with self.configure_jax(), jax.default_device(self.device):
            return call()


def find_device(platform: str) -> jax.Device:
    """Return JAX's first device for `platform`, which is "cpu" or "gpu"."""
    try:
        return jax.devices(platform)[0]
    except RuntimeError:
        raise SettingError(
            f"JAX finds no {platform}. Check the driver with nvidia-smi and, in tandem's source "
            'directory, run: pip install ".[cuda]". Or set device to cpu.'
        ) from None


def average_metrics(metrics: Metrics) -> dict[str, float]:
    """Wait for `metrics` and return their means. Raises `DivergedError` if one is not finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        means = {name: float(np.asarray(values).mean()) for name, values in metrics.items()}
    require_finite(means.items())
    return means


def require_finite(named_values: Iterable[tuple[str, Scalar]]) -> None:
    """Raise `DivergedError` with the name of the first of `named_values` that is not finite."""
    for name, value in named_values:
        if not np.isfinite(value).all():
            raise DivergedError(
                f"Training diverged: {name} is not finite. No later state was saved. Start a new "
                "run with a lower learning_rate, or with normalised observations and rewards."
            )
