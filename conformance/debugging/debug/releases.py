"""An importer's published releases, and an environment for each."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from packaging.requirements import Requirement

from conformance.core.case import Case
from conformance.core.description import Limits, RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.environments import build, resolver
from conformance.environments.definition import Definition, package
from conformance.judging.evidence import Evidence
from conformance.judging.session import ImporterSession
from conformance.worker.adapters import BUILT_IN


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

    def _newest(self, wants: tuple[str, ...], *options: str) -> tuple[str, ...]:
        return resolver.newest(replace(self._base, wants=wants), options=options)

    def listed(self, oldest: str | None, newest: str | None) -> list[str]:
        """Returns the versions, oldest first. uv lists none, but finds the next older one in the user's index."""
        bounds = [f"{sign}{version}" for sign, version in ((">=", oldest), ("<=", newest)) if version]
        found: list[str] = []
        while True:
            wanted = self.distribution + ",".join(bounds + [f"!={version}" for version in found])
            try:
                found.insert(0, _version(self._newest((wanted,), "--no-deps", "--prerelease", "disallow")[0]))
            except SuiteError as error:
                if found and "No solution found" in str(error):
                    return found
                raise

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
