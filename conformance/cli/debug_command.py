"""`debug`: one case in the foreground, with the importer's own output and traceback."""

import textwrap
from argparse import Namespace
from collections.abc import Iterable
from contextlib import closing

from conformance import environments
from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.core.errors import SuiteError
from conformance.core.policy import read_policy
from conformance.core.result import Result
from conformance.debugging.debug.choosing import one_case, stored_results
from conformance.debugging.debug.handlers import handlers
from conformance.failures.verdicts import Verdict
from conformance.judging import verdict
from conformance.judging.evidence import Evidence
from conformance.judging.inspector import Inspector
from conformance.judging.model_judge import ModelJudge
from conformance.judging.oracles import Oracles
from conformance.judging.session import ImporterSession
from conformance.reproducers.describe import model_text, values_text
from conformance.reproducers.grounds import passages, witnesses
from conformance.reproducers.wording import is_at_memory_cap, under_the_cap
from conformance.running.attribution import Attribution
from conformance.running.batch import Prepared
from conformance.running.job import adapters_of, describe_run
from conformance.supervision.foreground import ForegroundWorker
from conformance.worker.adapters import BUILT_IN
from conformance.worker.variables import Start


def _debug(session: ImporterSession, foreground: ForegroundWorker, case: Case, evidence: Evidence) -> Result:
    """Only the case itself runs in the foreground, so the importer's prints and breakpoints are all about it."""
    foreground.start_ahead()
    session.prove()
    if ruled_out := session.ruled_out(case, evidence):
        return ruled_out
    twin = session.execute(case.invalid.twin) if case.invalid and case.invalid.twin else None
    outcome = foreground.show(case)
    if (confirmed := session.confirmed(case, evidence, outcome)).facts.own_threads:
        print("That was on one thread. On its own number of threads, the importer does otherwise:", flush=True)
        foreground.own_threads = True
        confirmed = foreground.show(case)
    outcome = confirmed
    result = verdict.judge(case, evidence, session.importer, outcome, twin)
    if outcome.optimized and outcome.optimized.model:
        print(f"After {session.importer}:\n{model_text(outcome.optimized.model)}")
    if result.verdict.is_wrong_answer:
        names = [port.name for port in case.output_ports]
        print(f"Expected:\n{values_text(names, evidence.expected)}\nActual:\n{values_text(names, outcome.outputs)}")
    return result


def _handled_in(session: ImporterSession, case: Case, evidence: Evidence, result: Result) -> tuple[str, list[str]]:
    """Returns the operator to blame for a wrong answer, and the importer's functions that have handled it."""
    start, importer = session.worker.start, session.importer
    with closing(Oracles(session.limits)) as oracles:
        judge = ModelJudge(session.target, importer, session.adapter, Inspector(oracles), session.limits, start)
        with closing(Attribution(judge)) as attribution:
            blamed = attribution.blame(Prepared(case.id, case, evidence), result).blamed
    blamed = blamed if blamed in case.operators else ""
    sources = start.sources or (BUILT_IN[importer].frontend if session.worker.is_built_in else ())
    return blamed, handlers(session, case, blamed, sources) if sources else []


def _print_grounds(case: Case, evidence: Evidence, at_fault: str, others: Iterable[Result]) -> None:
    print("\n--- why that is a failure ---", *witnesses(case, evidence, others), sep="\n")
    for passage in passages(case, at_fault):
        print(f"\nThe specification of {passage.title} ({passage.link}):\n{textwrap.indent(passage.text, '  ')}")


def main(options: Namespace) -> int:
    options, case, evidence = one_case(options)
    target = environments.resolve(options.env, options.python, options.cpu)
    about = describe_run(
        target, adapters_of(options.importer or []), Limits(options.case_timeout, options.case_memory << 20)
    )
    inputs = values_text([port.name for port in case.input_ports], [list(feed.values()) for feed in case.inputs])
    print(f"{case.id}\n{model_text(case.model)}\n{inputs}")
    if case.invalid:
        print(f"The case is invalid, since {case.invalid.rule}.")
    results, at_fault = list[Result](), case.id.partition("/")[0]
    start = Start(precision=options.precision or "", sources=tuple(read_policy(options.policy).sources))
    for importer, adapter in about.adapters.items():
        print(f"\n--- {importer} in {about.label} ---", flush=True)
        with closing(ImporterSession(target, importer, adapter, about.limits, start=start)) as session:
            with closing(ForegroundWorker(target, adapter, about.limits, options.pdb, start)) as foreground:
                result = _debug(session, foreground, case, evidence)
            print(f"{importer}: {result.state}{f' ({result.site})' if result.site else ''}\n{result.message}".rstrip())
            if is_at_memory_cap(result):
                print(under_the_cap(about))
            if result.verdict.is_wrong_answer:
                blamed, functions = _handled_in(session, case, evidence, result)
                at_fault = blamed or at_fault
                if functions:
                    print(f"{blamed or 'The model'} was handled in:", *functions, sep="\n  ")
        results.append(result)
    verdicts = {result.verdict for result in results}
    if failing := [result.importer for result in results if result.verdict.is_failure]:
        known = {each.importer: each for each in [*stored_results(case, about, options), *results]}
        _print_grounds(case, evidence, at_fault, (each for name, each in known.items() if [name] != failing))
    if Verdict.HARNESS_ERROR in verdicts or verdicts == {Verdict.UNSCORED}:
        raise SuiteError("the case could not be judged")
    return int(any(each.is_failure for each in verdicts))
