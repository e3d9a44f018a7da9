"""Writes one environment's results as JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from conformance.core.result import Result
from conformance.core.text import count, one_line, printable
from conformance.failures.verdicts import Verdict
from conformance.findings.grouping import subject_of
from conformance.report.column import Column

MOST_BYTES = 30_000_000
"""GitLab reads no larger file."""
_LEAST_BYTES_OF_A_TEST = 48


@dataclass(frozen=True)
class _Test:
    name: str
    results: Sequence[Result]
    """All have the verdict, the subject and the finding of the first."""
    listed: Sequence[str] = ()


def _element(tag: str, text: str = "", /, **attributes: object) -> Element:
    """Returns an element without the control characters that no XML file can hold."""
    element = Element(tag, {name: printable(str(value)) for name, value in attributes.items()})
    element.text = printable(text)
    return element


def _outcome(result: Result) -> str | None:
    """Returns the name of the element that says why a test did not pass."""
    if result.verdict is Verdict.PASS:
        return None
    return "failure" if result.breaks_conformance else "error" if result.verdict is Verdict.HARNESS_ERROR else "skipped"


def _test_per_case(results: Sequence[Result]) -> list[_Test]:
    return [_Test(result.case, [result]) for result in results]


def _test_per_outcome(column: Column, cases_listed: int | None, results: Sequence[Result]) -> list[_Test]:
    """Folds the cases of one operator or family that have the same finding, or else the same verdict."""
    groups = defaultdict(list)
    for result in results:
        finding = column.findings.of.get(result.key)
        groups[subject_of(column.run.cases[result.case]), finding.id if finding else result.verdict].append(result)
    return [
        _Test(
            f"{subject} [{outcome}]", group, [r.case for r in group[:cases_listed] if r.verdict is not Verdict.UNSCORED]
        )
        for (subject, outcome), group in groups.items()
    ]


def _test_case(column: Column, test: _Test) -> Element:
    first = test.results[0]
    group = f"{first.importer}.{subject_of(column.run.cases[first.case])}"
    seconds = round(sum(result.seconds for result in test.results), 4)
    is_import_only = first.verdict is Verdict.PASS and column.run.about.import_only(first.importer)
    element = _element("testcase", classname=group, name=test.name + " [import only]" * is_import_only, time=seconds)
    if not (outcome := _outcome(first)):
        element.extend([_element("system-out", first.message)] if is_import_only else [])
        return element
    finding = column.findings.of.get(first.key)
    marks = [finding.id] if finding else []
    marks += ["unstable"] if any(result.key in column.unstable for result in test.results) else []
    marks += ["out of scope"] if all(result.out_of_scope for result in test.results) else []
    marks += ["scored apart"] if first.apart else []
    message = f"{first.state}: {one_line(first.message)}" + "".join(f" [{mark}]" for mark in marks)
    lines = [
        message,
        *([f"at {first.site}"] if first.site else []),
        *([f"{count(len(test.results), 'case')}:", *test.listed] if test.listed else []),
    ]
    # Some CI systems show only the attribute, and others only the text, so both give the reason.
    text = "" if outcome == "skipped" else "\n".join(lines)
    element.append(_element(outcome, text, message=message, **({"type": first.verdict} if finding else {})))
    return element


def _suite(name: str, tests: Sequence[Element], **attributes: object) -> Element:
    kinds = Counter(outcome.tag for test in tests for outcome in test)
    totals = {"tests": len(tests), "failures": kinds["failure"], "errors": kinds["error"], "skipped": kinds["skipped"]}
    suite = _element("testsuite", name=name, **totals, **attributes)
    suite.extend(tests)
    return suite


def _incomplete(name: str, reason: str) -> Element:
    test = _element("testcase", classname=name, name="complete")
    test.append(_element("error", reason, message=reason))
    return _suite(name, [test])


def _document(suites: Iterable[Element], **attributes: object) -> bytes:
    root = _element("testsuites", **attributes)
    root.extend(suites)
    ElementTree.indent(root, space="")
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True) + b"\n"


def _suites(column: Column, tests_of: Callable[[Sequence[Result]], list[_Test]]) -> Iterator[Element]:
    by_importer: dict[str, list[Result]] = defaultdict(list)
    for result in column.run.in_order():
        by_importer[result.importer].append(result)
    if column.gaps:
        yield _incomplete(column.name, "; ".join(column.gaps))
    for importer, results in sorted(by_importer.items()):
        tests = [_test_case(column, test) for test in tests_of(results)]
        yield _suite(f"{column.name}.{importer}", tests, time=f"{sum(result.seconds for result in results):.3f}")


def of_run(column: Column) -> str:
    """Returns the most detailed form that fits. What the run lacks is an error, so that it cannot pass unseen."""
    forms: list[Callable[[Sequence[Result]], list[_Test]]] = [partial(_test_per_outcome, column, n) for n in (None, 1)]
    if sum(len(case) + _LEAST_BYTES_OF_A_TEST for case, _ in column.run.results) < MOST_BYTES:
        forms.insert(0, _test_per_case)  # A tree that cannot fit would only cost hundreds of megabytes.
    for form in forms:
        if len(document := _document(_suites(column, form), name=column.label)) < MOST_BYTES:
            break
    return document.decode()


def of_missing_run(name: str, reason: str) -> str:
    return _document([_incomplete(name, reason)]).decode()
