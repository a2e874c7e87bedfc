"""Act with an exported policy, using only onnxruntime and NumPy.

python run_onnx.py policy.onnx 1.0 0.0 0.0
"""

import sys

import numpy as np
import onnxruntime

model_path, *observation = sys.argv[1:]
session = onnxruntime.InferenceSession(model_path)
batch = np.array([observation], np.float32)
actions, *_ = session.run(None, {"observation": batch})
print(actions[0].tolist())
