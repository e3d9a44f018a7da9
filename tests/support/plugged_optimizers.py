"""Optimizers as a user writes them, each with one fault or none."""

import onnx


class Idle:
    def optimize(self, model):
        model.producer_name = "idle"
        return onnx.shape_inference.infer_shapes(model)


class Faulty:
    """Does what the name of the graph says."""

    def optimize(self, model):
        graph, node = model.graph, model.graph.node[0]
        if graph.name == "drops_input":
            del graph.input[1]
        elif graph.name == "swaps_operator":
            node.op_type = "Abs"
        elif graph.name == "renames_output":
            graph.output[0].name = node.output[0] = "z"
        elif graph.name == "pins_dim":
            graph.input[0].type.tensor_type.shape.dim[0].dim_value = 2
        elif graph.name == "dangles":
            node.input[0] = "nowhere"
        elif graph.name == "outruns_runtime":
            model.opset_import[0].version, model.ir_version = onnx.defs.onnx_opset_version(), onnx.IR_VERSION
        elif graph.name == "invents_opset":
            model.opset_import[0].version = 99
        elif graph.name == "outruns_both":
            node.domain = "elsewhere"
            model.opset_import.add(domain="elsewhere", version=1)
        elif graph.name == "loses_function":
            del model.functions[:]
        elif graph.name == "raises":
            raise KeyError("x")
        elif graph.name == "returns_nothing":
            return None
        return model
