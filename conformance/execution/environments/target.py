"""An interpreter that workers can be started in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Target:
    name: str
    command: tuple[str, ...]
    """The arguments that start the interpreter."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables that it needs, on top of the driver's."""
    emulated: bool = False
    """True under Wine."""
    importers: tuple[str, ...] | None = None
    """The importers that must work here. None stands for whichever are installed."""
    unavailable: Mapping[str, str] = field(default_factory=dict)
    """Importers that cannot run here, each with the reason."""

    def path(self, path: Path) -> str:
        """A path of the host, as the interpreter must spell it."""
        text = str(path.absolute())
        return "Z:" + text.replace("/", "\\") if self.emulated else text
