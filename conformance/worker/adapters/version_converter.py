"""onnx's version converter, to the newest opset that onnxruntime runs."""

from ..importer import Importer
from ..optimizer import Optimizer, printed_calls


class VersionConverter(Optimizer):
    refusals = r"No Adapter|No Previous Version"

    def __init__(self) -> None:
        import onnx.version_converter

        opset = min(28, onnx.defs.onnx_opset_version())
        self.settings = {**self.settings, "target opset": opset}
        self.optimize = lambda model: onnx.version_converter.convert_version(model, opset)


IMPORTER = Importer(
    name="version-converter",
    adapter=VersionConverter,
    module="onnx",
    distributions=r"onnx(-weekly)?",
    tracker="https://github.com/onnx/onnx/issues",
    position=15,
    test=printed_calls("onnx.version_converter", "convert_version(model, 28)"),
)
