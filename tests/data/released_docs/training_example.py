import tandem


def watch(report):
    print(report.steps, report.eval_return, report.metrics["entropy"])
    return report.seconds > 2


tandem.train(tandem.SAC(), "Pendulum-v1", callback=watch, progress=False)
