import tandem

run = tandem.train(tandem.PPO(), "gymnax/CartPole-v1", steps=20_000)
print(run.score)
