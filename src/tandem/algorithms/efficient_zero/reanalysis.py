"""Explores by search, stores each step's result, and searches again where that is stalest."""

import math
from dataclasses import replace
from typing import ClassVar

import jax
import numpy as np

from tandem.agent import ObservationNormaliser, Observations
from tandem.algorithms.efficient_zero.models import build_planner
from tandem.algorithms.efficient_zero.settings import EfficientZeroSettings
from tandem.algorithms.efficient_zero.updates import ModelState
from tandem.loops.exploration import Exploration
from tandem.loops.learner import Learner
from tandem.nn.planner import Plan, Planner, run_compiled_search
from tandem.nn.world_model import WorldModel
from tandem.ops.arrays import Array
from tandem.replay.buffer import ReplayBuffer
from tandem.replay.search_targets import SearchTargetBuffer, SearchTargets
from tandem.storage import Payload

MAX_ROOTS = 256
"""The roots in one search call, which bounds the memory of the trees."""


class SearchExploration(Exploration):
    """Keeps a search result for each row of `buffer`, stamped with the `learner`'s update count."""

    is_traceable: ClassVar[bool] = False

    def __init__(
        self, settings: EfficientZeroSettings, learner: Learner[ModelState], buffer: ReplayBuffer
    ):
        self._settings, self._learner, self._buffer = settings, learner, buffer
        self._planner = planner = self.extract_actor(learner.state)
        action_size, count = planner.model.output_spec.action_size, planner.search_config.candidates
        if planner.model.is_discrete:
            action_size, count = 0, action_size
        elif settings.policy_loss == "simple":
            count = 1
        self.targets = SearchTargetBuffer(buffer.size, count, action_size, settings.dtype)

    def extract_actor(self, state: ModelState) -> Planner:
        return build_planner(self._settings, jax.tree.map(np.asarray, state.model))

    def select_actions(self, actor: Planner, observations: Observations, noise: Array) -> Array:
        self._last_plan = actor.search_on_host(observations, np.asarray(noise))
        return self._last_plan.action

    def record_step(self, env_indices: np.ndarray | slice) -> None:
        plan = Plan(*(column[env_indices] for column in self._last_plan))
        self._store_plan(np.arange(self._buffer.count - len(plan.value), self._buffer.count), plan)

    def reanalyse_sequences(
        self,
        starts: np.ndarray,
        target: WorldModel,
        normaliser: ObservationNormaliser,
        rng: np.random.Generator,
    ) -> None:
        """Search again from a fraction of the steps in the sequences from `starts`.

        Args:
            starts: The first row of each sequence.
            target: The model to search in.
            normaliser: Normalises the stored observations.
            rng: Samples the search noise.
        """
        indices, _ = self._buffer.get_sequence_indices(starts, self._settings.unroll + 1)
        if not (count := math.ceil(float(self._settings.reanalysed) * indices.size)):
            return
        planner, call_count = replace(self._planner, model=target), math.ceil(count / MAX_ROOTS)
        # Calls of equal size share one compiled program.
        stalest = self.targets.select_stalest(indices, call_count * math.ceil(count / call_count))
        for roots in np.split(stalest, call_count):
            noise = rng.standard_normal((len(roots), *planner.noise.shape), self._settings.dtype)
            observations = normaliser(self._buffer.get_observations(roots))
            plan = run_compiled_search(planner, observations, noise, True)
            self._store_plan(roots, Plan(*map(np.asarray, plan)))

    def get_state(self) -> Payload:
        return self.targets.get_state()

    def set_state(self, saved: Payload) -> None:
        self.targets.set_state(saved)

    def _store_plan(self, indices: np.ndarray, plan: Plan) -> None:
        """Store only as much of `plan` as the policy loss reads."""
        actions, weights = plan.candidates, plan.weights
        if self._planner.model.is_discrete:
            actions = actions[..., :0]
        elif self._settings.policy_loss == "simple":
            actions, weights = plan.action[:, None], np.ones(())
        update_count = np.asarray(self._learner.update_count)
        self.targets.set_targets(indices, SearchTargets(actions, weights, plan.value, update_count))
