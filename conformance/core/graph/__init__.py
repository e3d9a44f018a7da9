"""Walking, typing and editing ONNX graphs, on the protos of the onnx package."""
