"""A failure names the line that a maintainer would open, whoever built the importer and wherever it lies."""

import importlib
import linecache
import sys

import pytest

from conformance.worker import sites, tracebacks

OPENVINO = """RuntimeError: Exception from src/inference/src/cpp/core.cpp:105:
Check 'false' failed at src/frontends/common_translators/src/unconverted_ops_report.cpp:150:
-- Add-14 with a message:
While validating ONNX node '<Node(Add): y>': Check 'merge' failed at src/core/include/eltwise.hpp:26:
-- Pad-18 with a message:
Check 'rank' failed at src/core/include/pad.hpp:57:"""
FALLBACK = """Check 'newNode' failed at src/plugins/intel_cpu/src/node.cpp:1627:
Exception from src/plugins/intel_cpu/src/nodes/convert.cpp:61:
Exception from src/plugins/intel_cpu/src/nodes/reference.cpp:36:
Cannot fallback on ngraph reference implementation."""
PANIC = """thread '<unnamed>' ({}) panicked at {}:124:63:
index out of bounds
thread '<unnamed>' ({}) panicked at /rustc/b940084d/library/core/src/panicking.rs:225:5:"""


@pytest.mark.parametrize(
    ("spellings", "site", "function"),
    [
        ([OPENVINO, OPENVINO.replace("/", "\\")], "src/core/include/eltwise.hpp:26", ""),
        ([FALLBACK, FALLBACK.replace("/", "\\")], "src/plugins/intel_cpu/src/nodes/convert.cpp:61", ""),
        (
            [
                "OpenCV(5.1.0) /io/opencv/modules/dnn/src/layers/a.cpp:198: error: (-2:Unspecified error) in function "
                "'virtual bool cv::dnn::A::shapes(const std::vector<cv::MatShape>&) const'\n> size",
                r"OpenCV(5.1.0) D:\a\opencv-python\opencv\modules\dnn\src\layers\a.cpp:198: error: (-2:Unspecified "
                "error) in function 'bool __cdecl cv::dnn::A::shapes(const class std::vector<struct cv::MatShape> &)'",
            ],
            "modules/dnn/src/layers/a.cpp:198",
            "shapes",
        ),
        (
            [
                "FAIL : /onnxruntime_src/onnxruntime/core/cpu/ops.cc:1345 onnxruntime::BitShift<T>::BitShift(const "
                "onnxruntime::OpKernelInfo&) [with T = unsigned char] Invalid direction",
                r"FAIL : N:\_work\1\s\onnxruntime\core/cpu/ops.cc:1345 onnxruntime::BitShift<unsigned char>::BitShift "
                "Invalid direction (UP)",
            ],
            "onnxruntime/core/cpu/ops.cc:1345",
            "BitShift",
        ),
        (
            [
                "/onnxruntime_src/onnxruntime/core/cpu/llm.h:68 onnxruntime::common::Status onnxruntime::llm::Shapes("
                "const onnxruntime::Tensor*) Q->Shape()[3] was false.",
                r"N:\_work\1\s\onnxruntime\core/cpu/llm.h:68 onnxruntime::llm::Shapes Q->Shape()[3] was false.",
            ],
            "onnxruntime/core/cpu/llm.h:68",
            "Shapes",
        ),
        (
            [
                "OpenCV(4.10.0) /io/modules/dnn/src/a.cpp:1057: error: (-2:Unspecified error) in function 'handleNode'"
                "\n> parse error: OpenCV(4.10.0) /io/modules/dnn/src/a.cpp:9: error: DNN/ONNX: no in function 'slice'"
            ],
            "modules/dnn/src/a.cpp:9",
            "slice",
        ),
        (
            ["a.cpp:12 parseNode unknown input\na.cpp:7 parseModel the model cannot be loaded by the DNN engine."],
            "a.cpp:12",
            "parseNode",
        ),
        (["Status Message: col2im.cc:92 Compute 'input' dim[2] (8) does not match"], "col2im.cc:92", "Compute"),
        (['File "/home/me/src/tvm/src/relay/op/../op/nn.cc", line 7\nTVMError: no'], "src/relay/op/nn.cc:7", ""),
    ],
)
def test_a_native_message_gives_one_site_on_every_system(spellings, site, function):
    for message in spellings:
        frame = sites.frames_of_refusal(message)[-1]
        assert (frame.site, frame.anchor) == (site, ":".join(filter(None, [site.partition(":")[0], function])))


