"""What `check` takes, what it refuses in one line, and the inputs that it invents."""

import os
import sys
import tracemalloc
from argparse import Namespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from conformance.authoring.models import model
from conformance.cli import main
from conformance.core.errors import SuiteError
from conformance.core.graph.edit import copy_of
from conformance.core.graph.walk import graphs_of
from conformance.core.skeleton import array_of
from conformance.corpus import limits
from conformance.debugging.model import inputs, loading
from conformance.debugging.model.overrides import Overrides, overrides_of

TEXT = '<ir_version: 8, opset_import: ["" : 17]>\n# {{{ é\ng (float[N,2] x) => (float[N,2] y) {\n y = Relu(x)\n}\n'
WEIGHTED = model("g (float[N,64] x) => (float[N,80] y) { y = MatMul(x, w) }", 17, {"w": np.ones((64, 80), "f")})
WHOLE = WEIGHTED.SerializeToString()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def external(location, dims=(64, 80), **entries):
    proto = copy_of(WEIGHTED)
    tensor = proto.graph.initializer[0]
    tensor.CopyFrom(TensorProto(name="w", dims=dims, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL))
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=value)
    return proto.SerializeToString()


def nested(depth):
    body = "y = Identity(x)"
    for _ in range(depth):
        body = f"y = If(c) <then_branch = t () => (y) {{ {body} }}, else_branch = e () => (y) {{ y = Neg(x) }}>"
    return f'<ir_version: 8, opset_import: ["" : 17]> g (bool c, float x) => (float y) {{ {body} }}'.encode()


def doubling(levels):
    functions = [
        f'<domain: "f", opset_import: ["f" : 1]> F{n} (a) => (c) {{ b = f.F{n + 1}(a) \n c = f.F{n + 1}(b) }}'
        for n in range(levels)
    ]
    return model("g (float x) => (float y) { y = f.F0(x) }", 17, functions=functions).SerializeToString()


def field(number, content):
    size, varint = len(content), b""
    while size > 127:
        size, varint = size >> 7, varint + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + varint + bytes([size]) + content


def too_deep_for_protobuf():
    graph = b""
    for _ in range(200):
        graph = field(1, field(5, field(6, graph)))
    return b"\x08\x08" + field(7, graph)


