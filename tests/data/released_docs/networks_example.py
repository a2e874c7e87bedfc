import equinox as eqx
import jax
import optax

import tandem


def critic(inputs, outputs, key):
    return eqx.nn.MLP(inputs, outputs, 64, depth=2, activation=jax.nn.elu, key=key)


networks = tandem.Networks(
    encoder=lambda example, key: eqx.nn.Linear(example.size, 16, key=key),
    critic=critic,
    critic_optimiser=optax.adamw(1e-3),
)
tandem.train(tandem.TD3(), "Pendulum-v1", steps=1_000, networks=networks, out="runs/own")
policy = tandem.load("runs/own", networks=networks)
