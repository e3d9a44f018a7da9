"""The ways to start an importer, and the environment variables that a worker or a reproducer gets for each."""

from __future__ import annotations

import os
from typing import NamedTuple

from .adapters import VARIABLES

PATTERN, ZEROS = "165", "255"
"""With these values of `MALLOC_PERTURB_`, glibc fills new memory with the byte 0x5A or with zeros."""
_UNCHECKED = ("openvino",)
"""Under glibc's check, this importer aborts even on a lone Relu in some layouts of the heap. Not so in QEMU."""
_THREADS = ("NUM_THREADS", "THREADS_NUM")
_ALWAYS = {
    **VARIABLES,
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "PYTHONDONTWRITEBYTECODE": "1",  # The environment may be the user's.
    "PYTHONWARNINGS": "ignore",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class Start(NamedTuple):
    """This says how an importer is started. By default it gets every chance to be right, and to be so every time."""

    defaults: bool = False
    """The importer keeps its own settings and its own number of threads, as it does for a user."""
    fill: str = PATTERN
    """New memory holds this, so that a result that was never written is wrong on every run. It may be empty."""
    precision: str = ""
    """The user says that the importer computes float32 models in this type."""
    sources: tuple[str, ...] = ()
    """A failure's site is in a file that one of these patterns matches, if any such is on the way."""

    def plain(self) -> Start:
        """Returns the start of a user's own process: with the importer's defaults, and with memory as it comes."""
        return self._replace(defaults=True, fill="")

    def variables(self, has_glibc: bool = True, importer: str = "", under_qemu: bool = False) -> dict[str, str]:
        kept = {name: text for name, text in _ALWAYS.items() if not (self.defaults and name.endswith(_THREADS))}
        if not (self.fill and has_glibc):
            return kept
        # glibc then aborts when a block is freed that was written past its end, whatever lies behind it.
        preloaded = f"{os.environ.get('LD_PRELOAD', '')} libc_malloc_debug.so.0".strip()
        # OpenCV would otherwise pad each block by up to 64 bytes, which hide an overrun on some runs.
        checking = {"LD_PRELOAD": preloaded, "MALLOC_CHECK_": "3", "OPENCV_ENABLE_MEMALIGN": "1"}
        tunables = "glibc.malloc.tcache_count=0"  # Small blocks from the thread's cache would not be filled.
        if importer in _UNCHECKED and not under_qemu:
            # They then go through the fast bins, whose atomic steps cost a tenth of its time.
            checking, tunables = {}, f"{tunables}:glibc.malloc.mxfast=0"
        return {**kept, **checking, "MALLOC_PERTURB_": self.fill, "GLIBC_TUNABLES": tunables}


USUAL_START = Start()
