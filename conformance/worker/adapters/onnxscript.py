"""The optimizer of onnxscript."""

from ..importer import Importer
from ..optimizer import Optimizer, printed_calls


class OnnxScript(Optimizer):
    def __init__(self) -> None:
        import onnxscript.optimizer

        self.optimize = onnxscript.optimizer.optimize

    def describe(self, error: BaseException) -> str:
        """Returns the message of the root cause, since each pass wraps an error in one that names only the pass."""
        return self.describe(error.__cause__) if error.__cause__ else super().describe(error)


IMPORTER = Importer(
    name="onnxscript",
    adapter=OnnxScript,
    module="onnxscript",
    distributions=r"onnxscript",
    tracker="https://github.com/microsoft/onnxscript/issues",
    position=14,
    test=printed_calls("onnxscript.optimizer", "optimize(model)"),
)
