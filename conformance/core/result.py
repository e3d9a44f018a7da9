"""One importer's verdict on one case."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

from conformance.failures.identity import Failure
from conformance.failures.verdicts import Stage, State, Verdict
from conformance.worker.facts import NO_FACTS, Facts


class Standing(StrEnum):
    """The gate puts each result into one of these classes."""

    AS_EXPECTED = "as expected"
    BETTER = "better"
    """This includes another failure of the same severity, such as a refusal at a later stage."""
    WORSE = "worse"
    MAY_VARY = "allowed to vary"
    OUT_OF_SCOPE = "out of scope"
    NEW = "new"
    NOT_JUDGED = "not judged"


@dataclass(frozen=True, slots=True)
class Result:
    case: str
    digest: str
    importer: str
    verdict: Verdict
    stage: Stage
    message: str = ""
    seconds: float = 0
    evidence: str = ""
    """These sources, joined by "+", agree on the expected values or confirm the fault."""
    output: str = ""
    """A wrong answer, and a right one that need not be exact, has its outputs under this key in `outputs.jsonl`."""
    site: str = ""
    """The importer refused at this `FILE:LINE`. It is empty if that is not known."""
    anchor: str = ""
    """This names the site in a way that survives an edit that only moves lines."""
    trace: str = ""
    """The traceback, or the end of the native log, has this key in `traces.jsonl`."""
    blamed: str = ""
    """This operator, or this dtype, fails alike when it is tested alone. It is empty where no test showed that."""
    changed: bool = False
    """This is true if the importer is an optimizer, and has changed the model."""
    after: str = ""
    """An optimizer that fails has its result under this key in `traces.jsonl`."""
    out_of_scope: str = ""
    """This says what puts the case out of the project's scope, such as "dtype string". It then does not gate."""
    basis: str = ""
    """This hashes what the outcome was judged against, so that a resumed run notices a corrected expectation."""
    apart: bool = False
    """The case is scored apart, and so never counts against conformance."""
    accepted: str = ""
    """This is the signature of what the baseline expected. It is empty where no baseline covers the case."""
    had_improved: bool = False
    """The history held the case to something better than the baseline did."""
    standing: str = ""
    """The gate has put the result into this class."""
    varies: tuple[State, ...] = ()
    """Reruns of the same build within the run gave these states. There are none if they agreed, or none was made."""
    facts: Facts = NO_FACTS

    def __post_init__(self) -> None:
        """Takes the verdict and the stage by their names too, and raises ValueError for an unknown one."""
        if type(self.verdict) is not Verdict or type(self.stage) is not Stage:
            object.__setattr__(self, "verdict", Verdict(self.verdict))
            object.__setattr__(self, "stage", Stage(self.stage))

    def to_json(self) -> dict[str, Any]:
        plain = {"verdict": self.verdict.value, "stage": self.stage.value, "facts": self.facts.to_json()}
        return {name: getattr(self, name) for name in FIELDS} | plain | {"varies": list(map(str, self.varies))}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Result":
        """Ignores unknown fields, and shares strings, since most of a long run's repeat."""
        known: Any = {k: sys.intern(v) if isinstance(v, str) else v for k, v in content.items() if k in FIELDS}
        known["varies"] = tuple(map(State.stored_as, known.get("varies", ())))
        return cls(**known | {"facts": Facts.from_json(known["facts"]) if known["facts"] else NO_FACTS})

    @property
    def key(self) -> tuple[str, str]:
        return self.case, self.importer

    @property
    def breaks_conformance(self) -> bool:
        return self.verdict.is_failure and not self.apart

    @property
    def judged(self) -> str:
        """A result must be made anew once this changes: it covers the model, its inputs and what is expected."""
        return f"{self.digest} {self.basis}"

    @property
    def state(self) -> State:
        return State.of(self.verdict, self.stage)

    @property
    def failure(self) -> Failure:
        """Returns the value by which this result is told from those that fail, or pass, in another way."""
        return Failure.of(self.verdict, self.stage, self.message, self.facts, self.site, self.anchor)


FIELDS = tuple(each.name for each in fields(Result))
