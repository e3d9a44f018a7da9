"""The optimizer onnxsim."""

from ..importer import Importer
from ..optimizer import Optimizer, printed_calls


class OnnxSim(Optimizer):
    def __init__(self) -> None:
        import onnxsim

        self.optimize = lambda model: onnxsim.simplify(model)[0]


IMPORTER = Importer(
    name="onnxsim",
    adapter=OnnxSim,
    module="onnxsim",
    distributions=r"onnxsim",
    tracker="https://github.com/onnxsim/onnxsim/issues",
    position=12,
    test=printed_calls("onnxsim", "simplify(model)[0]"),
)