BAD = {
    "empty": ("m.onnx", b"", "is empty"),
    "truncated": ("m.onnx", WHOLE[: len(WHOLE) // 2], "is truncated"),
    "cut before its opsets": ("m.onnx", WHOLE[:-6], "is truncated"),
    "a page": ("m.onnx", b"<!DOCTYPE html><html>Not found</html>", "is no ONNX model"),
    "a zip": ("m.onnx", b"PK\x03\x04" + bytes(range(256)), "is no ONNX model"),
    "a tensor": ("m.onnx", WEIGHTED.graph.initializer[0].SerializeToString(), "no ONNX model"),
    "no UTF-8": ("m.onnx", WHOLE.replace(b"MatMul", b"Mat\xfful"), "no UTF-8"),
    "data against dims": ("m.onnx", WHOLE.replace(b"\x08\x40\x08\x50", b"\x08\x02\x08\x50"), "does not fit it"),
    "pointer": ("m.onnx", POINTER, "Git LFS pointer"),
    "data missing": ("m.onnx", external("gone.bin"), "'gone.bin', which is missing"),
    "data is a pointer": ("m.onnx", external("pointer.bin"), "Git LFS pointer"),
    "data cut short": ("m.onnx", external("w.bin", offset="8"), "w.bin is truncated"),
    "data above": ("m.onnx", external("../outside.bin"), "outside its folder"),
    "data above, Windows": ("m.onnx", external("a\\..\\..\\outside.bin"), "outside its folder"),
    "data on a drive": ("m.onnx", external("C:w.bin"), "outside its folder"),
    "negative offset": ("m.onnx", external("w.bin", offset="-1"), "no valid place"),
    "huge tensor": ("m.onnx", external("w.bin", dims=(1 << 40, 1 << 40)), "above the limit of 64 GiB"),
    "doubling functions": ("m.onnx", doubling(22), "more than 2,000,000 nodes"),
    "deep binary": ("m.onnx", too_deep_for_protobuf(), "more than 24 deep"),
    "deep text": ("m.onnxtxt", nested(limits.NESTING + 1), "more than 24 deep"),
    "very deep text": ("m.onnxtxt", nested(2000), "more than 24 deep"),
    "bad text": ("m.onnxtxt", TEXT.replace("=>", "->").encode(), "line: 3"),
    "binary as text": ("m.onnxtxt", WHOLE, "is no text"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_gets_one_line_and_nothing_is_written(kind, tmp_path, capsys, monkeypatch):
    name, content, cause = BAD[kind]
    (tmp_path / "in").mkdir()
    files = {f"in/{name}": content, "in/w.bin": bytes(20480), "outside.bin": bytes(20480), "in/pointer.bin": POINTER}
    for path, data in files.items():
        (tmp_path / path).write_bytes(data)
    monkeypatch.chdir(tmp_path)
    assert main(["check", f"in/{name}"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and cause in err
    assert {p.relative_to(tmp_path).as_posix(): p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()} == files


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
def test_an_oversized_file_is_refused_unread(tmp_path):
    (tmp_path / "m.onnx").touch()
    os.truncate(tmp_path / "m.onnx", limits.FILE_BYTES + 1)
    tracemalloc.start()
    with pytest.raises(SuiteError, match="above the limit of 2 GiB"):
        loading.load(tmp_path / "m.onnx", tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_links_are_followed_as_in_a_hubs_cache_and_nowhere_else(tmp_path):
    for folder in ("blobs", "snapshot", "scratch"):
        (tmp_path / folder).mkdir()
    (tmp_path / "blobs/1").write_bytes(external("w.bin"))
    (tmp_path / "blobs/2").write_bytes(np.full(5120, 3, "f").tobytes())
    (tmp_path / "snapshot/m.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/w.bin").symlink_to("../blobs/2")
    case, _ = loading.load(tmp_path / "snapshot/m.onnx", tmp_path / "scratch")
    assert (array_of(case, case.model.graph.initializer[0]) == 3).all()
    (tmp_path / "snapshot/own.onnx").write_bytes(external("w.bin"))
    with pytest.raises(SuiteError, match="outside its folder"):
        loading.load(tmp_path / "snapshot/own.onnx", tmp_path / "scratch")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_from_a_windows_editor(encoding, tmp_path):
    (tmp_path / "m.onnxtxt").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert loading.load(tmp_path / "m.onnxtxt", tmp_path)[0].model == onnx.parser.parse_model(TEXT)


def test_nesting_up_to_the_limit_is_taken(tmp_path):
    (tmp_path / "m.onnxtxt").write_bytes(nested(limits.NESTING))
    assert len(graphs_of(loading.load(tmp_path / "m.onnxtxt", tmp_path)[0].model)) == 2 * limits.NESTING + 1


def invented(proto, **options):
    graph = proto.graph
    given = overrides_of(
        Namespace(**{"shape": None, "dim": None, "input": None, "inputs": None, "expected": None} | options), graph
    )[0]
    types = {t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer}
    return next(inputs.attempts(graph, types | {value.name: value.type for value in graph.input}, given))


TOKENS = model(
    """g (int64[batch,seq] ids, int64[batch,seq] kinds, int64[batch,seq] attention_mask, int32[batch] lengths,
          float[batch,C,H,W] image) => (float[A,B,D] y) {
        flat = Flatten(ids)
        a = Gather(words, flat)
        b = Gather(two, kinds)
        c = Conv(image, kernel)
        y = Add(a, b)
    }""",
    17,
    {"words": np.ones((900, 4), "f"), "two": np.ones((2, 4), "f"), "kernel": np.ones((4, 3, 1, 1), "f")},
)


def test_inputs_follow_their_use():
    feed = invented(TOKENS)
    assert feed["ids"].shape == (2, 5) and feed["image"].shape == (2, 3, 7, 9)
    assert feed["ids"].min() >= 0 and 100 < feed["ids"].max() < 900
    assert set(feed["kinds"].flat) == {0, 1}
    assert feed["attention_mask"].tolist() == [[1, 1, 1, 1, 1], [1, 1, 1, 1, 0]]
    assert feed["lengths"].tolist() == [5, 4] and feed["lengths"].dtype == np.int32


@pytest.mark.parametrize("total", ["past_sequence_length + 1", "total_sequence_length"])
def test_a_decoders_mask_covers_its_cache(total):
    ports = f'int64[batch,sequence_length] ids, float[batch,2,past_sequence_length,4] k, int64[batch,"{total}"] mask'
    feed = invented(model(f"g ({ports}) => (float[A,B,C,D] y) {{ y = Relu(k) }}", 17))
    assert feed["mask"].shape[1] == feed["ids"].shape[1] + feed["k"].shape[2]


@pytest.mark.parametrize(
    ("ids", "options", "sizes"),
    [("n", {}, (5, 7, 12)), ("1", {}, (1, 5, 6)), ("n", {"dim": ["all=20", "n=3"]}, (3, 17, 20))],
)
def test_a_sum_of_dims_is_read_from_the_graph_whatever_their_names(ids, options, sizes):
    ports = f"int64[b,{ids}] ids, float[b,old,4] cache, int64[b,all] m"
    feed = invented(model(f"g ({ports}) => (float[b,all,4] y) {{ y = Concat<axis=1>(cache, new) }}", 17), **options)
    assert tuple(value.shape[1] for value in feed.values()) == sizes


@pytest.mark.parametrize(
    ("frames", "length"), [("[T,16]", ""), ("[B,T,16]", "[B]"), ("[T,B,16]", "[B]"), ("[B,T]", "")]
)
def test_a_length_fits_the_axis_that_it_measures(frames, length):
    proto = model(f"g (float{frames} feats, int64{length} feat_len) => (float{frames} y) {{ y = Relu(feats) }}", 17)
    assert invented(proto, dim=["T=9"])["feat_len"].max() == 9


def test_overrides_reach_the_inputs_that_share_a_dim(tmp_path):
    np.save(tmp_path / "l.npy", np.array([1, 2, 3]))
    feed = invented(TOKENS, shape=["ids=3x11"], dim=["H=32"], input=[f"lengths={tmp_path / 'l.npy'}"])
    assert feed["kinds"].shape == (3, 11) and feed["image"].shape[:3] == (3, 3, 32)
    assert feed["lengths"].tolist() == [1, 2, 3] and feed["lengths"].dtype == np.int32


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dim": ["bach=1"]}, "Did you mean 'batch'"),
        ({"dim": ["batch=-1"]}, "expected SYMBOL=SIZE"),
        ({"shape": ["ids=1,2,3"]}, "cannot have the shape"),
        ({"shape": ["ids=1,2"], "dim": ["seq=3"]}, "cannot be both 3 and"),
        ({"shape": ["idz=1,2"]}, "Did you mean 'ids'"),
        ({"dim": ["H=999999999999"]}, "past the limit"),
        ({"input": ["lengths=half.npy"]}, "do not fit lengths"),
        ({"input": ["lengths=objects.npy"]}, "without Python objects"),
        ({"input": ["lengths=cut.npy"]}, "neither a whole"),
        ({"input": ["lengths=nine"]}, "no file, and no value"),
        ({"input": ["lengths=1.5"]}, "do not fit lengths"),
        ({"input": ["lengths=[1,[2]]"]}, "no file, and no value"),
        ({"input": ["lengths=" + "9" * 30]}, "does not fit"),
        ({"input": ["lengths=typo.npz"]}, "give it with --inputs"),
        ({"inputs": ["typo.npz"]}, "Did you mean 'lengths'"),
        ({"inputs": ["half.npy"]}, "no whole .npz"),
        ({"inputs": ["objects.npz"]}, "without Python objects"),
        ({"expected": ["typo.npz"]}, "unknown output"),
        ({"dim": ["H=1", "H=2"], "expected": ["typo.npz"]}, "once for each"),
        ({"dim": ["H=1", "H=2", "W=1", "W=2", "W=3"]}, "once per data set"),
        ({"input": ["lengths=gone.npy"]}, "there is no file"),
    ],
)
def test_bad_overrides(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("half.npy", np.array([0.5, 1]))
    np.savez("typo.npz", lenghts=[1, 2])
    np.savez("objects.npz", lengths=np.array([{}]))
    np.save("objects.npy", np.array([{}]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "half.npy").read_bytes()[:-1])
    with pytest.raises(SuiteError, match=cause):
        invented(TOKENS, **options)


@pytest.mark.parametrize(
    ("port", "text", "value"),
    [
        ("int64", "9", 9),
        ("int32[1]", "9", [9]),
        ("int64[N]", "9,4", [9, 4]),
        ("float[1,2]", "[[0.5, 1]]", [[0.5, 1]]),
        ("bool", "True", True),
        ("string[1]", "a b", ["a b"]),
    ],
)
def test_a_literal_takes_its_inputs_type(port, text, value):
    given = invented(model(f"g ({port} x) => ({port} y) {{ y = Identity(x) }}", 17), input=[f"x={text}"])["x"]
    assert given.tolist() == value and given.dtype.name.startswith(port.split("[")[0].replace("string", "object"))


def test_static_inputs_are_tried_in_two_ranges_only():
    graph = model("g (float[9] x) => (float[9] y) { y = Log(x) }", 17).graph
    assert [feed["x"].min() > 0 for feed in inputs.attempts(graph, {}, Overrides())] == [False, True]
