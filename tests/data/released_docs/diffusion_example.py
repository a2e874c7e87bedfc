import tandem

teacher = tandem.train(tandem.SAC(), "Pendulum-v1", steps=100).policy
tandem.record(teacher, "Pendulum-v1", "demos", episodes=2)
clone = tandem.train(tandem.QSM(clone_updates=200), "Pendulum-v1", steps=0, demos="demos")
print(clone.score)
