import io

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformance.authoring import Draw, element_type
from conformance.core.dtypes import DTYPES
from conformance.worker import wire


def through(value, **options):
    return wire.read(io.BytesIO(wire.encode(value)), **options)


def test_every_onnx_element_type_has_a_dtype():
    codes = set(onnx.TensorProto.DataType.values()) - {onnx.TensorProto.UNDEFINED}
    assert {element_type(dtype) for dtype in DTYPES.values()} == codes
    for dtype in DTYPES.values():
        assert onnx.helper.tensor_dtype_to_np_dtype(element_type(dtype)) == dtype


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
@pytest.mark.parametrize("short", DTYPES)
def test_tensors_cross_to_a_worker_without_ml_dtypes_and_back(short, shape):
    sent = Draw(short).array(shape, short)
    back = through(through(sent, narrow=lambda bits: bits))
    assert (back.dtype, back.shape, back.tolist()) == (sent.dtype, sent.shape, sent.tolist())


@pytest.mark.parametrize("short", [short for short, dtype in DTYPES.items() if dtype.name in wire.NARROW_BITS])
def test_narrow_types_are_packed_as_onnx_packs_them(short):
    array = Draw(short).array((7,), short)
    bits = through(array, narrow=lambda bits: bits)
    assert bits.packed() == onnx.numpy_helper.from_array(array).raw_data
    assert wire.Bits.unpack(bits.dtype, (7,), bits.packed()).array().tolist() == array.tolist()


def test_containers_keep_their_structure():
    strided = np.arange(6, dtype=">i4").reshape(2, 3).T
    sequence, optional, maps = through([[strided, np.float32(2)], None, [{1: 0.5}, {"ü": np.int64(2**62 + 1)}]])
    assert (sequence[0].tolist(), sequence[0].dtype, sequence[1].shape) == (strided.tolist(), np.int32, ())
    assert optional is None
    assert maps == [{1: 0.5}, {"ü": 2**62 + 1}]


@pytest.mark.parametrize("value", [object(), np.array([object()]), np.zeros(2, "datetime64[s]")])
def test_other_objects_are_described_and_never_pickled(value):
    assert isinstance(through(value), wire.Foreign)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
        max_leaves=10,
    )
)
def test_any_message_survives(message):
    assert through(message) == message


@given(st.data())
def test_a_message_that_is_cut_short_is_noticed(data):
    whole = wire.encode({"outputs": [np.ones((2, 2)), b"abc"]})
    with pytest.raises(EOFError):
        wire.read(io.BytesIO(whole[: data.draw(st.integers(0, len(whole) - 1))]))


def test_noise_is_no_message():
    with pytest.raises(wire.WireError):
        wire.read(io.BytesIO(b"Segmentation fault (core dumped)\n"))
