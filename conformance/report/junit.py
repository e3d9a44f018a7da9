"""Writes one environment's results as JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from xml.sax.saxutils import escape, quoteattr

from conformance.core.result import FAILURES, Result, is_apart
from conformance.core.text import count, one_line, printable
from conformance.findings.grouping import subject_of
from conformance.report.column import Column

MOST_BYTES = 30_000_000
"""GitLab reads no larger file."""
_ELEMENTS = {"unscored": "skipped", "harness-error": "error"} | dict.fromkeys(FAILURES, "failure")


@dataclass(frozen=True)
class _Test:
    name: str
    results: Sequence[Result]
    """All have the verdict, the subject and the finding of the first."""
    listed: Sequence[str] = ()


def _tag(tag: str, end: str = "", /, **attributes: object) -> str:
    pairs = (f" {name}={quoteattr(printable(str(value)))}" for name, value in attributes.items())
    return f"<{tag}{''.join(pairs)}{end}>"


def _outcome(element: str, message: str, text: str, /, **attributes: object) -> str:
    """Some CI systems show only the attribute, and others only the text, so both give the reason."""
    return f"{_tag(element, message=message, **attributes)}{escape(printable(text))}</{element}>"


def _element(result: Result) -> str | None:
    is_excused = result.verdict in FAILURES and not result.breaks_conformance
    return "skipped" if is_excused else _ELEMENTS.get(result.verdict)


def _test_per_case(results: Sequence[Result]) -> list[_Test]:
    return [_Test(result.case, [result]) for result in results]


def _test_per_outcome(column: Column, cases_listed: int | None, results: Sequence[Result]) -> list[_Test]:
    """Folds the cases of one operator or family that have the same finding, or else the same verdict."""
    groups = defaultdict(list)
    for result in results:
        finding = column.findings.of.get(result.key)
        groups[subject_of(column.run.cases[result.case]), finding.id if finding else result.verdict].append(result)
    return [
        _Test(f"{subject} [{outcome}]", group, [r.case for r in group[:cases_listed] if r.verdict != "unscored"])
        for (subject, outcome), group in groups.items()
    ]


def _test_case(column: Column, test: _Test) -> str:
    first = test.results[0]
    group = f"{first.importer}.{subject_of(column.run.cases[first.case])}"
    attributes = {"classname": group, "name": test.name, "time": round(sum(r.seconds for r in test.results), 4)}
    if not (element := _element(first)):
        return _tag("testcase", "/", **attributes) + "\n"
    finding = column.findings.of.get(first.key)
    marks = [finding.id] if finding else []
    marks += ["unstable"] if any(result.key in column.unstable for result in test.results) else []
    marks += ["out of scope"] if all(result.out_of_scope for result in test.results) else []
    marks += ["scored apart"] if is_apart(first.case) else []
    message = f"{first.state}: {one_line(first.message)}" + "".join(f" [{mark}]" for mark in marks)
    lines = [
        message,
        *([f"at {first.site}"] if first.site else []),
        *([f"{count(len(test.results), 'case')}:", *test.listed] if test.listed else []),
    ]
    text = "" if element == "skipped" else "\n".join(lines)
    outcome = _outcome(element, message, text, **({"type": first.verdict} if finding else {}))
    return f"{_tag('testcase', **attributes)}{outcome}</testcase>\n"


def _document(column: Column, tests_of: Callable[[Sequence[Result]], list[_Test]]) -> Iterator[str]:
    by_importer: dict[str, list[Result]] = defaultdict(list)
    for result in column.run.in_order():
        by_importer[result.importer].append(result)
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n{_tag("testsuites", name=column.label)}\n'
    if column.gaps:
        yield _incomplete(column.name, "; ".join(column.gaps))
    for importer, results in sorted(by_importer.items()):
        tests = tests_of(results)
        kinds = Counter(_element(test.results[0]) for test in tests)
        totals = {
            "tests": len(tests),
            "failures": kinds["failure"],
            "errors": kinds["error"],
            "skipped": kinds["skipped"],
        }
        seconds = f"{sum(result.seconds for result in results):.3f}"
        yield _tag("testsuite", name=f"{column.name}.{importer}", **totals, time=seconds) + "\n"
        yield from (_test_case(column, test) for test in tests)
        yield "</testsuite>\n"
    yield "</testsuites>\n"


def _incomplete(name: str, reason: str) -> str:
    suite = _tag("testsuite", name=name, tests=1, failures=0, errors=1, skipped=0)
    test = _tag("testcase", classname=name, name="complete")
    return f"{suite}{test}{_outcome('error', reason, reason)}</testcase></testsuite>\n"


def _within_limit(parts: Iterator[str]) -> str | None:
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        if (size := size + len(part.encode())) >= MOST_BYTES:
            return None
    return "".join(kept)


def of_run(column: Column) -> str:
    """Returns the most detailed form that fits. What the run lacks is an error, so that it cannot pass unseen."""
    return (
        _within_limit(_document(column, _test_per_case))
        or _within_limit(_document(column, partial(_test_per_outcome, column, None)))
        or "".join(_document(column, partial(_test_per_outcome, column, 1)))
    )


def of_missing_run(name: str, reason: str) -> str:
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites>\n{_incomplete(name, reason)}</testsuites>\n'
