"""A state machine takes the real gate, history and `baseline` through nights, and holds them to a small model."""

import contextlib
import io
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from conformance.cli import _parser, baseline_command
from conformance.core.description import RunDescription, Selection
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.report.board import assemble
from conformance.results.shards import gather
from conformance.running.job import Batch, Job
from conformance.running.job_runner import BatchResults
from conformance.running.recording import Recording

CASES = ["a", "b", "c"]
SEVERITY = {"pass": 0, "error": 1, "crash": 2, "wrong-value": 2}
cases, verdicts = st.sampled_from(CASES), st.sampled_from(list(SEVERITY))
PARSER = _parser()


def is_worse(verdict, than):
    return verdict != than and SEVERITY[verdict] >= SEVERITY[than]


class Model:
    """This is the contract. `held` has, by case, the digest and the verdicts that it is held to."""

    def __init__(self):
        self.held, self.may_vary, self.gone = {}, set(), set()

    def allowed(self, result):
        digest, allowed = self.held.get(result.case, ("", None))
        return allowed if digest == result.digest else None

    def status(self, results, present):
        held = [r for r in results if r.verdict in SEVERITY and not r.out_of_scope and self.allowed(r)]
        if not held or self.held.keys() - present - self.gone or any(r.verdict == "harness-error" for r in results):
            return 2
        return int(any(all(self.is_red(r, verdict) for verdict in seen(r)) for r in held))

    def is_red(self, result, verdict):
        return verdict not in self.allowed(result) and any(is_worse(verdict, each) for each in self.allowed(result))

    def record(self, result):
        is_first = not self.allowed(result)
        if is_first or not (self.is_red(result, result.verdict) or (result.case, result.digest) in self.may_vary):
            self.held[result.case] = result.digest, {result.verdict}

    def accept(self, result, verdicts):
        key = result.case, result.digest
        if not (key in self.may_vary and verdicts <= self.allowed(result)):
            self.held[result.case] = result.digest, verdicts
            self.may_vary = self.may_vary | {key} if len(verdicts) > 1 else self.may_vary - {key}


def seen(result):
    return {state.verdict for state in result.varies} or {result.verdict}


