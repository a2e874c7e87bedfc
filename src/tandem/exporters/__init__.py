"""Export a policy as an ONNX file that runs without tandem."""
