"""What an adapter is given, and what it provides."""

from __future__ import annotations

import os
import re
import shutil
from typing import Any, NamedTuple

# How importers say that they do not implement something. Python's "unsupported operand" is a plain bug.
_PLAIN_REFUSAL = re.compile(
    r"\bunsupported\b(?! operand)|\bun-?implemented|\bno support for"
    r"|\bnot[ _](yet |currently |been )?(registered or )?(supported|implemented)"
    r"|\b(isn|aren)'t (yet )?(supported|implemented)"
    r"|(?<!' object )\bdo(es)?( not|n't) (yet |currently )?support"
    r"|\bonly (\w+ )?supports?\b|\bsupports? only\b|\bonly\b[^.\n]{1,80}\b(supported|implemented)",
    re.IGNORECASE,
)


class BindingLimit(NotImplementedError):
    """The importer's Python binding cannot pass a value in or out."""

    def __init__(self, what: str) -> None:
        super().__init__(f"a limit of the Python binding: it cannot {what}")


class ExplainedOnStderr(Exception):
    """A refusal whose reason native code only printed. The worker adds that text to the message."""


class Died(Exception):
    """A program that the adapter started has crashed."""


class Port(NamedTuple):
    """A graph input or output. `kind` is "tensor", "sequence", "map", "optional tensor" and so on."""

    name: str
    kind: str
    dtype: str
    rank: int | None = None
    """As the graph declares it."""


class Model:
    def __init__(self, request: dict[str, Any], scratch: str) -> None:
        self.data: bytes = request["model"]
        self._files: dict[str, bytes] = request["external"]
        self._folder: str | None = request.get("folder")
        self.external = bool(self._files or self._folder)
        """Whether the model has external data, so that it must be read from `path()`."""
        self.until: str = request.get("until", "run")
        self.inputs = [Port(*port) for port in request["inputs"]]
        self.outputs = [Port(*port) for port in request["outputs"]]
        self._scratch = scratch
        self._written: list[str] = []

    def path(self) -> str:
        """The model as a file, with its external data beside it."""
        if not self._written:
            own = f"{os.path.basename(self._scratch)}.onnx" if self._folder else "model.onnx"  # workers share `_folder`
            for name, content in [(own, self.data), *self._files.items()]:
                path = os.path.join(self._folder or self._scratch, *name.split("/"))
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as file:
                    file.write(content)
                self._written.append(path)
        return self._written[0]

    def proto(self) -> Any:
        """The model as the environment's onnx package reads it."""
        import onnx

        return onnx.load(self.path()) if self.external else onnx.load_from_string(self.data)


class Adapter:
    """One method per stage. An exception is a refusal. The constructor imports the importer."""

    settings: dict[str, Any] = {}  # noqa: RUF012
    """Options that differ from the importer's defaults. A run records them."""
    uses_onnx = False
    """Whether the environment's onnx package limits what the importer can read."""
    import_only = False
    """Whether `load` is all that the importer does."""
    refusals = r"(?!)"
    """The importer's own ways to say "not implemented", beyond the usual ones."""

    def load(self, model: Model) -> Any:
        raise NotImplementedError

    def compile(self, loaded: Any, model: Model) -> Any:
        return loaded

    def run(self, compiled: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        """The outputs in the graph's order. `inputs` is in the graph's order too."""
        raise NotImplementedError

    def describe(self, error: BaseException) -> str:
        return f"{type(error).__name__}: {error}"

    def is_unsupported(self, error: BaseException, message: str) -> bool:
        return isinstance(error, NotImplementedError) or bool(
            _PLAIN_REFUSAL.search(message) or re.search(self.refusals, message)
        )


def emptied(scratch: str) -> str:
    """Returns the folder that `{scratch}` stands for, with nothing in it."""
    folder = os.path.join(scratch, "out")
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder, exist_ok=True)
    return folder
