"""Trains a branching rule within a time budget: workers solve, and this process updates."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from tandem import storage
from tandem.branching.comparison import Comparison, compute_shifted_geometric_mean
from tandem.branching.model.network import NetworkWeights, init_weights
from tandem.branching.solver.instances import compute_digest
from tandem.branching.solver.pool import SolverPool, SolverTask
from tandem.branching.solver.solving import Result
from tandem.branching.training.episodes import EpisodeBuffer, SolveEpisode
from tandem.branching.training.imitation import ImitationLearner
from tandem.branching.training.learner import BranchingLearner
from tandem.branching.training.recording import record_episode
from tandem.branching.training.reinforcement import ReinforcementLearner
from tandem.branching.training.selection import ResultsByDigest, RuleSelector
from tandem.branching.training.settings import BranchingSettings
from tandem.errors import SettingError

type Clock = Callable[[], float]

SELECTION_FRACTION, PRETRAINING_FRACTION = 0.25, 0.5
FINAL_FIT_FRACTION = 0.04
"""The final fraction of imitation's time, in which no more episodes are collected."""
MAX_HELD_OUT_COUNT = 40
INTERRUPT_TIMEOUT_SECONDS = 3.0
MAX_LISTED_NAMES = 5


class BranchingCounters(msgspec.Struct):
    """The progress of a run over all calls. `name` is the key in the checkpoint."""

    seconds: float = 0.0
    solves: int = 0
    samples: int = 0
    is_reinforcing: bool = msgspec.field(default=False, name="reinforcing")
    trained_digests: set[str] = msgspec.field(default_factory=set, name="learned_from")
    held_out_results: ResultsByDigest = msgspec.field(default_factory=dict, name="entries")
    instance_names: dict[str, str] = msgspec.field(default_factory=dict)
    """The file name of each instance by digest. Format version 1 did not record it."""


class _CheckpointMetadata(msgspec.Struct):
    counters: BranchingCounters = msgspec.field(name="tally")
    episode_count: int = msgspec.field(name="episodes")


