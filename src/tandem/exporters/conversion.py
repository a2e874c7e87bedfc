"""Converts a policy's signature to an ONNX model. Importing it needs the `export` extra."""

from collections.abc import Callable, Sequence
from importlib.metadata import version

import jax
import numpy as np

from tandem.errors import Error, ExportError, require_extra
from tandem.exporters.metadata import format_metadata
from tandem.exporters.signature import PolicySignature, TensorSpec
from tandem.ops.arrays import Array

OPSET = 21


def _build_installation_error(cause: Exception) -> ExportError:
    return ExportError(
        f"The ONNX converter does not work with JAX {version('jax')} in this Python environment "
        f"({type(cause).__name__}: {cause}). The policy is not the cause. "
        'In tandem\'s directory, install matching versions with: pip install ".[export]"'
    )


try:
    with require_extra("export"):
        import jax2onnx
        import onnx
        import onnxruntime
except Error:
    raise
except Exception as import_error:
    raise _build_installation_error(import_error) from import_error


class OnnxModel:
    """A converted function, loaded in onnxruntime.

    Attributes:
        data: The serialised model.
        outputs: The model's outputs.
    """

    def __init__(self, model: onnx.ModelProto):
        self.data: bytes = model.SerializeToString()
        self.outputs = [_describe_value(value) for value in model.graph.output]
        options = onnxruntime.SessionOptions()
        self._session = onnxruntime.InferenceSession(self.data, options, ["CPUExecutionProvider"])

    def compute_outputs(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Run the model on `inputs`, by name."""
        try:
            return self._session.run(None, inputs)
        except Exception as cause:  # onnxruntime's errors have no common base class.
            raise ExportError(
                f"onnxruntime cannot run the converted policy ({cause}). "
                "Deploy the policy file instead."
            ) from cause


def convert_policy(signature: PolicySignature) -> OnnxModel:
    """Convert `signature`, or raise an `ExportError` that names the cause."""
    origin, metadata = signature.policy.origin, format_metadata(signature.policy)
    try:
        model = _convert_function(
            signature, signature.inputs, signature.output_names, origin.algorithm
        )
        onnx.helper.set_model_props(model, {"tandem": metadata})
        model.producer_name, model.producer_version = "tandem", version("tandem-rl")
        return OnnxModel(model)
    except Exception as cause:
        _require_working_converter()
        remedy = "Deploy the policy file instead."
        if origin.networks:
            remedy = "Build your networks from other operations, or deploy the policy file."
        raise ExportError(
            f"jax2onnx {version('jax2onnx')} cannot convert this policy to ONNX "
            f"({type(cause).__name__}: {cause}). {remedy}"
        ) from cause


def _require_working_converter() -> None:
    """Convert a trivial function, because jax2onnx imports its plugins and flax on first use."""
    inputs = [TensorSpec("input", ("batch", 1), np.dtype(np.float32))]
    try:
        OnnxModel(_convert_function(lambda array: (-array,), inputs, ["output"], "negate"))
    except Exception as cause:
        raise _build_installation_error(cause) from cause


def _convert_function(
    function: Callable[..., tuple[Array, ...]],
    inputs: Sequence[TensorSpec],
    output_names: list[str],
    model_name: str,
) -> onnx.ModelProto:
    scope = jax.export.SymbolicScope()
    abstract_inputs = [
        jax.ShapeDtypeStruct(
            jax.export.symbolic_shape(",".join(map(str, spec.shape)), scope=scope), spec.dtype
        )
        for spec in inputs
    ]
    # Indices and centred inputs need 64 bits. Other floats keep the policy's precision.
    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"):
        traced = jax.make_jaxpr(function)(*abstract_inputs)
        model = jax2onnx.to_onnx(
            lambda *arrays: jax.core.eval_jaxpr(traced.jaxpr, traced.consts, *arrays),
            abstract_inputs,
            model_name=model_name,
            opset=OPSET,
            input_names=[spec.name for spec in inputs],
            output_names=output_names,
        )
    _remove_unused_constants(model.graph)
    return model


def _remove_unused_constants(graph: onnx.GraphProto) -> set[str]:
    """Remove constants that onnxruntime would warn of, and return the names that `graph` uses."""
    used_names = {value.name for value in graph.output}
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and used_names.isdisjoint(node.output):
            del graph.node[index]
            continue
        used_names.update(node.input)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                used_names |= _remove_unused_constants(attribute.g)
    for index, initializer in reversed(list(enumerate(graph.initializer))):
        if initializer.name not in used_names:
            del graph.initializer[index]
    return used_names


def _describe_value(value: onnx.ValueInfoProto) -> TensorSpec:
    tensor = value.type.tensor_type
    shape = tuple(axis.dim_param or axis.dim_value for axis in tensor.shape.dim)
    return TensorSpec(value.name, shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
