"""An interpreter that workers can be started in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Target:
    name: str
    command: tuple[str, ...]
    variables: Mapping[str, str] = field(default_factory=dict)
    """The interpreter needs these environment variables on top of the driver's."""
    emulated: bool = False
    """This is true under Wine."""
    importers: tuple[str, ...] | None = None
    """These importers must work here. None stands for whichever are installed."""
    unavailable: Mapping[str, str] = field(default_factory=dict)
    """These importers cannot run here, each for the reason given."""

    def path(self, path: Path) -> str:
        """Returns a path of the host as the interpreter must spell it."""
        text = str(path.absolute())
        return "Z:" + text.replace("/", "\\") if self.emulated else text