class BranchingTrainer:
    """Collects episodes from `files` in `pool`, and trains on them according to `settings`.

    Attributes:
        phase: A description of the current work, for the progress display.
        learner: The learner of the current phase.
    """

    def __init__(self, settings: BranchingSettings, files: Sequence[Path], pool: SolverPool):
        self.settings, self._pool = settings, pool
        self.buffer, self.counters, self.phase = EpisodeBuffer(), BranchingCounters(), "starting"
        self._files = {compute_digest(file): file for file in files}  # Copies count once.
        if settings.method == "auto" and len(self._files) < 2:
            raise SettingError(
                "method='auto' requires two different instances, one to train on and one to hold "
                "out. Add instances, or set method."
            )
        self._node_counts: list[int] = []
        self._init_phase(init_weights(settings.width, np.random.default_rng(settings.seed)))

    @property
    def instances_digest(self) -> str:
        """A hash of the contents of all instances."""
        return hashlib.blake2b("".join(sorted(self._files)).encode(), digest_size=8).hexdigest()

    def run_until(self, budget_seconds: float, clock: Clock) -> Iterator[None]:
        """Train until `clock` returns `budget_seconds`, and yield where a checkpoint is valid."""
        settings = self.settings
        if clock() >= budget_seconds:
            return
        if settings.uses_reinforcement:
            switch_time = PRETRAINING_FRACTION * budget_seconds * (settings.start == "imitated")
            if not self.counters.is_reinforcing:
                yield from self._run_phase(0, switch_time, clock)
                self.counters.is_reinforcing = True
                self.buffer.clear()
                self._init_phase(self.learner.get_weights())
            yield from self._run_phase(switch_time, budget_seconds, clock)
        elif settings.method == "imitate":
            yield from self._run_phase(0, budget_seconds, clock)
        else:
            selection_seconds = SELECTION_FRACTION * budget_seconds
            yield from self._run_phase(0, budget_seconds - selection_seconds, clock)
            self.phase, weights = "comparing rules", self.learner.get_weights()
            yield from self._selector.run_solves(
                self._pool, weights, selection_seconds, lambda: budget_seconds - clock()
            )

    def interrupt_solves(self) -> None:
        """End the running solves early, and keep their episodes."""
        self._pool.interrupt_tasks()
        deadline = time.monotonic() + INTERRUPT_TIMEOUT_SECONDS
        while self._pool.running_count and (timeout_seconds := deadline - time.monotonic()) > 0:
            for task, response in self._pool.receive_responses(timeout_seconds):
                if not isinstance(response, Result):  # A held-out solve has no episode.
                    self._store_episode(task, response)

    def build_comparison(self) -> Comparison | None:
        """Return the comparison on the held-out instances, or None if the method holds none out."""
        return self._selector.build_comparison() if self.settings.method == "auto" else None

    def pop_metrics(self) -> dict[str, float]:
        """Return the mean of each metric since the last call."""
        metrics = self.learner.pop_metrics()
        if self._node_counts:
            metrics["nodes"] = compute_shifted_geometric_mean(self._node_counts)
            self._node_counts.clear()
        return metrics

    def get_state(self) -> storage.Payload:
        """Return everything that a checkpoint stores, except for `buffer`."""
        self.counters.held_out_results = self._selector.results
        self.counters.instance_names = {digest: file.name for digest, file in self._files.items()}
        metadata = msgspec.to_builtins(_CheckpointMetadata(self.counters, self.buffer.count))
        return storage.Payload(metadata, self.learner.get_state())

    def set_state(self, saved: storage.Payload) -> None:
        """Restore the state `saved`, after checking that it belongs to these instances."""
        metadata = msgspec.convert(saved.metadata, _CheckpointMetadata)
        self.counters = metadata.counters
        self._require_same_instances()
        self.buffer.first_index += metadata.episode_count - self.buffer.count
        self._init_phase(self.learner.get_weights())
        self.learner.set_state(saved.arrays)

    def _require_same_instances(self) -> None:
        """Instances may be added. Those not yet trained on may be removed, unless none remains."""
        stored_names = self.counters.instance_names
        if stored_names and stored_names.keys().isdisjoint(self._files):
            missing_digests = set(stored_names)
        elif not (missing_digests := self.counters.trained_digests - self._files.keys()):
            return
        names = sorted(stored_names[digest] for digest in missing_digests & stored_names.keys())
        listing = ", ".join(names[:MAX_LISTED_NAMES] + ["..."] * (len(names) > MAX_LISTED_NAMES))
        raise SettingError(
            f"out holds a run on other instances: the contents of {len(missing_digests)} of its "
            f"files{f' ({listing})' * bool(names)} are not among the given instances. "
            "Pass the instances that it was trained on, or choose another out."
        )

    def _init_phase(self, weights: NetworkWeights) -> None:
        """Split the instances, and create the learner for the phase that `counters` records."""
        settings, counters = self.settings, self.counters
        digests = np.random.default_rng(settings.seed).permutation(sorted(self._files)).tolist()
        held_out = []
        if settings.method == "auto":
            unseen = [digest for digest in digests if digest not in counters.trained_digests]
            unseen.sort(key=lambda digest: not counters.held_out_results.get(digest))
            held_out = unseen[: min(max(1, len(digests) // 4), MAX_HELD_OUT_COUNT)]
        self._selector = RuleSelector(
            {digest: self._files[digest] for digest in held_out},
            counters.held_out_results,
            settings.sense_override,
        )
        self._training_digests = {self._files[d]: d for d in digests if d not in held_out}
        learner_class = ReinforcementLearner if counters.is_reinforcing else ImitationLearner
        rng = np.random.default_rng([settings.seed, counters.solves, 1])
        self.learner: BranchingLearner = learner_class(settings, self.buffer, rng, weights)

    def _run_phase(self, start_time: float, end_time: float, clock: Clock) -> Iterator[None]:
        if clock() >= end_time or self._is_branching_absent():
            return
        self._selector.discard_stale_results()
        learner, use_expert = self.learner, not self.counters.is_reinforcing
        self.phase = "imitating" if use_expert else "reinforcing"
        duration = end_time - start_time
        collection_end_time = end_time - use_expert * FINAL_FIT_FRACTION * duration

        def get_remaining_seconds() -> float:
            return collection_end_time - clock()

        def run_updates() -> None:
            learner.run_updates(progress=max(clock() - start_time, 0) / duration)

        tasks = self._generate_tasks(use_expert, get_remaining_seconds)
        for _ in self._pool.poll_tasks(
            tasks, self._store_episode, get_remaining_seconds, learner.is_update_due
        ):
            if learner.is_update_due():
                run_updates()
            yield
        while learner.is_update_due(is_collection_finished=True):
            run_updates()
            yield
            if clock() >= end_time:
                break

    def _generate_tasks(
        self, use_expert: bool, get_remaining_seconds: Clock
    ) -> Iterator[SolverTask]:
        files = list(self._training_digests)
        for solve_index in itertools.count(self.counters.solves):
            if (time_limit := get_remaining_seconds()) <= 0 or self._is_branching_absent():
                return
            function = partial(
                record_episode,
                use_expert=use_expert,
                weights=self.learner.get_weights(),
                settings=self.settings,
                solve_index=solve_index,
                time_limit=time_limit,
            )
            yield SolverTask(function, files[solve_index % len(files)])

    def _is_branching_absent(self) -> bool:
        """Whether every training instance has been solved without a branching decision."""
        counters = self.counters
        return not counters.samples and counters.trained_digests.issuperset(
            self._training_digests.values()
        )

    def _store_episode(self, task: SolverTask, response: tuple[SolveEpisode, Result]) -> None:
        episode, result = response
        self.counters.solves += 1
        self.counters.samples += len(episode.graphs)
        if episode.graphs or result.solved:
            self.counters.trained_digests.add(self._training_digests[task.file])
            self._node_counts.append(result.nodes)
        if episode.graphs:
            self.learner.add_episode(episode)
