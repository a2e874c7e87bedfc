import numpy as np
import onnxruntime

import tandem

run = tandem.train(tandem.SAC(), "Pendulum-v1", steps=100)
tandem.export(run.policy, "policy.onnx")

session = onnxruntime.InferenceSession("policy.onnx")  # from here on, tandem is not needed
print(session.run(None, {"observation": np.float32([[1, 0, 0]])})[0])
