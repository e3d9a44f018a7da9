"""The worker's loop: read a request, report each stage as it starts, then reply."""

from __future__ import annotations

import copy
import os
import re
import sys
import traceback
from typing import IO, Any, Callable

from . import adapters, host, wire
from .adapter import Adapter, Died, ExplainedOnStderr, Model
from .spare import Spare

_OUT_OF_MEMORY = re.compile(
    r"bad_alloc|bad allocation|(Failed|Unable) to allocate|Insufficient memory|out of memory", re.IGNORECASE
)
_DISK_FULL = re.compile(r"No space left on device|not enough space on the disk|Disk quota exceeded")


def _is_ours(error: BaseException) -> bool:
    """Says whether an exception is a slip in the worker's or a built-in adapter's own code."""
    innermost = traceback.extract_tb(error.__traceback__)[-1].filename
    slips = (NameError, AttributeError, ImportError, OSError)
    return isinstance(error, slips) and innermost.startswith(os.path.dirname(__file__))


def _refusal(adapter: Adapter, error: BaseException) -> dict[str, Any]:
    message = adapter.describe(error)
    if _is_ours(error) or _DISK_FULL.search(message):
        status = "fault"
    elif isinstance(error, Died):
        status = "crash"
    elif isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(message):
        status = "exhausted"
    else:
        status = "unsupported" if adapter.is_unsupported(error, message) else "refused"
    return {"status": status, "message": message}


def _execute(
    adapter: Adapter, model: Model, feeds: list[Any], send: Callable[[Any], None], printed: Callable[[], str]
) -> dict[str, Any]:
    os.write(2, wire.CASE_STARTS)
    try:
        loaded = adapter.load(model)
        if model.until == "import" or adapter.import_only:
            return {"status": "ran"}
        send({"stage": "compile"})
        compiled = adapter.compile(loaded, model)
        send({"stage": "run"})
        # Outputs are copied at once, since an importer may reuse their buffers for the next data set.
        outputs = [copy.deepcopy(list(adapter.run(compiled, inputs, model))) for inputs in feeds]
    except ExplainedOnStderr as error:
        return _refusal(adapter, RuntimeError(f"{error}: {printed()}").with_traceback(error.__traceback__))
    except Exception as error:
        return _refusal(adapter, error)
    return {"status": "ran", "outputs": outputs}


def _onnx_limits() -> dict[str, Any]:
    import onnx

    opsets: dict[str, int] = {"": onnx.defs.onnx_opset_version()}
    for schema in onnx.defs.get_all_schemas_with_history():
        opsets[schema.domain] = max(opsets.get(schema.domain, 0), schema.since_version)
    return {"version": onnx.__version__, "ir": onnx.IR_VERSION, "opsets": opsets}


def _create(named: Any, scratch: str) -> Adapter:
    if isinstance(named, str):
        return adapters.create(named)
    from . import plugged

    return plugged.create(scratch=scratch, **named)


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    def send(message: Any) -> None:
        replies.write(wire.encode(message))
        replies.flush()

    def printed() -> str:
        """Asks the driver for this case's stderr: on Windows a library's C runtime cannot be redirected from here."""
        os.write(2, wire.CAUGHT_UP)
        send({"asks": "stderr"})
        return wire.read(requests)

    hello = wire.read(requests)
    if hello["adapter"] is None:
        send({"status": "ready", "about": host.describe()})
        return
    try:
        adapter = _create(hello["adapter"], hello["scratch"])
        about = {"settings": adapter.settings, "onnx": _onnx_limits() if adapter.uses_onnx else None}
    except Exception as error:
        send({"status": "fault", "message": f"{type(error).__name__}: {error}"})
        return

    def answer(request: Any) -> None:
        send(_execute(adapter, Model(request, hello["scratch"]), request["feeds"], send, printed))

    def rehearse(request: Any) -> None:
        _execute(adapter, Model(request, hello["scratch"]), request["feeds"], lambda message: None, str)

    spare = Spare(answer, rehearse) if hello["spare"] and sys.platform == "linux" else None
    send({"status": "ready", "about": {**about, "import_only": adapter.import_only, "spare": bool(spare)}})
    while True:
        try:
            request = wire.read(requests, narrow=lambda bits: bits)
        except EOFError:
            return
        (spare.answer if spare and "after" in request else answer)(request)
