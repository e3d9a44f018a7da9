"""The optimizer onnxslim."""

from ..importer import Importer
from ..optimizer import Optimizer, printed_calls


class OnnxSlim(Optimizer):
    def __init__(self) -> None:
        import onnxslim

        self.optimize = onnxslim.slim


IMPORTER = Importer(
    name="onnxslim",
    adapter=OnnxSlim,
    module="onnxslim",
    distributions=r"onnxslim",
    tracker="https://github.com/inisis/OnnxSlim/issues",
    position=11,
    test=printed_calls("onnxslim", "slim(model)"),
)
