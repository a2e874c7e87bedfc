import tandem

result = tandem.sweep(tandem.PPO(), "CartPole-v1", 2_000, seeds=2, out="runs/cartpole")
print([run.score for run in result.runs], result.failed)
tandem.report("runs/cartpole", "report.html")
