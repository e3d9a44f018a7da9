"""An importer's published releases, and an environment for each."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from conformance.core.case import Case
from conformance.core.description import Limits, RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.environments import build, resolver
from conformance.environments.definition import Definition, package
from conformance.environments.steps import ToolFailed
from conformance.judging.evidence import Evidence
from conformance.judging.session import ImporterSession
from conformance.worker.adapters import BUILT_IN

_NAMED = re.compile(r"[=<>]=(\d+(?:\.\d+)*(?:\.post\d+)?)(?![\w+]|\.\w)")


def _version(pin: str) -> str:
    return next(iter(Requirement(pin).specifier)).version


class PublishedReleases:
    """These are the releases of an importer with a wheel for the OS and the Python of the `base` environment."""

    def __init__(self, base: Definition, importer: str) -> None:
        self._base, self._importer = base, importer
        names = RunDescription(packages=dict.fromkeys(map(package, base.pins), "")).packages_of(importer)
        if not names:
            raise SuiteError(f"'{base.name}' pins no package of {importer}, so its releases are not known")
        self.distribution = next(iter(names))
        self.yanked: set[str] = set()
        """Their makers have withdrawn these of the releases that `listed` has returned."""

    def _newest(self, wants: tuple[str, ...], *options: str) -> tuple[str, ...]:
        return resolver.newest(replace(self._base, wants=wants), options=options)

    def _newest_of(self, *specifiers: str) -> str:
        wanted = self.distribution + ",".join(specifiers)
        return _version(self._newest((wanted,), "--no-deps", "--prerelease", "disallow")[0])

    def listed(self, oldest: str | None, newest: str | None) -> list[str]:
        """Returns the versions, oldest first. uv lists none, but finds the next older one in the user's index.

        It takes a yanked release only by its number, which it gives in its reasons for finding no other.
        """
        bounds = [f"{sign}{version}" for sign, version in ((">=", oldest), ("<=", newest)) if version]
        found: list[str] = []
        tried: set[str] = set()
        while True:
            try:
                found.append(self._newest_of(*bounds, *(f"!={version}" for version in {*found, *tried})))
            except ToolFailed as error:
                named = {*_NAMED.findall(error.output)} - {*found, *tried} if "yanked" in error.output else set()
                if not named and found and "No solution found" in error.output:
                    return sorted(found, key=Version)
                if not named:
                    raise
                tried |= named
                for version in SpecifierSet(",".join(bounds)).filter(named):
                    with suppress(ToolFailed):  # It has no wheel for this OS or Python.
                        if (pinned := self._newest_of(f"=={version}")) not in found:
                            found.append(pinned)
                            self.yanked.add(pinned)

    def _pin_sets(self, version: str) -> Iterator[tuple[str, ...]]:
        """Yields the release with the newest of its dependencies, and then with the oldest binary ones."""
        wants = (f"{self.distribution}=={version}", "numpy")
        undeclared, built_against = BUILT_IN[self._importer].undeclared, BUILT_IN[self._importer].built_against
        yield (newest := self._newest((*wants, *undeclared)))
        kept = tuple(pin for pin in newest if package(pin) in undeclared)
        yield self._newest((*wants, *kept, *built_against), "--resolution", "lowest-direct")

    def judge(self, version: str, case: Case, evidence: Evidence, limits: Limits) -> Result:
        """Runs the case on one release. Raises a SuiteError if that does not install or start."""
        name, errors = f"{self.distribution}-{version}-{self._base.system}", []
        for pins in self._pin_sets(version):
            try:
                target = build.ensure(Definition(name, self._base.python, pins, (self._importer,)))
                with closing(ImporterSession(target, self._importer, self._importer, limits)) as session:
                    return session.judge(case, evidence)
            except SuiteError as error:
                errors.append(error)
        raise errors[0]
