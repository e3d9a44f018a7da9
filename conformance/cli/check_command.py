"""`check`: a user's own model on the importers of one or several environments."""

import re
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from conformance import environments
from conformance.core.errors import SuiteError
from conformance.core.project import with_defaults
from conformance.core.text import one_line
from conformance.debugging.check import profiles, text
from conformance.debugging.check.session import CheckSession, say
from conformance.debugging.model.subject import open_subject
from conformance.environments import Target
from conformance.running.job import adapters_of

_CHECKS = Path("reports/checks")


def _targets(options: Namespace) -> list[Target]:
    targets = [environments.resolve(env, options.python) for env in dict.fromkeys(options.env or [None])]
    if len({target.name for target in targets}) < len(targets):
        raise SuiteError("two of the --env files have the same name, so their results would share a folder")
    return targets


def main(options: Namespace) -> int:
    options = with_defaults(options)
    asked, model = adapters_of(options.importer or []), Path(options.model)
    profile = profiles.load(options.profile) if options.profile else None
    with ExitStack() as stack:
        subject = stack.enter_context(open_subject(options))
        check = CheckSession(subject, profile, stack)
        destination = check.destination(Path(options.fix)) if options.fix else None
        targets = _targets(options)
        say(text.heading(subject))
        name = re.sub(r"[^\w.+-]", "_", subject.case.id).strip(".") or "model"
        out = Path(options.out) if options.out else _CHECKS / name
        for target in targets:
            check.environment(target, asked, model, out if options.out and len(targets) == 1 else out / target.name)
        check.predict()
        if subject.problem:
            raise SuiteError(one_line(subject.problem, 900))
        if destination:
            check.fix(destination, may_pin=bool(options.shape or options.dim))
        return check.status()
