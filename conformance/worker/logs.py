"""Reads what a program that gave no outputs has said: its `error.txt`, or what it printed."""

from __future__ import annotations

import re
from typing import Any

from .adapter import Adapter
from .deaths import death_in, death_of
from .facts import Facts, Symptom
from .sites import frames_of_death, frames_of_refusal, located, log_as_trace, without_backtrace

ERROR_FILE = "error.txt"
COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_STAGES = {"compile": "compile", "compilation": "compile", "run": "run", "runtime": "run", "inference": "run"}
_STATEMENT = re.compile(
    r"(?im)^[ \t]*(?:(error|unsupported) at (import|load|compile|run)"
    r"|(crash(?:ed)?|timeout|timed out)(?: (?:at|in|during) (\w+))?)[ \t]*(?::(?! *\d+$)|$)"
)
"""A runner says with such a line what has happened. One like "timeout: 60" only shows a setting."""
_NEVER_STARTED = re.compile(
    r"(?m)command not found|^\S+: \d+: .*: (?:not found|Permission denied)$"
    r"|is not recognized as (?:an internal|the name)"
    r"|^(?:\S*/)?(?:\w*sh|env|sudo|timeout|nohup): .*(?:No such file or directory|Permission denied|not found)"
    r"|error while loading shared libraries|cannot execute binary file|Exec format error|: can't open file '"
    r"|^(?:ssh|scp): (?:connect to|Could not resolve|Connection closed)|no devices/emulators found|adb: device offline"
)
_STATUSES_OF_NO_PROGRAM, _STATUS_OF_TIMEOUT = (126, 127), 124
"""A shell and the `timeout` command exit with these."""
_ASIDE = re.compile(r"(?im)^(?!.*(?:error|exception):).*(?:\[ ?W(?:ARN\w*)?[:\] ]|\bwarning\b *[:\]]).*\n?")
_PYTHON_FRAMES = re.compile(r"(?s).*Traceback \(most recent call last\):\n(?: [^\n]*\n)*")
_COMPLAINT = re.compile(r"(?im)^.*(?:error|exception|fail|support|implement|invalid|assert|panic|cannot|unknown)")
_TAIL_KEPT = 800


def _reason(log: str) -> str:
    """Returns a log from its first complaint on, or else its end. Progress and warnings explain nothing."""
    text = _PYTHON_FRAMES.sub("", _ASIDE.sub("", log), 1) if "Traceback (" in log else _ASIDE.sub("", log)
    complaint = _COMPLAINT.search(text)
    return (text[complaint.start() :] if complaint else text[-_TAIL_KEPT:]).strip()


def reply_for(log: str, status: int | None = None) -> dict[str, Any]:
    """Returns the fields of a worker's reply for a program's log and, if it is known, its exit status."""
    log = without_backtrace(COLOURS.sub("", log).replace("\r\n", "\n"))
    statements = sorted(_STATEMENT.finditer(log), key=lambda each: not each[3])  # A death outweighs a refusal.
    said = statements[0] if statements else None
    word = (said[1] or said[3]).lower() if said else ""
    stage = _STAGES.get((said[2] or said[4] or "").lower(), "import") if said else "import"
    message = (log[said.end() :].strip() or _reason(log[: said.start()])) if said else _reason(log)
    death = death_of(status or 0) or death_in(log)
    if (word.startswith("time") or status == _STATUS_OF_TIMEOUT) and death in ("", "SIGKILL"):
        return {"status": "timeout", "at": stage, "message": message}
    if death or word.startswith("crash") or re.search(r"(?m)^thread .* panicked at ", log):
        tail = _ASIDE.sub("", log)[-_TAIL_KEPT:].strip()
        if not word.startswith("crash"):
            message = f"the program died of {death or 'a panic'}" + f"; its output ends: {tail}" * bool(tail)
        reply = {"status": "crash", "at": stage, "message": message, "facts": Facts(death=death).to_json()}
        return {**reply, **located(frames_of_death(log), log_as_trace(log))}
    if status in _STATUSES_OF_NO_PROGRAM or _NEVER_STARTED.search(log):
        return {"status": "fault", "at": stage, "message": f"nothing ran: {message or f'exit status {status}'}"}
    of_binding = message.startswith("BindingLimit")  # A runner says so with this word.
    is_unsupported = word == "unsupported" or of_binding or Adapter().is_unsupported(Exception(), message)
    return {
        "status": "unsupported" if is_unsupported else "refused",
        "at": stage,
        "message": message or (f"the program exited with status {status}" if status else ""),
        "facts": Facts(Symptom.BINDING_LIMIT if of_binding else Symptom.NONE).to_json(),
        **located(frames_of_refusal(message), log_as_trace(log) if log != message and not said else ""),
    }


class ProgramFailed(Exception):
    """A program has given no outputs. `reply` is what `reply_for` makes of that."""

    def __init__(self, reply: dict[str, Any]) -> None:
        super().__init__(reply["message"])
        self.reply = reply
