"""OpenCV's DNN module."""

from __future__ import annotations

import os
import re
from typing import Any

from ..adapter import Adapter, BindingLimit, ExplainedOnStderr, Model
from ..elements import with_ml_dtypes
from ..importer import Importer, MessageRules, PrintedCalls
from ..wire import NARROW_BITS

_NO_ARRAY = {"string", "complex64", "complex128", *NARROW_BITS}
_INFO = 4


def _require_mat_of_4(dtype: str, rank: int | None) -> None:
    """Refuses what the binding before OpenCV 5 would quietly change: it narrows an int64, and makes columns."""
    if dtype in ("bool", "int64", "uint32", "uint64"):
        raise BindingLimit(f"pass a tensor of {dtype} before OpenCV 5")
    if rank in (0, 1):
        raise BindingLimit("pass a tensor of fewer than two dims before OpenCV 5")


def _read(path: str) -> Any:
    """Returns the net. On Windows OpenCV opens only ASCII paths, and a temporary folder may have a user's name."""
    import cv2

    if path.isascii():
        return cv2.dnn.readNetFromONNX(path)
    before = os.getcwd()
    os.chdir(os.path.dirname(path))
    try:
        return cv2.dnn.readNetFromONNX(os.path.join(".", os.path.basename(path)))
    finally:
        os.chdir(before)


class OpenCv(Adapter):
    refusals = r"Can't create layer|\(-213:"

    def __init__(self) -> None:
        import cv2

        try:  # without this, bfloat16 and float8 results come back as float32
            import ml_dtypes  # noqa: F401

            cv2.setUseExactNumpyDtypes(True)
            self.no_array = _NO_ARRAY - {"bfloat16", "float8_e4m3fn", "float8_e4m3fnuz"}
        except (ImportError, AttributeError):
            self.no_array = _NO_ARRAY

    def load(self, model: Model) -> Any:
        import cv2

        net = _read(model.path())
        if net.empty():
            # OpenCV 5 catches the error of a node, and logs it at the level INFO only.
            logging = getattr(cv2.utils, "logging", cv2)
            usual = logging.setLogLevel(_INFO)
            try:
                _read(model.path())
            finally:
                logging.setLogLevel(usual)
            raise ExplainedOnStderr("readNetFromONNX returned an empty net")
        return net

    def describe(self, error: BaseException) -> str:
        """Keeps from a log the first error that OpenCV caught, or else each of its warnings once."""
        start, *parts = re.split(r"\[ ?(INFO|WARN|ERROR):.*?\] global ", super().describe(error))
        log = "".join(parts[1::2])
        caught = re.search(r"(?s)DNN/ONNX: error '(.*?)[\s>]*' occurred when processing node '.*?' \((\w+)\)", log)
        if caught and "Unsupported operations:" not in log:
            return f"{start}{caught[1]} [at {caught[2]}]"
        warnings = (text.strip() for level, text in zip(parts[::2], parts[1::2]) if level != "INFO")
        return start + "\n".join(dict.fromkeys(warnings))

    def run(self, net: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        import cv2

        for port in model.inputs + model.outputs:
            if port.kind.endswith(("sequence", "map")) or port.dtype in self.no_array:
                raise BindingLimit(f"pass a {port.kind} of {port.dtype}")
        before_5 = int(cv2.__version__.split(".")[0]) < 5
        for name, value in inputs.items():
            if value is None:
                raise BindingLimit("take an empty optional")
            if before_5:
                _require_mat_of_4(value.dtype.name, value.ndim)
                if value.ndim == 3:  # a plain array would be read as an image with channels
                    if not hasattr(cv2, "Mat"):
                        raise BindingLimit("take a tensor of three dims without cv2.Mat")
                    value = cv2.Mat(value, wrap_channels=False)
            net.setInput(with_ml_dtypes(value), name)
        results = list(net.forward([port.name for port in model.outputs]))
        if before_5:
            for port in model.outputs:
                _require_mat_of_4(port.dtype, port.rank)
            if any(result is None for result in results):
                raise BindingLimit("return an empty tensor before OpenCV 5", of_output=True)
        return results


IMPORTER = Importer(
    name="opencv",
    adapter=OpenCv,
    module="cv2",
    distributions=r"opencv((-contrib)?-python.*)?",
    tracker="https://github.com/opencv/opencv/issues",
    by_default=True,
    position=3,
    variables=(("OPENCV_FOR_THREADS_NUM", "1"),),
    messages=MessageRules(
        noise=r"OpenCV\([^)]*\)|in function '[^']*'",
        details=r"^\w+: readNetFromONNX returned an empty net: |\berror: |\(-\d+:[^)]*\)|\bCV_\w+"
        r"|\bwhere\s*>.*|(?<=during forward).*",
        missing_operator=r"Unsupported operations:|Can't create layer",
        own_node=r"layer '[^']*' \(",
        causes=(
            ("unknown element type", r"unsupported datatype '|Unsupported data type: .*getMatFromTensor"),
            ("block layout expected", r"layout == DATA_LAYOUT_BLOCK"),
        ),
        shared_files=r"modules/core/|modules/dnn/(?:include|src/net_impl)|onnx_importer2.cpp:parseModel",
        glue_files=r"cv2/",
        source_roots=r"modules/\w+/(?:src|include)/.*",
    ),
    test=PrintedCalls(
        imports="import cv2",
        build="net = cv2.dnn.readNetFromONNX(path)\nassert not net.empty()",
        run="for name, value in inputs.items():\n    net.setInput(value, name)\n"
        "outputs = net.forward([output.name for output in model.graph.output])",
    ),
)
