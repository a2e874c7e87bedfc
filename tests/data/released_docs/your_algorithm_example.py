from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax

import tandem
from tandem.loops.critic_fitting import bootstrap_target, fit_critics
from tandem.loops.learner import Halves
from tandem.loops.off_policy import OffPolicy
from tandem.loops.off_policy_trainer import OffPolicyTrainer
from tandem.nn.actors import DeterministicActor
from tandem.nn.optimiser import Optimiser
from tandem.ops.noise import Noise
from tandem.settings import NonNegative, setting


class ActorState(NamedTuple):
    actor: DeterministicActor
    optimiser: Optimiser


@dataclass(frozen=True, kw_only=True)
class Anchored(OffPolicy):
    name: ClassVar[str] = "anchored"
    anchor: NonNegative = setting(0.01, "Weight of the distance from the replayed action.")

    def actor(self, kit):
        encoder, features = self.encoder(kit, "actor")
        size = kit.spaces.actions.size
        network = self.network(kit, "actor", features, size)
        return DeterministicActor(encoder, network, Noise((size,)), noise_scale=0.3)

    def init(self, kit):
        actor = self.actor(kit)
        return Halves(self.new_critics(kit), ActorState(actor, self.optimiser(kit, "actor", actor)))

    def trainer(self, job):
        return OffPolicyTrainer(self, job)

    def update_critics(self, own, other, batch, noise, rate):
        next_action = other.actor(batch.next_observation, None)
        target = bootstrap_target(own.targets, batch, next_action, self.pessimism)
        return fit_critics(own, batch, target, rate, self.tau)

    def update_actor(self, own, other, batch, noise, rate):
        def loss(actor):
            action = actor(batch.observation, None)
            value = other.critics(batch.observation, action).mean()
            return self.anchor * ((action - batch.action) ** 2).mean() - value

        value, gradient = jax.value_and_grad(loss)(own.actor)
        return ActorState(*own.optimiser.step(own.actor, gradient, rate)), {"actor_loss": value}


tandem.train(Anchored(), "Pendulum-v1", steps=1_000, out="runs/anchored")
policy = tandem.load("runs/anchored", Anchored)  # a policy file holds no code
