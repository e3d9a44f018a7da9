"""A broadcast beside a ConvTranspose, whose other operand has gained unknown dims."""

import numpy as np

from conformance.authoring import Draw, Example, family, model

DIMS = {"static": "1,4,8,6", "symbolic": "N,4,H,W", "unknown": "?,4,?,?"}


def _conv(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    """3 by 3, padded to keep the size."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwij,mcij->nmhw", windows, w)


def _doubled(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    """2 by 2 at stride 2, so that no two inputs overlap."""
    n, _, height, width = x.shape
    return np.einsum("nchw,cmij->nmhiwj", x, w).reshape(n, -1, 2 * height, 2 * width)


@family(
    "regressions/conv-transpose",
    add=("no_add", "add_before", "add_after"),
    operand=("", "per_channel", "full_size"),
    weights=("constant_weights", "runtime_weights", "symbolic_weights"),
    dims=DIMS,
    where=lambda p: (p["add"] == "no_add") == (p["operand"] == ""),
    quick=lambda p: p["weights"] == "constant_weights" or (p["add"], p["operand"]) == ("add_after", "full_size"),
)
def conv_transpose(draw: Draw, add: str, operand: str, weights: str, dims: str) -> Example:
    channels, scale = (5, 1) if add == "add_before" else (6, 2)
    other = draw.array([1, channels, 8 * scale, 6 * scale] if operand == "full_size" else [channels, 1, 1])
    kernels = {"w": draw.array([5, 4, 3, 3], "f32", -0.5, 0.5), "wt": draw.array([5, 6, 2, 2], "f32", -0.5, 0.5)}
    declared = {
        "constant_weights": "",
        "runtime_weights": ", float[5,4,3,3] w, float[5,6,2,2] wt",
        "symbolic_weights": ", float[M,4,KH,KW] w, float[M,6,2,2] wt",
    }[weights]
    graph = f"""
    conv_transpose (float[{DIMS[dims]}] x{declared}) => (float[{"1,6,16,12" if dims == "static" else "?,6,?,?"}] y) {{
        c = Conv <pads = [1, 1, 1, 1]> (x, w)
        {"s = Add (c, other)" if add == "add_before" else ""}
        {"t" if add == "add_after" else "y"} = ConvTranspose <strides = [2, 2], kernel_shape = [2, 2]>
            ({"s" if add == "add_before" else "c"}, wt)
        {"y = Add (t, other)" if add == "add_after" else ""}
    }}"""

    def statement(x: np.ndarray, *_: np.ndarray) -> np.ndarray:
        before, after = (other if add == place else 0 for place in ("add_before", "add_after"))
        return _doubled(_conv(x, kernels["w"]) + before, kernels["wt"]) + after

    # A static full-size operand fixes H and W, so only the batch can change.
    second = [2, 4, 8, 6] if operand == "full_size" else [2, 4, 5, 7]
    shapes = [[1, 4, 8, 6]] if dims == "static" else [[1, 4, 8, 6], second]
    inputs = [{"x": draw.array(shape), **(kernels if declared else {})} for shape in shapes]
    constants = ({} if declared else kernels) | ({"other": other} if operand else {})
    return Example(model(graph, 11, constants), inputs, statement)
