"""Neural networks. With NumPy weights and inputs they run in NumPy, so acting compiles nothing.

They are plain dataclass pytrees, because a method lookup on an Equinox module takes about as long
as one forward pass of these networks. The names of non-static fields are stored array keys.

Inference code uses `x.shape[0]` rather than `len(x)`, since an export's batch size is symbolic.
"""
