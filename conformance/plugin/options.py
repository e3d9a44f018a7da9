"""The plugin's options. Each has a prefixed name, and also its bare one unless the repository has taken that."""

from argparse import SUPPRESS, Namespace
from typing import Any

import pytest

from conformance.cli.options import PLUGIN_PREFIX, RUN, SELECTION, attribute_of, with_path_types

_OPTIONS = with_path_types(SELECTION | RUN)


def _is_free(parser: pytest.Parser, flag: str) -> bool:
    try:
        return bool(parser.parse_known_and_unknown_args([f"{flag}=0"])[1])
    except pytest.UsageError:
        return False


def add(parser: pytest.Parser) -> None:
    group = parser.getgroup(
        "onnx-conformance", "onnx-conformance (the prefix conformance- can be left out if it is free)"
    )
    group.addoption("--conformance", action="store_true", help="run the bundled conformance cases")
    group.addoption(f"{PLUGIN_PREFIX}progress", action="store_true", help=SUPPRESS)
    for flag, settings in _OPTIONS.items():
        group.addoption(PLUGIN_PREFIX + flag[2:], **settings)
    parse = parser.parse

    # A name that is added twice stops pytest, and it has no hook between the last conftest and the final parse.
    def parse_with_bare_names(*arguments: Any, **named: Any) -> Namespace:
        for flag in [flag for flag in _OPTIONS if _is_free(parser, flag)]:
            group.addoption(flag, **_OPTIONS[flag] | {"dest": f"conformance_{attribute_of(flag)}", "help": SUPPRESS})
        return parse(*arguments, **named)

    parser.parse = parse_with_bare_names  # type: ignore[method-assign]


def given(config: pytest.Config) -> Namespace:
    """Returns the plugin's options under the names that the command line has for them."""
    return Namespace(**{name: config.getoption(f"conformance_{name}") for name in map(attribute_of, _OPTIONS)})
