"""Predicting what an importer that we cannot install would refuse, from its published limits. Pure."""

from conformance.debugging.check.profiles.fixing import Fixed, fix
from conformance.debugging.check.profiles.rules import Flag, Profile, flags, load, names
from conformance.debugging.check.profiles.text import show_fix, show_flags

__all__ = ["Fixed", "Flag", "Profile", "fix", "flags", "load", "names", "show_fix", "show_flags"]
