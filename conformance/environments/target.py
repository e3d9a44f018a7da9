"""An interpreter that workers can be started in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from conformance.core.platform import Platform, Via
from conformance.environments.host import own_platform


@dataclass(frozen=True)
class Target:
    name: str
    command: tuple[str, ...]
    """This ends in the interpreter, and begins with the emulator if there is one."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The interpreter needs these environment variables on top of the driver's."""
    platform: Platform = field(default_factory=own_platform)
    importers: tuple[str, ...] | None = None
    """These importers must work here. None stands for whichever are installed."""
    unavailable: Mapping[str, str] = field(default_factory=dict)
    """These importers cannot run here, each for the reason given."""
    packages: Path | None = None
    """The suite has installed all the packages into this folder. It is None for an interpreter of the user's."""

    @property
    def under_wine(self) -> bool:
        return self.platform.via is Via.WINE

    def path(self, path: Path) -> str:
        """Returns a path of the host as the interpreter must spell it."""
        text = str(path.absolute())
        return "Z:" + text.replace("/", "\\") if self.under_wine else text
