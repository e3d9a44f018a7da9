"""The optimizer onnxoptimizer."""

from ..importer import Importer
from ..optimizer import Optimizer, printed_calls


class OnnxOptimizer(Optimizer):
    def __init__(self) -> None:
        import onnxoptimizer

        self.optimize = onnxoptimizer.optimize


IMPORTER = Importer(
    name="onnxoptimizer",
    adapter=OnnxOptimizer,
    module="onnxoptimizer",
    distributions=r"onnxoptimizer",
    tracker="https://github.com/onnx/optimizer/issues",
    position=13,
    test=printed_calls("onnxoptimizer", "optimize(model)"),
)
