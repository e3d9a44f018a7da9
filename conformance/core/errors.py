"""The one exception that reaches a user as a plain message."""

import sys
import traceback
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from pathlib import Path

from conformance.core.text import printable


class SuiteError(Exception):
    """Bad usage, bad input or a broken environment is printed without a traceback, and gives exit status 2."""


def explained(error: SuiteError | OSError) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def print_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr, flush=True)


def exit_status(command: Callable[[], int]) -> int:
    """Returns the command's own status, or else 2 after one line. Python's own status would be 1, as for a failure."""
    try:
        return command()
    except (SuiteError, OSError) as error:
        message = explained(error)
    except KeyboardInterrupt:
        message = "interrupted"
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{'/'.join(Path(place.filename).parts[-2:])}:{place.lineno}"
        message = f"a fault of onnx-conformance, not of an importer: {type(error).__name__}: {error} ({where})"
    print_error(message)
    return 2


def unknown(kind: str, name: str, known: Iterable[str]) -> SuiteError:
    """Returns the error for a name that does not exist, with the nearest one that does."""
    names = {candidate.lower(): candidate for candidate in sorted(known)}
    if close := get_close_matches(name.lower(), names, n=1):
        return SuiteError(f"unknown {kind} '{name}'. Did you mean '{names[close[0]]}'?")
    choices = f" Choose from: {', '.join(names.values())}." if 0 < len(names) <= 20 else ""
    return SuiteError(f"unknown {kind} '{name}'.{choices}")