def test_a_panic_gives_its_own_place_and_the_same_trace_each_time():
    registry = "/root/.cargo/registry/src/index-1949cf8c/ndarray-0.17.2/src/lib.rs"
    logs = [PANIC.format(41, registry, 41), PANIC.format(977, "C:" + registry.replace("/", "\\"), 977)]
    assert {(frame.site, frame.anchor) for log in logs for frame in sites.frames_of_death(log)} == {
        ("ndarray-0.17.2/src/lib.rs:124", "ndarray/src/lib.rs")
    }
    assert sites.log_as_trace(logs[0]) == sites.log_as_trace(logs[1])
    assert "cargo" not in sites.log_as_trace(logs[0])


def test_a_warning_before_a_crash_is_not_its_site():
    assert sites.frames_of_death("[ WARN:0@0.4] global importer.cpp:621 parse odd attribute\ndouble free") == []


FRONTEND = """
import numpy as np


class Value:
    def __getattr__(self, name):
        raise AttributeError(name)


class Converter:
    def convert(self, fault):
        if fault == "raise":
            raise ValueError("bad axis", fault)
        if fault == "numpy":
            np.broadcast_shapes((2,), (3,))
        if fault == "protocol":
            return Value().size
        return through_ffi()


def through_ffi():
    return _ffi_api.Build()


def load(fault):
    try:
        return Converter().convert(fault)
    except ValueError as error:
        raise RuntimeError("conversion failed") from error
    except Exception as error:
        raise error
"""


@pytest.fixture
def failure(tmp_path, monkeypatch):
    """Checks a toy importer out into a new folder, and returns where it fails."""

    def fail(fault, source=FRONTEND):
        root = tmp_path / f"my checkout {len(list(tmp_path.iterdir()))}" / "python"
        (root / "toy").mkdir(parents=True)
        (root / "toy" / "__init__.py").touch()
        (root / "toy" / "frontend.py").write_text(source)
        monkeypatch.syspath_prepend(root)
        try:
            importlib.import_module("toy.frontend").load(fault)
        except Exception as error:
            error.__traceback__ = error.__traceback__.tb_next
            found = tracebacks.locate(error, str(error))
        del sys.modules["toy"], sys.modules["toy.frontend"]
        line = int(found["site"].removeprefix("toy/frontend.py:"))
        return found | {"source": linecache.getline(str(root / "toy" / "frontend.py"), line).strip()}

    return fail


@pytest.mark.parametrize(
    ("fault", "source"),
    [
        ("raise", 'raise ValueError("bad axis", fault)'),
        ("numpy", "np.broadcast_shapes((2,), (3,))"),
        ("protocol", "return Value().size"),
        ("ffi", "return through_ffi()"),
    ],
)
def test_the_site_is_the_deepest_frame_that_is_about_the_cause(failure, tmp_path, fault, source):
    found = failure(fault)
    assert (found["source"], found["anchor"]) == (source, f"toy/frontend.py:Converter.convert:{source}")
    assert source in found["trace"] and tmp_path.name not in found["trace"] and sys.prefix not in found["trace"]
    assert failure(fault) == found


def test_the_anchor_survives_moved_and_rewrapped_lines(failure):
    wrapped = FRONTEND.replace('("bad axis", fault)', '(  # why\n    "bad axis",\n    fault,\n)')
    before, after = failure("raise"), failure("raise", "# A licence.\n" * 9 + wrapped)
    assert before["site"] != after["site"] and before["anchor"] == after["anchor"]


def test_a_native_frame_counts_unless_it_is_the_systems_or_the_ffis():
    names = {"inner": lambda: [].pop()}
    for file in (r"D:\a\tvm\src\ffi\dtype.cc", "thread.c", r"D:\a\tvm\src\relax\op.cc", "frontend.py"):
        exec(compile("def inner(call=inner): call()", file, "exec"), names)
    with pytest.raises(IndexError) as caught:
        names["inner"]()
    entry = caught.tb
    while not entry.tb_frame.f_code.co_filename.endswith("dtype.cc"):
        entry = entry.tb_next
    entry.tb_next = None
    assert tracebacks.locate(caught.value, "")["site"] == "src/relax/op.cc:1"


@pytest.mark.parametrize(
    ("statement", "known"),
    [("raise OSError('no')", True), ("{}['mode']", True), ("int('a call into native code')", False)],
)
def test_the_one_line_by_which_a_plug_in_calls_native_code_is_no_site(tmp_path, statement, known):
    (file := tmp_path / "adapter.py").write_text(f"def load():\n    {statement}\n")
    exec(compile(file.read_text(), file, "exec"), names := {})
    with pytest.raises((OSError, KeyError, ValueError)) as caught:
        names["load"]()
    found = tracebacks.locate(caught.value.with_traceback(caught.tb.tb_next), "")
    assert found.get("site") == ("adapter.py:2" if known else None)
