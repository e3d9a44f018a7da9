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

from conformance import environments
from conformance.errors import SuiteError
from conformance.execution.supervisor import Limits, describe
from conformance.fuzzing.findings import Findings
from conformance.fuzzing.generator import OPSETS
from conformance.fuzzing.search import Search
from conformance.judging.oracles import Oracles
from conformance.reducing.bench import Observer
from conformance.report import terminal
from conformance.results.result import WRONG_ANSWERS
from conformance.runner.job import adapters_of, available
from conformance.runner.trial import Trial

_GRACE_SECONDS = 60
"""How long past the end the last failure may be shrunk."""
_FAULTS_LISTED = 5


def _explore(searches: Mapping[str, Search], findings: Findings, seconds: float, graphs: float) -> None:
    """The importer that has had the least time goes next, so a slow one does not hold the others back."""
    spent, start = dict.fromkeys(searches, 0.0), time.monotonic()
    with terminal.Progress("fuzz, seconds", math.ceil(seconds)) as progress:
        while left := [name for name, search in searches.items() if search.verdicts.total() < graphs]:
            name, now = min(left, key=spent.__getitem__), time.monotonic()
            if now - start >= seconds and searches[name].verdicts:
                return
            progress.update(int(now - start))
            if found := searches[name].step(start + seconds + _GRACE_SECONDS):
                print(f"new: {findings.new[found]}  {terminal.one_line(found.message, 120)}".rstrip(), flush=True)
            spent[name] += time.monotonic() - now


def _avoided(search: Search) -> list[str]:
    items = [f"opset {opset}" for opset in sorted(set(OPSETS) - set(search.opsets))]
    items += [] if search.symbolic else ["symbolic dims"]
    return items + search.habits.operators + [str(form) for form in search.habits.forms]


def _summarise(searches: Mapping[str, Search], findings: Findings) -> None:
    table = Table("importer", box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("graphs", "ran", "distinct failures", "new", "unconfirmed"):
        table.add_column(title, justify="right")
    for name, search in searches.items():
        tried = search.verdicts.total()
        ran = sum(search.verdicts[verdict] for verdict in ("pass", *WRONG_ANSWERS))
        counts = len(search.failures), sum(found.importer == name for found in findings.new), search.unconfirmed
        table.add_row(name, f"{tried:,}", f"{ran / tried:.0%}" if tried else "-", *map(str, counts))
    Console(markup=False).print(table, width=100, crop=False)
    for name, search in searches.items():
        if avoided := _avoided(search):
            print(textwrap.fill(f"Avoided for {name}: {', '.join(avoided)}", 110, subsequent_indent="  "))
    print(f"{terminal.count(len(findings.new), 'new failure')} in {findings.folder}")


def main(options: Namespace) -> int:
    seconds, asked = options.minutes * 60, adapters_of(options.importer or [])
    chosen = Findings(Path(options.out)) if options.out else None
    target = environments.resolve(options.env, options.python)
    findings = chosen or Findings(Path("reports", "fuzz", target.name))
    importers = available(asked, target, describe(target)["importers"])
    findings.folder.mkdir(parents=True, exist_ok=True)
    limits = Limits(options.case_timeout, options.case_memory << 20)
    with ExitStack() as stack:
        oracles, searches = stack.enter_context(closing(Oracles(limits))), {}
        observer = stack.enter_context(closing(Observer(Limits())))
        with terminal.Progress("fuzz, importers started", len(importers)) as progress:
            for name, adapter in importers.items():
                trial = Trial(target, name, adapter, limits, None)
                stack.callback(trial.worker.close)
                searches[name] = Search(trial, oracles, observer, findings, options.seed)
                searches[name].start()
                progress.update(len(searches))
        try:
            _explore(searches, findings, seconds, options.graphs or math.inf)
        except KeyboardInterrupt:
            print("Interrupted.")
        finally:
            _summarise(searches, findings)
    faults = [f"{name}: {fault}" for name, search in searches.items() for fault in search.faults]
    for fault in faults[:_FAULTS_LISTED]:
        terminal.error(terminal.one_line(fault, 400))
    if faults:
        return 2
    if not any(search.verdicts for search in searches.values()):
        raise SuiteError("no graph was tried")
    return 1 if findings.new else 0
