"""Whether Wine is installed, and the command that installs it.

bootstrap.py loads this file before anything is installed, so it uses the standard library only.
"""

import os
import platform
import shutil

_STEPS = {
    "debian": ["apt-get update", "apt-get install -y --no-install-recommends wine wine64"],
    "fedora": ["dnf install -y wine"],
    "arch": ["pacman -S --needed --noconfirm wine"],
    "suse": ["zypper install -y wine"],
}


def programs() -> tuple[str, str] | None:
    """Returns the paths of Wine's loader and its server."""
    loader, server = shutil.which("wine") or shutil.which("wine64"), shutil.which("wineserver")
    return (loader, server) if loader and server else None


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def install_line() -> str | None:
    """Returns the shell line that installs Wine on this distribution, where we know it."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return None
    for family in f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split():
        if family in _STEPS:
            return " && ".join(step if is_root() else f"sudo {step}" for step in _STEPS[family])
    return None


def advice() -> str:
    line = install_line()
    return f"Install it with: {line}" if line else "Install your distribution's package of 64-bit Wine."
