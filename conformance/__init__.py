"""A cross-platform conformance test suite for ONNX importers. The public API is `conformance.authoring`."""

import os

__version__ = "0.2.0"

# The driver imports neither onnxruntime nor OpenVINO, but a user's case definitions may, and both send
# telemetry from the moment of import. Workers get the same variables.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}
os.environ.update(NO_TELEMETRY)
