"""Converts a policy, verifies the result against it, and only then writes the file."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tandem import storage
from tandem.errors import ExportError, SettingError
from tandem.exporters.signature import PolicySignature, TensorSpec, build_signature
from tandem.policy import Policy, validate_policy
from tandem.settings import validate_value
from tandem.spaces.actions import ContinuousActionCodec
from tandem.spaces.casting import subtract_offset

# In half-ranges for continuous actions, and in log-probability for discrete ones.
TOLERANCE = 1e-5
VERIFICATION_BATCH_SIZES = 1, 7, 64


@dataclass(frozen=True)
class Export:
    """The result of `export`.

    Attributes:
        path: The ONNX file.
        inputs: The name, shape and dtype of each input.
        outputs: The name, shape and dtype of each output.
        error: The largest difference from the policy in verification, in half-ranges.
    """

    path: Path
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    error: float


def export(policy: Policy, out: str | os.PathLike[str], *, mask: bool | None = None) -> Export:
    """Write the deterministic policy as ONNX, from raw observations to the environment's actions.

    Args:
        policy: The policy. EfficientZero exports its policy head, without search.
        out: The `.onnx` file to write.
        mask: Whether the file has a `mask` input. By default it has one if training had masks.
            A mask in `observation["action_mask"]` is always applied, and needs no such input.

    Raises:
        ExportError: Conversion failed, or the converted policy acts differently.
        StorageError: `out` cannot be written.
    """
    from tandem.exporters.conversion import convert_policy  # It needs an extra.

    policy = validate_policy(policy).without_search()
    path = storage.prepare_output_file(out, ".onnx")
    mask = validate_value("mask", mask, bool | None)
    has_mask = policy.origin.masked if mask is None else mask
    if has_mask and not policy.spaces.actions.mask_size:
        raise SettingError(
            f"mask=True needs discrete actions, and the action space is {policy.spaces.action}."
        )
    signature = build_signature(policy, has_mask)
    model = convert_policy(signature)
    rng, errors = np.random.default_rng(0), []
    for batch_size in VERIFICATION_BATCH_SIZES:
        arrays = signature.sample_inputs(batch_size, rng)
        names = [spec.name for spec in signature.inputs]
        outputs = model.compute_outputs(dict(zip(names, arrays, strict=True)))
        errors.append(_measure_error(signature, arrays, outputs))
    error = float(np.max(errors))
    if not error <= TOLERANCE:
        raise ExportError(
            f"In onnxruntime the actions differ from the policy's by {error:.2g} of a half-range, "
            f"and the limit is {TOLERANCE:g}, so nothing was written. If the policy amplifies "
            "rounding errors, train it with dtype set to float64."
        )
    storage.write_atomically(path, model.data)
    return Export(path, signature.inputs, model.outputs, error)


def _measure_error(
    signature: PolicySignature, inputs: list[np.ndarray], actual: list[np.ndarray]
) -> float:
    """Return the largest difference between the `actual` outputs and the policy's for `inputs`."""
    policy, codec = signature.policy, signature.spaces.actions
    observations = signature.encode_inputs(*inputs)
    rows = signature.select_actions(observations)
    expected = [np.asarray(output) for output in signature.decode_outputs(rows)]
    for actual_output, expected_output in zip(actual, expected, strict=True):
        if (
            actual_output.shape != expected_output.shape
            or actual_output.dtype != expected_output.dtype
        ):
            return np.inf
    if not isinstance(codec, ContinuousActionCodec):
        normalise: Callable = policy.normaliser
        distribution = policy.actor.get_distribution(normalise(observations))
        assert distribution is not None
        actual_rows = codec.encode(actual[0]).reshape(rows.shape)
        return float((distribution.log_prob(rows) - distribution.log_prob(actual_rows)).max())
    # Far from zero, one unit in the last place of an action may exceed the tolerance.
    spacing = np.spacing(abs(expected[-1])) if expected[-1].dtype.kind == "f" else 1
    differences = (abs(subtract_offset(actual[-1], expected[-1])) - spacing).clip(0)
    half_range = np.where(codec.half_range, codec.half_range, 1).reshape(codec.space.shape)
    return float((differences / half_range).max())
