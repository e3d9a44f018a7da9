"""One importer's verdict on one case."""

from dataclasses import dataclass

WRONG_ANSWERS = ("wrong-value", "wrong-shape", "wrong-dtype")
FAILURES = (*WRONG_ANSWERS, "accepts-invalid", "crash", "timeout", "error", "unsupported")
"""Gravest first."""
VERDICTS = ("pass", *FAILURES, "unscored", "harness-error")
STAGES = ("import", "compile", "run", "compare")


@dataclass(frozen=True, slots=True)
class Result:
    case: str
    digest: str
    importer: str
    verdict: str
    stage: str
    message: str = ""
    seconds: float = 0
    evidence: str = ""
    """The sources that agree on the expected values or confirm the fault, joined by "+"."""
    output: str = ""
    """The key of its outputs in `outputs.jsonl`: for a wrong answer, and for a right one that need not be exact."""

    @property
    def key(self) -> tuple[str, str]:
        return self.case, self.importer

    @property
    def state(self) -> str:
        """What baselines and diffs compare: the verdict, and for a failure its stage."""
        return f"{self.verdict} at {self.stage}" if self.verdict in FAILURES else self.verdict
