"""What speed.py compares against: an importer called in a plain loop, in this one process, with nothing judged."""

import sys
import tempfile
import types
from contextlib import suppress
from importlib import import_module
from pathlib import Path


def main(importer: str, path: str) -> None:
    package = sys.modules["worker"] = types.ModuleType("worker")
    package.__path__ = [str(Path(__file__).resolve().parent.parent / "conformance" / "worker")]
    adapter, model_of = (
        import_module("worker.adapters").BUILT_IN[importer].adapter(),
        import_module("worker.adapter").Model,
    )
    with open(path, "rb") as file, tempfile.TemporaryDirectory() as scratch, open("begun", "ab", 0) as begun:
        for request in import_module("worker.wire").read(file, narrow=lambda bits: bits):
            begun.write(b".")
            with suppress(Exception):
                model = model_of(request, scratch)
                compiled = adapter.compile(adapter.load(model), model)
                for inputs in request["feeds"]:
                    adapter.run(compiled, inputs, model)


if __name__ == "__main__":
    main(*sys.argv[1:])
