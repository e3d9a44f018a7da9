"""The order of a run's batches: those that are likeliest to show a regression first, or shuffled."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean

from conformance.authoring.operators.schemas import in_force
from conformance.core.cache import Slot
from conformance.core.result import Result, Standing
from conformance.running.job import Batch, Job

Paces = Mapping[str, Mapping[str, float]]
"""A pace is the mean seconds of a case, by importer and family."""
_MOST_REGRESSED = 20


def _slot(env: str) -> Slot:
    return Slot("paces", "2", [env])


def _recalled(env: str) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Returns the paces of earlier runs, and the families in which they have met a regression, the latest first."""
    paces, regressed = _slot(env).load() or ({}, [])
    return paces, regressed


def remember(job: Job, results: Iterable[Result], is_whole: bool) -> None:
    """Keeps what a later run's order needs. A run that was stopped shows no pace."""
    families = {case_id: batch.family for batch in job.batches for case_id in batch.ids}
    seconds, cases = defaultdict[tuple[str, str], float](float), Counter(families.values())
    (paces, earlier), regressed = _recalled(job.about.env), dict[str, None]()
    for result in results:
        seconds[result.importer, families[result.case]] += result.seconds
        regressed |= {families[result.case]: None} if result.standing == Standing.WORSE else {}
    for (importer, family), spent in seconds.items() if is_whole else ():
        paces.setdefault(importer, {})[family] = spent / cases[family]
    _slot(job.about.env).store([paces, [*dict.fromkeys([*regressed, *earlier])][:_MOST_REGRESSED]])


def _by_family(batches: Sequence[Batch]) -> list[list[Batch]]:
    """A family's batches stay together, because a process plans a family once for all that it runs in a row."""
    families = defaultdict(list)
    for batch in batches:
        families[batch.family].append(batch)
    return list(families.values())


def likeliest_first(batches: Sequence[Batch], paces: Paces, regressed: Collection[str]) -> list[Batch]:
    """Returns the families that regressed before, the operators, and then the models.

    Each operator first gets its plainest case, then a sample, and then the rest. Those with the most cases go first,
    since an importer has the most code for them. Of the models the long ones do, so that no process is left alone
    with one at the end. With no pace known, the size decides.
    """
    usual = {importer: fmean(known.values()) for importer, known in paces.items()}

    def length(batch: Batch) -> float:
        return len(batch.ids) * (sum(known.get(batch.family, usual[name]) for name, known in paces.items()) or 1)

    again, operators, models = list[Batch](), list[list[Batch]](), list[list[Batch]]()
    for family in _by_family(batches):
        if family[0].family in regressed:
            again += family
        elif family[0].family in in_force():
            operators.append(family)
        else:
            models.append(family)
    operators.sort(key=lambda family: -sum(len(batch.ids) for batch in family))
    models.sort(key=lambda family: -max(map(length, family)))
    early = [family.pop(0) for _ in ("plainest", "sample") for family in operators if family]
    return [*again, *early, *(batch for family in operators + models for batch in family)]


def shuffled(batches: Sequence[Batch], seed: int) -> list[Batch]:
    draw, families = random.Random(seed), _by_family(batches)
    return [batch for family in draw.sample(families, len(families)) for batch in draw.sample(family, len(family))]


def ordered(job: Job) -> list[Batch]:
    if job.about.shuffle is not None:
        return shuffled(job.batches, job.about.shuffle)
    paces, regressed = _recalled(job.about.env)
    return likeliest_first(
        job.batches, {name: paces[name] for name in job.about.importers if paces.get(name)}, regressed
    )
