"""`check` in the test's own process, with workers that last from one test to the next."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache

from paths import SUPPORT

from conformance.authoring.models import model
from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.core.graph.edit import copy_of
from conformance.core.weights import lightened
from conformance.debugging.check import text
from conformance.debugging.check.diagnosis import Diagnoser
from conformance.debugging.model.overrides import Overrides
from conformance.debugging.model.subject import subject_of
from conformance.environments import resolve
from conformance.judging.inspector import Inspector
from conformance.judging.model_judge import ModelJudge
from conformance.judging.oracles import Oracles

FAULTY = f"{SUPPORT / 'rewriting_adapters.py'}:Faulty"


def small(body, opset=17, constants=None, shape="[2,3]", **more):
    return model(f"g (float{shape} x) => (float{shape} y) {{ {body} }}", opset, constants, **more)


class Clinic(ExitStack):
    def __init__(self):
        super().__init__()
        self.oracles = self.enter_context(closing(Oracles(Limits())))
        self.judge = cache(
            lambda name, env: self.enter_context(closing(ModelJudge(resolve(env, None), name, name, None, Limits())))
        )

    def subject(self, source, *given, tolerance=None):
        case = source if isinstance(source, Case) else Case("m", source, (), stored=True)
        case = lightened(replace(case, model=copy_of(case.model)))
        subject = subject_of(case, given or [Overrides()], Inspector(self.oracles, tolerance), Limits(), [])
        self.inspector = subject.inspector
        return subject

    def __call__(self, source, importer=FAULTY, *given, env=None, tolerance=None):
        subject, judge = self.subject(source, *given, tolerance=tolerance), self.judge(importer, env)
        assert not subject.problem
        judge.inspector, diagnoser = subject.inspector, Diagnoser(subject)
        diagnosis = diagnoser.diagnose(judge, diagnoser.verdict(judge))
        self.printed = "\n".join([*text.heading(subject), *text.block(diagnosis, self.inspector, 1)])
        self.cures = [cure.name for cure in diagnosis.cures]
        return diagnosis
