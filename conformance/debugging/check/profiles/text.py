"""The printed form of flags and fixes."""

from collections.abc import Sequence

from conformance.core.text import count
from conformance.debugging.check.profiles.fixing import Fixed
from conformance.debugging.check.profiles.rules import Flag, Profile


def _refused(flags: Sequence[Flag]) -> str:
    return count(len({(flag.node, flag.op_type) for flag in flags}), "node")


def _listed(flags: Sequence[Flag]) -> list[str]:
    """Lists the flags rule by rule, with each source once at the end."""
    sources = list(dict.fromkeys(flag.source for flag in flags))
    lines = []
    for rule in dict.fromkeys(flag.rule for flag in flags):
        group = [flag for flag in flags if flag.rule == rule]
        lines += [f"  {flag.op_type} {flag.node!r}: {flag.why}" for flag in group]
        lines.append(f"    cure: {group[0].cure} [{sources.index(group[0].source) + 1}]")
    return lines + [f"  [{number}] {source}" for number, source in enumerate(sources, start=1)]


def show_flags(profile: Profile, flags: Sequence[Flag]) -> str:
    finding = f"would refuse {_refused(flags)}" if flags else "has no rule against this model"
    head = f"{profile.name}: {profile.title} {finding}."
    return "\n".join([head, "This is predicted from published limits, not run, and enters no score.", *_listed(flags)])


def show_fix(profile: Profile, fixed: Fixed) -> str:
    lines = [f"For {profile.name}: {'; '.join(fixed.changes) or 'nothing was rewritten'}."]
    lines += [f"Could not cure {_refused(fixed.left)}:" if fixed.left else "No predicted refusal is left."]
    return "\n".join(lines + _listed(fixed.left))
