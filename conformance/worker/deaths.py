"""Tells whether a program has died, from its exit status or from what it, or its shell, has printed."""

from __future__ import annotations

import re
import subprocess
import traceback

_SIGNALS = {
    4: "SIGILL",
    5: "SIGTRAP",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    31: "SIGSYS",
}
"""A shell on Linux exits with 128 more than these numbers, whichever system reads that status."""
_FAULT = "SIG(?:SEGV|ABRT|BUS|ILL|FPE|TRAP)"
_OF_A_SHELL = r"(?:^|^\S.*?: +(?:\d+ +)?)"
_SIGNS_OF_DEATH = {
    "SIGSEGV": r"Segmentation fault|[Ss]egfault\b|[Aa]ccess [Vv]iolation|wine: Unhandled page fault",
    "SIGABRT": rf"{_OF_A_SHELL}(?:Aborted(?: *$|\(| {{2,}}| \(core)|Abort trap)"
    r"|^terminate called|^libc\+\+abi.*terminat"
    r"|: Assertion [`'].*' failed\.|\*\*\* stack smashing|^(?:double free|free\(\): |malloc\(\): )",
    "SIGBUS": rf"{_OF_A_SHELL}Bus error",
    "SIGILL": rf"{_OF_A_SHELL}Illegal instruction",
    "SIGFPE": rf"{_OF_A_SHELL}Floating.point exception(?: *$| {{2,}}| \(core|: 8)",
    "SIGKILL": rf"{_OF_A_SHELL}Killed(?: *$| {{2,}}|: 9)",
    "a fault": r"core dumped|dumped core|ERROR: \w+Sanitizer|wine: Unhandled ",
}
_NAMED_SIGNAL = re.compile(
    rf"(?m)(?:^(?:\w+: )?|(?i:died|killed|terminated|received|caught|exited|crash\w*|fatal)\b.{{0,30}}?)"
    rf"\b({_FAULT})\b(?! handler)"
)
_ENDED_ON_PURPOSE = ("SIGKILL", "signal 15", "signal 2", "signal 13")


def death_of(status: int) -> str:
    """Returns the signal or the Windows exception that an exit status stands for, or else the empty string."""
    if -65 < status < 0:
        return _SIGNALS.get(-status, f"signal {-status}")
    code = status & 0xFFFFFFFF  # Some tools print a Windows status with a sign.
    is_exception = code >> 28 == 0xC or code in (0x80000003, 0xE06D7363)  # These are a breakpoint and a C++ throw.
    return f"status {code:#x}" if is_exception else _SIGNALS.get(status - 128, "")


def death_in(log: str) -> str:
    """Returns the signal that a log tells of, or else the empty string."""
    if named := _NAMED_SIGNAL.search(log):
        return named[1]
    return next((death for death, words in _SIGNS_OF_DEATH.items() if re.search(words, log, re.MULTILINE)), "")


def death_of_a_child(error: BaseException) -> str:
    """Returns how a process that an adapter has started died, if its exception or the frames below that hold one."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    raised = [each for each in chain if isinstance(each, subprocess.CalledProcessError)]
    frames = (frame for each in chain for frame, _ in traceback.walk_tb(each.__traceback__))
    kinds = (subprocess.CompletedProcess, subprocess.Popen)
    held = [value for frame in frames for value in list(frame.f_locals.values()) if issubclass(type(value), kinds)]
    deaths = [death_of(each.returncode) for each in raised]
    deaths += [death for each in held if (death := death_of(each.returncode or 0)) not in _ENDED_ON_PURPOSE]
    return next(filter(None, deaths), "")