class Nights(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(contextlib.chdir(self.stack.enter_context(tempfile.TemporaryDirectory())))
        self.stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.model, self.nights, self.last = Model(), 0, None
        self.build, self.digests = dict.fromkeys(CASES, "pass"), dict.fromkeys(CASES, 0)
        self.present, self.excluded = set(CASES), set()

    def teardown(self):
        self.stack.close()

    def result(self, case, mishap, victim, other):
        fields = {"out_of_scope": "operator Neg" * (case in self.excluded)}
        own, again = (
            Result(case, str(self.digests[case]), "mine", v, "run", **fields) for v in (self.build[case], other)
        )
        if mishap == "dead runner" or (mishap == "broken case" and case == victim):
            return Result(case, "" if mishap == "broken case" else own.digest, "mine", "harness-error", "run")
        if mishap == "flake" and case == victim and own.verdict != again.verdict:
            graver = max(own, again, key=lambda each: SEVERITY[each.verdict])
            return Result.from_json(graver.to_json() | {"varies": sorted([own.state, again.state])})
        return again if mishap == "glitch" and case == victim else own

    def run(self, folder, results, started, shard):
        selection = Selection("full", cases=str(Path("cases").absolute()), source="cases", shard=shard)
        about = RunDescription("local", os="linux", importers=["mine"], selection=selection, started=started)
        job = Job(about, [Batch("all", "all", "full", [r.case for r in results])], None, None, self.present)
        options = PARSER.parse_args(["run", "--gate=regressions", "--importer=mine", f"--out={folder}"])
        recording = Recording(job, options)
        recording.add("all", BatchResults("mine", results, "", "", "", {}, ""))
        assert recording.finish(narrowed=False) == self.model.status(results, self.present)
        assert recording.decision.counts.total() == len(results) + len(
            self.model.held.keys() - self.present - self.model.gone
        )

    @initialize(build=st.lists(verdicts, min_size=3, max_size=3), is_accepted=st.booleans())
    def the_first_night(self, build, is_accepted):
        self.build = dict(zip(CASES, build, strict=True))
        self.night("", "a", "pass")
        if is_accepted:
            self.accept(None, False)

    @rule(
        mishap=st.sampled_from(["", "glitch", "flake", "dead runner", "broken case", "lost shard", "future", "past"]),
        victim=cases,
        other=verdicts,
    )
    def night(self, mishap, victim, other):
        self.nights += 1
        days = self.nights + {"future": 100_000, "past": -1000}.get(mishap, 0)
        started = (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days)).isoformat()
        results = [self.result(case, mishap, victim, other) for case in sorted(self.present)]
        results, shard = (results[::2], "1/2") if mishap == "lost shard" else (results, None)
        folder = Path(f"night{self.nights}")
        self.run(folder, results, started, shard)
        (column,) = assemble(gather([folder]), Path("reports/history")).columns
        has_vanished = bool(self.model.held.keys() - self.present - self.model.gone)
        assert bool(column.gaps) == (bool(shard) or has_vanished or any(r.verdict not in SEVERITY for r in results))
        assert column.is_recorded == (mishap != "past")
        for result in (each for each in results if each.verdict in SEVERITY and mishap != "past"):
            self.model.record(result)
        self.last = (folder, results, set(self.present)) if mishap != "past" else None

    @rule(case=cases, verdict=verdicts)
    def break_or_fix_and_run_two_nights(self, case, verdict):
        self.build[case] = verdict
        self.night("", case, verdict)
        self.night("", case, verdict)

    @rule(case=cases, verdict=verdicts, elsewhere=st.booleans())
    def undo_a_fix_and_accept_the_old_failure_again(self, case, verdict, elsewhere):
        for self.build[case] in (verdict, "pass", verdict):
            self.night("", case, verdict)
            if self.build[case] != "pass":
                self.accept(None, elsewhere)
        self.night("", case, verdict)

    @rule(case=cases, change=st.sampled_from(["digest", "policy", "presence"]))
    def change_a_case(self, case, change):
        self.digests[case] += change == "digest"
        self.excluded ^= {case} if change == "policy" else set()
        self.present = self.present ^ {case} or self.present if change == "presence" else self.present

    @precondition(lambda self: self.last)
    @rule(only=st.none() | cases, elsewhere=st.booleans())
    def accept(self, only, elsewhere):
        """Whoever accepts `elsewhere` has the run and the baseline, and not the history."""
        folder, results, present = self.last
        chosen = [result for result in results if only in (None, result.case)]
        with self.without_history() if elsewhere else contextlib.nullcontext():
            is_done = self.baseline(folder, *([f"--case={only}"] if only else []))
        assert is_done == bool(chosen and all(result.verdict in SEVERITY for result in chosen))
        if is_done:
            self.model.gone |= set() if only else self.model.held.keys() - present
            self.model.gone -= {result.case for result in chosen}
            for result in chosen:
                self.model.accept(result, seen(result))
        self.last = None

    @precondition(lambda self: self.last)
    @rule(case=cases)
    def allow_to_vary(self, case):
        folder, results, _ = self.last
        result = next((each for each in results if each.case == case and each.verdict in SEVERITY), None)
        has_changed = bool(result and (result.varies or result.verdict not in self.model.allowed(result)))
        assert self.baseline(folder, f"--case={case}", "--unstable=a race") == has_changed
        if has_changed:
            self.model.accept(result, seen(result) | self.model.allowed(result))
        self.last = None

    def baseline(self, folder, *arguments):
        with contextlib.suppress(SuiteError):
            return baseline_command.main(PARSER.parse_args(["baseline", str(folder), *arguments])) == 0
        return False

    @contextlib.contextmanager
    def without_history(self):
        Path("reports/history").rename("away")
        yield
        Path("away").rename("reports/history")


TestNights = Nights.TestCase
TestNights.settings = settings(  # Shrinking a failure would take minutes.
    max_examples=50, stateful_step_count=25, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
)
