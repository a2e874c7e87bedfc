"""Steps environments with an exploring agent, and writes their transitions to a buffer."""

from dataclasses import replace

import jax
import numpy as np

from tandem import storage
from tandem.agent import Actor, Agent, Carry, require_finite_actions
from tandem.envs.batched.compiled import CompiledBatchedEnv, scan_rollout
from tandem.envs.batched.construction import build_training_envs
from tandem.loops.components import RandomStreams
from tandem.loops.exploration import Exploration
from tandem.loops.interfaces import TrainingContext
from tandem.loops.learner import Learner, Metrics, average_metrics, require_finite
from tandem.loops.seed_batcher import JitCall
from tandem.loops.statistics import RunningStatistics
from tandem.ops.noise import Noise
from tandem.policy import Policy
from tandem.replay.buffer import ReplayBuffer, Transitions


class RolloutCollector[State]:
    """Acts with the weights of the last `sync_agent` call, so it never waits for the learner.

    Args:
        context: Supplies the environments and their spaces.
        env_count: The number of parallel environments.
        buffer: Receives the transitions.
        statistics: Supply the observation normaliser.
        learner: Supplies the actor's weights, and runs compiled rollouts.
        exploration: Extracts the actor from the learner's state, and selects its actions.
        streams: Seed the environments and the exploration noise.
        warmup_steps: The number of initial steps with uniformly random actions.
    """

    def __init__(
        self,
        context: TrainingContext,
        env_count: int,
        buffer: ReplayBuffer,
        statistics: RunningStatistics,
        learner: Learner[State],
        exploration: Exploration,
        streams: RandomStreams,
        warmup_steps: int = 0,
    ):
        self._context, self._buffer, self._statistics = context, buffer, statistics
        self._learner, self._exploration = learner, exploration
        self._rng, self._warmup_steps = streams.exploration, warmup_steps
        self._spaces, self._policy_spaces = context.spaces, context.spaces.get_policy_spaces()
        self._envs = build_training_envs(context.env_factory, context.spaces, env_count)
        self._envs.reset(streams.env_seed)
        self._must_resume_episodes = False
        self._previous_indices = np.full(env_count, -1)

        self.sync_agent(learner.state, {})
        self._carry = self.get_policy().init_carry(env_count)._replace(is_first=None)
        noise = exploration.noise or self._agent.actor.noise
        # Correlated warm-up actions improve state coverage in few action dimensions, but cause
        # unrecoverable falls in high-dimensional locomotion.
        period = max(1, noise.period // self._spaces.actions.size**2)
        warmup_noise = replace(
            noise,
            shape=(buffer.action_size,),
            distribution="uniform",
            period=period,
            autocorrelation=0.0,
        )
        self._noises: tuple[Noise, Noise] = warmup_noise, noise
        self._noise_states = [n.init_state(env_count, self._spaces.dtype) for n in self._noises]
        self._sample_noise()
        is_stateless = self._carry.is_empty and not noise.autocorrelation
        self._can_scan = is_stateless and exploration.is_traceable

    def sync_agent(self, state: State, metrics: Metrics) -> None:
        """Act with the actor in `state`, once the round that gives it and `metrics` ends."""
        self._agent = Agent(self._get_actor(state, metrics), self._statistics.actor_normaliser)

    def get_policy(self) -> Policy:
        """Return a policy with the learner's newest weights."""
        actor = self._get_actor(self._learner.state, self._learner.metrics)
        is_masked = self._envs.has_seen_masks
        origin = replace(self._context.origin, steps=self._buffer.count, masked=is_masked)
        return Policy(actor, self._statistics.actor_normaliser, self._policy_spaces, origin)

    def collect_steps(self, step_count: int = 1) -> None:
        """Step each environment once or, if they are compiled, for about `step_count` in total."""
        if self._must_resume_episodes:
            abandoned = self._envs.resume_episodes()
            self._previous_indices = np.where(abandoned, -1, self._previous_indices)
            self._must_resume_episodes = False
        observations = self._envs.get_observations()
        if not (self._buffer.count or self._context.demos):
            self._statistics.estimate_initial_scale(observations)
            self.sync_agent(self._learner.state, {})
        is_warm = self._buffer.count >= self._warmup_steps
        if is_warm and self._can_scan and isinstance(self._envs, CompiledBatchedEnv):
            self._scan_envs(self._envs, -(-step_count // self._envs.env_count))
        else:
            self._step_envs(observations, is_warm)

    def get_metrics(self) -> dict[str, float]:
        """Return the episode count and the mean of the recent returns."""
        return self._envs.get_metrics()

    def get_state(self) -> storage.Payload:
        metadata, arrays = self._envs.get_state()
        arrays = arrays | storage.flatten_tree(self._get_tree())
        return storage.Payload({"collector": metadata}, arrays)

    def set_state(self, saved: storage.Payload) -> None:
        """Restore the state. No environment is reset or stepped before `collect_steps`."""
        tree = storage.unflatten_tree(self._get_tree(), saved.arrays)
        self._agent, self._noise_states = tree["agent"], tree["noise_states"]
        self._carry = tree["carry"]._replace(chunk_size=self._carry.chunk_size)
        self._previous_indices = tree["previous_indices"]
        self._envs.set_state(storage.Payload(saved.metadata["collector"], saved.arrays))
        self._must_resume_episodes = True

    def _get_tree(self) -> dict:
        return {
            "agent": self._agent,
            "carry": self._carry._replace(chunk_size=None),
            "previous_indices": self._previous_indices,
            "noise_states": self._noise_states,
        }

    def _get_actor(self, state: State, metrics: Metrics) -> Actor:
        average_metrics(metrics)  # A diverged loss is a clearer cause than the weights.
        actor = self._exploration.extract_actor(state)
        require_finite(("a weight of the actor", leaf) for leaf in jax.tree.leaves(actor))
        return actor

    def _step_envs(self, observations: np.ndarray, is_warm: bool) -> None:
        """A step that raises leaves the state unchanged, so it can be repeated after a resume."""
        carry, actions = self._select_actions(observations, is_warm)
        step = self._envs.step(actions)
        stepped, previous = step.env_indices, self._previous_indices.copy()
        stored_actions = actions if carry.chunk is None else np.asarray(carry.chunk)
        rows = observations[stepped], stored_actions[stepped], step.reward, step.next_observation
        transitions = Transitions(*rows, step.terminated, self._previous_indices[stepped])
        indices = self._buffer.add_transitions(transitions)
        indices[step.done] = -1
        previous[stepped] = indices
        self._carry, self._previous_indices = carry, previous
        self._exploration.record_step(stepped)
        self._sample_noise()

    @np.errstate(all="ignore")  # A non-finite action gets its own error.
    def _select_actions(self, observations: np.ndarray, is_warm: bool) -> tuple[Carry, np.ndarray]:
        carry, noise = self._carry, self._noise_states[is_warm].values
        if not carry.is_empty:
            carry = carry._replace(is_first=self._previous_indices < 0)
        if is_warm:
            select = self._exploration.select_actions
        else:
            noise, select = self._spaces.sample_random_actions(observations, noise), _return_noise
        inputs = self._policy_spaces.collate_rows(observations[:, self._spaces.layout.actor])
        carry, actions = self._agent.act(carry, inputs, noise, select)
        return carry, require_finite_actions(actions)

    def _scan_envs(self, envs: CompiledBatchedEnv, time_steps: int) -> None:
        env_count, noise = envs.env_count, self._noises[1]
        samples, self._noise_states[1] = noise.sample_sequence(
            self._noise_states[1], time_steps, self._rng
        )
        static_args = envs.functions, self._policy_spaces.row_size
        call = JitCall(scan_rollout, static_args, (envs.env_state, *self._agent, samples))
        observations, actions, step = envs.commit_rollout(*self._learner.run_compiled(call))
        indices = np.where(step.done, -1, self._buffer.count + np.arange(time_steps * env_count))
        previous = np.append(self._previous_indices, indices[:-env_count])
        self._previous_indices = indices[-env_count:]
        rows = observations, require_finite_actions(actions), step.reward, step.next_observation
        self._buffer.add_transitions(Transitions(*rows, step.terminated, previous))

    def _sample_noise(self) -> None:
        """Sample one step ahead, so that a failed step is repeated with the same noise."""
        phase = self._buffer.count >= self._warmup_steps
        self._noise_states[phase] = self._noises[phase].sample_next(
            self._noise_states[phase], self._previous_indices, self._rng
        )


def _return_noise[Noise](actor: Actor, observations: object, noise: Noise) -> Noise:
    return noise
