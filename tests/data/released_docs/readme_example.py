import tandem

run = tandem.train(tandem.SAC(), "Pendulum-v1", steps=10_000, seed=0, out="runs/pendulum")
policy = tandem.load("runs/pendulum")
action = policy([1.0, 0.0, 0.0])  # NumPy, in the environment's own units
print(tandem.evaluate(policy, "Pendulum-v1", episodes=10).mean)
