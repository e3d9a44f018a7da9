"""Estimates how long an environment's night takes on two cores, and so how many shards it needs."""

import math
import re
from functools import cache

from conformance.core.case import Tier
from conformance.core.description import Selection
from conformance.core.platform import ARM64
from conformance.corpus.selection import select
from conformance.environments import host
from conformance.environments.definition import Definition

LONGEST_MINUTES = 120
_OLDER = re.compile(r"(onnx[\d.]+|previous|relay)-\w+")
_SLOW = ("extra-linux", "providers-linux")
"""These compile each case, IREE for about a second, so their full tier would take many hours."""
_SECONDS_PER_CASE = {
    "linux": 0.119,
    "windows": 0.162,
    "arm64-linux": 0.437,
    "extra-linux": 0.438,
    "providers-linux": 0.073,
    "optimizers-linux": 0.034,
    "relay-linux": 0.281,
}
"""`benchmarks/night.py` measures these, Windows under Wine and ARM64 under QEMU. Others go by their OS, or by Linux."""
_BUILDING_SECONDS, _SET_UP_MINUTES = 0.02, 5
"""A job starts with an empty cache. It builds each case, and before that its environment and the plans."""
_MARGIN = 1.5
"""This allows for a slower machine, and for the hangs that a sample misses."""


def _is_arm64_linux(env: Definition) -> bool:
    return env.system == "linux" and env.machine == ARM64


def tier_of(env: Definition) -> Tier:
    """Returns `pr` for slow importers, under QEMU and for the older releases, which do not change, and else `full`."""
    is_slow = env.name in _SLOW or (_is_arm64_linux(env) and host.own_platform().machine != ARM64)
    return "pr" if _OLDER.fullmatch(env.name) or is_slow else "full"


@cache
def _cases_in(tier: Tier) -> int:
    return sum(len(chosen.entries) for chosen in select(Selection(tier)))


def _minutes_of_cases(env: Definition) -> float:
    """ARM64 counts with the longer of its two nights, since one host makes the plan and another may run it."""
    usual = _SECONDS_PER_CASE.get(env.system, _SECONDS_PER_CASE["linux"])
    own = _SECONDS_PER_CASE.get(env.name, usual)
    paces: dict[Tier, float] = {"pr": own, "full": usual} if _is_arm64_linux(env) else {tier_of(env): own}
    return max(_cases_in(tier) * (seconds + _BUILDING_SECONDS) for tier, seconds in paces.items()) / 60


def minutes_of_a_shard(env: Definition, shards: int) -> float:
    return _SET_UP_MINUTES + _minutes_of_cases(env) / shards


def shards_for(env: Definition) -> int:
    """Returns the fewest shards of which each ends in time, with the margin."""
    return math.ceil(_minutes_of_cases(env) / (LONGEST_MINUTES / _MARGIN - _SET_UP_MINUTES))
