"""Seeded values that have the same bits on every host.

They come from SHAKE-128 and exactly rounded arithmetic. NumPy's generators may change between releases, and
its `exp` and `tanh` change with the CPU.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from conformance.core.case import NotApplicable
from conformance.core.dtypes import as_dtype, is_integer, limits

T = TypeVar("T")
_STEPS = 1 << 15
_WORDS = ("", "a", "B", "onnx", "two words", "Zürich", "日本", "0", "-1.5", "cat", "Dog", "z" * 20)


class Draw:
    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._count = 0

    def _raw(self, shape: Sequence[int]) -> np.ndarray:
        self._count += 1
        stream = hashlib.shake_128(f"{self._seed}#{self._count}".encode())
        return np.frombuffer(stream.digest(8 * math.prod(shape)), "<u8")

    def array(
        self, shape: Sequence[int], dtype: Any = "f32", low: float | None = None, high: float | None = None
    ) -> np.ndarray:
        """Returns uniform values from `low` to `high`, both included, as far as the dtype reaches.

        The default is -4 to 4 for floats and -9 to 9 for integers. Floats lie on a grid of 2^15 steps.
        """
        dtype, raw = as_dtype(dtype), self._raw(shape)
        if dtype.kind == "O":
            values = np.array(_WORDS, dtype=object)[raw % len(_WORDS)]
        elif dtype.kind == "b":
            values = raw % 2 == 1
        elif dtype.kind == "c":
            values = self.array(raw.shape, "f32", low, high) + 1j * self.array(raw.shape, "f32", low, high)
        elif is_integer(dtype):
            least, most = limits(dtype)
            first = max(least, -9 if low is None else math.ceil(low))
            last = min(most, 9 if high is None else math.floor(high))
            if first > last:
                raise NotApplicable(f"{dtype} has no value from {low} to {high}")
            offsets = raw % np.uint64(min(last - first + 1, 2**64 - 1))
            values = (offsets + np.uint64(first % 2**64)).view(np.int64 if least else np.uint64)
        else:
            least, most = limits(dtype)
            start = max(least, -4 if low is None else low)
            stop = min(most, 4 if high is None else high)
            values = start + (raw % (_STEPS + 1)).astype(np.float64) / _STEPS * (stop - start)
            values = values.astype(np.float32)  # Narrowing then takes the same path on every host.
        return values.astype(dtype).reshape(shape)

    def distinct(self, shape: Sequence[int], dtype: Any = "f32") -> np.ndarray:
        """Returns shuffled values of both signs without a tie. No case is made where the dtype has too few."""
        dtype, size = as_dtype(dtype), math.prod(shape)
        values = self.permutation(size) - (0 if limits(dtype)[0] >= 0 else size // 2)
        result = (values if is_integer(dtype) else (values * 2 + 1) / 16).astype(dtype)
        if len(set(result.tolist())) < size:
            raise NotApplicable(f"{dtype} cannot hold {size} distinct values")
        return result.reshape(shape)

    def among(self, values: Sequence[Any], shape: Sequence[int], dtype: Any = "f32") -> np.ndarray:
        """Returns the given values in a shuffled order, each at least once if there is room."""
        pool = np.array(values, dtype=as_dtype(dtype))
        return pool[self.permutation(math.prod(shape)) % len(pool)].reshape(shape)

    def permutation(self, size: int) -> np.ndarray:
        return np.argsort(self._raw((size,)), kind="stable").astype(np.int64)

    def integer(self, low: int, high: int) -> int:
        """Returns an integer from `low` to `high`, both included."""
        return low + int(self._raw(())[0]) % (high - low + 1)

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]
