import tandem

algorithm = tandem.SAC.preset("paper", learning_rate=1e-3)  # SB3's SAC(..., learning_rate=1e-3)
run = tandem.train(algorithm, "Pendulum-v1", steps=200, out="runs/like-sb3")
print(tandem.load("runs/like-sb3")([1.0, 0.0, 0.0]))
