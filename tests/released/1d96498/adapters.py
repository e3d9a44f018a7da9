"""An importer on two nights, written against the released contract for plug-ins."""

import onnx
import onnxruntime


class Tonight:
    """Its Sub adds."""

    def load(self, path):
        model = onnx.load(path)
        for node in model.graph.node:
            self.spoil(node)
        return onnxruntime.InferenceSession(model.SerializeToString())

    def run(self, session, inputs):
        return session.run(None, inputs)

    def spoil(self, node):
        if node.op_type == "Sub":
            node.op_type = "Add"


class LastNight(Tonight):
    """It lacks Neg."""

    def spoil(self, node):
        if node.op_type == "Neg":
            raise NotImplementedError("Neg is not implemented")
