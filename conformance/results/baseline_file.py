"""A baseline as a TOML file. `docs/formats.md` describes format 2, which is written, and format 1."""

import json
import re
import textwrap
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from conformance.core.cache import Slot, stamp
from conformance.core.case import TIERS
from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.failures.verdicts import STATES, Stage, State, Verdict
from conformance.results.baseline import DIGEST_LENGTH, ID_LENGTH, PASS, Baseline, Expectation, env_of, fingerprint

FORMAT = 2
BASELINES = Path("reports/baselines")
_NO_FINDING = "cases"
_WIDTH = 120
_CACHE_BYTES = 16 << 20
_HEADER = "# What does not pass, by importer, verdict and finding. `onnx-conformance baseline RUN` rewrites this file."


def default_path(about: RunDescription) -> Path:
    """A file that is named after the user's venv is used where there is one."""
    own = BASELINES / f"{about.name}.toml"
    return own if own.exists() else BASELINES / f"{replace(about, env=env_of(about.env)).name}.toml"


def _strings(value: Any, name: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError(f'{name} must be a list of strings, such as ["a", "b"], not {value!r}')
    return value


def _expectation(value: Any) -> Expectation:
    several = not isinstance(value, str)
    states = tuple(map(State.stored_as, _strings(value["any"], "any") if several else [value]))
    if not states or Verdict.HARNESS_ERROR in (state.verdict for state in states):
        raise ValueError(f"expected a state such as 'error at import', found {value!r}")
    found = Expectation(states, value["reason"] if several else "")
    if several and not found.reason.strip():
        raise ValueError("several verdicts need a reason")
    return found


def _format_1(baseline: Baseline, tables: Mapping[str, Any], place: list[str]) -> Baseline:
    found = []
    for place[0], table in tables.items():
        digest, passing = table.pop("digest"), _strings(table.pop("pass", []), "pass")
        if doubled := table.keys() & passing:
            raise ValueError(f"{', '.join(sorted(doubled))} is listed under pass too")
        expectations = dict.fromkeys(passing, PASS) | {name: _expectation(value) for name, value in table.items()}
        found += [
            (Result(place[0], digest, name, Verdict.PASS, Stage.IMPORT), each) for name, each in expectations.items()
        ]
    return baseline.expecting(found)


def _case_ids(items: Any) -> Iterator[str]:
    """An item is a whole id, or a list of a common beginning and the endings that follow it."""
    for item in items if isinstance(items, list) else _strings(items, "the cases"):
        start, *endings = [item, ""] if isinstance(item, str) else _strings(item, "a group of cases")
        yield from (start + ending for ending in endings or [""])


def _format_2(baseline: Baseline, content: Mapping[str, Any], place: list[str]) -> Baseline:
    if unknown := content.keys() - {"format", "env", "host", "tier", "importer", "covers"}:
        raise ValueError(f"it has the unknown key {min(unknown)!r}")
    if content.get("tier", "") not in ("", *TIERS):
        raise ValueError(f"tier must be one of {', '.join(TIERS)}")
    covered: dict[str, dict[str, str]] = {}
    place[0] = "covers"
    for group in content.get("covers", []):
        hashes = group["cases"].split()
        if damaged := [each for each in hashes if len(each) != ID_LENGTH + DIGEST_LENGTH]:
            raise ValueError(f"{damaged[0]!r} is not the hash of a case")
        for name in _strings(group["importers"], "importers"):
            covered.setdefault(name, {}).update((each[:ID_LENGTH], each[ID_LENGTH:]) for each in hashes)
    listed: dict[tuple[str, str], Expectation] = {}
    for name, states in content.get("importer", {}).items():
        for state, table in states.items():
            for key, value in table.items():
                place[0] = f"{name}, {state}, {key}"
                finding = "" if key == _NO_FINDING or state == "unstable" else key
                expectation = replace(_expectation(value if state == "unstable" else state), finding=finding)
                for case in [key] if state == "unstable" else _case_ids(value):
                    if fingerprint(case, "")[0] not in covered.get(name, ()):
                        raise ValueError(f"{case} is not among the cases that are covered for {name}")
                    if listed.setdefault((case, name), expectation) is not expectation:
                        raise ValueError(f"{case} is listed twice for {name}")
    return replace(baseline, tier=content.get("tier", ""), covered=covered, listed=listed)


def parse(text: str) -> Baseline:
    """Raises ValueError with the place of the mistake."""
    content, place = tomllib.loads(text), ["the top of the file"]
    try:
        if not isinstance(content["format"], int):
            raise ValueError("format must be a number, without quotes")
        if content["format"] > FORMAT:
            raise ValueError(f"format {content['format']} needs a newer onnx-conformance")
        start = Baseline(env_of(content["env"]), content["host"])
        if content["format"] < FORMAT:
            return _format_1(start, content.get("case", {}), place)
        return _format_2(start, content, place)
    except KeyError as error:
        raise ValueError(f"{place[0]}: {error} is missing") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{place[0]}: {error}") from None


def _parse_cached(text: str) -> Baseline:
    """Parsing the baseline of the pr tier would be a quarter of the time that a run of one case takes."""
    slot = Slot("baselines", stamp([Path(__file__).parent]), [text])
    if stored := slot.load():
        return Baseline.from_json(json.loads(stored))
    slot.store(json.dumps((found := parse(text)).to_json()))
    slot.trim(_CACHE_BYTES)
    return found


def read(path: Path, about: RunDescription | None = None) -> Baseline:
    """With `about`, it refuses a baseline of another environment or kind of host than that run's."""
    try:
        found = _parse_cached(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SuiteError(f"cannot read the baseline {path}: {error.strerror}") from None
    except ValueError as error:
        raise SuiteError(f"{path} is no valid baseline: {error}") from None
    if about and (found.env, found.host) != (env_of(about.env), about.host):
        raise SuiteError(f"{path} is the baseline of {found.env} ({found.host}), not of {about.env} ({about.host})")
    return found


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def _entry(key: str, cases: Iterable[str]) -> Iterator[str]:
    items = []
    for start, group in groupby(sorted(cases), key=lambda case: case[: case.rfind("/") + 1]):
        endings = [case.removeprefix(start) for case in group]
        items.append([start, *endings] if endings[1:] else start + endings[0])
    if len(line := f"{_key(key)} = {_quoted(items)}") <= _WIDTH:
        yield line
        return
    # Lines break only between two strings of the list, so all other spaces are hidden while they are filled.
    text = re.sub(r'"(?:[^"\\]|\\.)*"| = ', lambda whole: whole[0].replace(" ", "\0"), line)
    lines = textwrap.wrap(text, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    yield from (each.replace("\0", " ") for each in lines)


def _importer(name: str, expectations: Mapping[str, Expectation]) -> Iterator[str]:
    cases: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for case, each in expectations.items():
        cases["unstable" if each.reason else each.states[0]][each.finding or _NO_FINDING].append(case)
    for state in (state for state in (*STATES, "unstable") if state in cases):
        yield f"\n[importer.{_key(name)}.{_key(state)}]"
        if state != "unstable":
            yield from (line for key, ids in sorted(cases[state].items()) for line in _entry(key, ids))
            continue
        for case in sorted(cases[state][_NO_FINDING]):
            each = expectations[case]
            yield f"{_quoted(case)} = {{ any = {_quoted(each.states)}, reason = {_quoted(each.reason)} }}"


def _covers(baseline: Baseline) -> Iterator[str]:
    """A hash's first character chooses its line, so a new case changes one line."""
    holders = defaultdict(list)
    for name, cases in sorted(baseline.covered.items()):
        for case, digest in cases.items():
            holders[case + digest].append(name)
    for names, group in groupby(sorted(holders, key=lambda each: (holders[each], each)), key=holders.__getitem__):
        yield "\n# A hash for each covered case. Those that are not listed above pass.\n[[covers]]"
        yield f'importers = {_quoted(names)}\ncases = """'
        yield from (" ".join(line) for _, line in groupby(group, key=lambda each: each[0]))
        yield '"""'


def render(baseline: Baseline) -> str:
    lines = [_HEADER, f"format = {FORMAT}"]
    lines += [f"{name} = {_quoted(getattr(baseline, name))}" for name in ("env", "host", "tier")]
    for name in sorted(baseline.covered):
        lines += _importer(name, {case: each for (case, importer), each in baseline.listed.items() if importer == name})
    return "\n".join([*lines, *_covers(baseline)]) + "\n"
