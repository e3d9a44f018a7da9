"""The script that starts a worker. It loads this folder as a package, so that nothing is installed.

Its argument is a folder for the bytecode of that package. The environment's own packages are never given any.
"""

import importlib
import os
import sys
import types
from importlib.machinery import FileFinder, SourceFileLoader
from typing import Any


class _KeepingBytecode(SourceFileLoader):
    def get_code(self, fullname: str) -> Any:
        usual = sys.dont_write_bytecode, sys.pycache_prefix
        sys.dont_write_bytecode, sys.pycache_prefix = False, _BYTECODE
        try:
            return super().get_code(fullname)
        finally:
            sys.dont_write_bytecode, sys.pycache_prefix = usual


def main() -> None:
    # Native code prints to stdout and may read stdin, so the protocol moves to private descriptors.
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        msvcrt.setmode(requests, os.O_BINARY)
        msvcrt.setmode(replies, os.O_BINARY)
        ctypes.windll.kernel32.SetErrorMode(0x8003)  # a crash must not wait behind a dialog

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    for folder in (here, os.path.join(here, "adapters")):
        sys.path_importer_cache[folder] = FileFinder(folder, (_KeepingBytecode, [".py"]))
    package = types.ModuleType("conformance_worker")
    package.__path__ = [here]
    sys.modules[package.__name__] = package
    if sys.platform == "win32":
        importlib.import_module("conformance_worker.wine").allow_amx()
    importlib.import_module("conformance_worker.serve").serve(open(requests, "rb"), open(replies, "wb"))  # noqa: SIM115
    os._exit(0)  # some importers hang or crash while the interpreter shuts down


if __name__ == "__main__":
    _BYTECODE = sys.argv.pop()
    main()
