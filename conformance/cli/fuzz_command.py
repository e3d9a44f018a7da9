"""`fuzz`: random graphs beyond the fixed seeds. Each new failure becomes a test-data folder."""

import math
import textwrap
import time
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from conformance.authoring.random.generator import OPSETS
from conformance.core.description import Limits
from conformance.core.errors import SuiteError, print_error
from conformance.core.result import WRONG_ANSWERS
from conformance.core.text import count, one_line
from conformance.execution import environments
from conformance.judging.oracles import Oracles
from conformance.judging.session import ImporterSession
from conformance.report import terminal
from conformance.running.job import adapters_of, describe_run
from conformance.tools.fuzz.saved import SavedFailures
from conformance.tools.fuzz.search import Search

_GRACE_SECONDS = 60
"""The last failure may be shrunk for this long past the end."""
_FAULTS_LISTED = 5


def _explore(searches: Mapping[str, Search], saved: SavedFailures, seconds: float, graphs: float) -> None:
    """The importer that has had the least time goes next, so a slow one does not hold the others back."""
    spent, start = dict.fromkeys(searches, 0.0), time.monotonic()
    with terminal.Progress("fuzz, seconds", math.ceil(seconds)) as progress:
        while left := [name for name, search in searches.items() if search.verdicts.total() < graphs]:
            name, now = min(left, key=spent.__getitem__), time.monotonic()
            if now - start >= seconds and searches[name].verdicts:
                return
            progress.update(int(now - start))
            if found := searches[name].step(start + seconds + _GRACE_SECONDS):
                print(f"new: {saved.new[found]}  {one_line(found.reason, 120)}".rstrip(), flush=True)
            spent[name] += time.monotonic() - now


def _avoided(search: Search) -> list[str]:
    items = [f"opset {opset}" for opset in sorted(set(OPSETS) - set(search.opsets))]
    items += [] if search.symbolic else ["symbolic dims"]
    return items + search.avoidance.operators + [str(form) for form in search.avoidance.forms]


def _summarise(searches: Mapping[str, Search], saved: SavedFailures) -> None:
    table = Table("importer", box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("graphs", "ran", "distinct failures", "new", "unconfirmed"):
        table.add_column(title, justify="right")
    for name, search in searches.items():
        tried = search.verdicts.total()
        ran = sum(search.verdicts[verdict] for verdict in ("pass", *WRONG_ANSWERS))
        counts = len(search.failures), sum(found.importer == name for found in saved.new), search.unconfirmed
        table.add_row(name, f"{tried:,}", f"{ran / tried:.0%}" if tried else "-", *map(str, counts))
    Console(markup=False, color_system=None).print(table, width=100, crop=False)
    for name, search in searches.items():
        if avoided := _avoided(search):
            print(textwrap.fill(f"Avoided for {name}: {', '.join(avoided)}", 110, subsequent_indent="  "))
    print(f"{count(len(saved.new), 'new failure')} in {saved.folder}")


def main(options: Namespace) -> int:
    seconds, asked = options.minutes * 60, adapters_of(options.importer or [])
    chosen = SavedFailures(Path(options.out)) if options.out else None
    target = environments.resolve(options.env, options.python)
    saved = chosen or SavedFailures(Path("reports", "fuzz", target.name))
    limits = Limits(options.case_timeout, options.case_memory << 20)
    importers = describe_run(target, asked, limits).adapters
    saved.folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        oracles, searches = stack.enter_context(closing(Oracles(limits))), {}
        with terminal.Progress("fuzz, importers started", len(importers)) as progress:
            for name, adapter in importers.items():
                session = stack.enter_context(closing(ImporterSession(target, name, adapter, limits)))
                searches[name] = Search(session, oracles, saved, options.seed)
                searches[name].start()
                progress.update(len(searches))
        try:
            _explore(searches, saved, seconds, options.graphs or math.inf)
        except KeyboardInterrupt:
            print("Interrupted.")
        finally:
            _summarise(searches, saved)
    faults = [f"{name}: {fault}" for name, search in searches.items() for fault in search.faults]
    for fault in faults[:_FAULTS_LISTED]:
        print_error(one_line(fault, 400))
    if faults:
        return 2
    if not any(search.verdicts for search in searches.values()):
        raise SuiteError("no graph was tried")
    return 1 if saved.new else 0
