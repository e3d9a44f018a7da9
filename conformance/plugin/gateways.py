"""xdist's remote gateways, on machines that have the package and share no disk with the controller."""

import dataclasses
from typing import Any

import execnet
import pytest

from conformance import __version__
from conformance.cli.options import RUN, for_plugin
from conformance.plugin import options

_GREETING = """
import os, sys
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
    os.environ.pop(name, None)
try:
    import conformance.cli
    channel.send((conformance.__version__, os.path.join(conformance.cli.__path__[0], "pytest.ini")))
except ImportError:
    channel.send((None, sys.executable))
"""
_UNREACHABLE = (OSError, EOFError, execnet.HostNotFound)


def is_remote(spec: Any) -> bool:
    return not spec.popen or bool(spec.chdir or spec.via)


class Gateways:
    """This plugin of the controlling process tells each remote where its own files are, and sends it none."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._invoked = config, config.invocation_params
        self._waiting: list[Any] = []

    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._waiting = list(specs)
        if not any(map(is_remote, specs)):
            return
        if self._config.args:
            raise pytest.UsageError("remote gateways run conformance cases only: leave out the other tests")
        session: Any = self._config.pluginmanager.get_plugin("dsession")
        session.nodemanager.roots = []  # or xdist would copy pytest there
        replace = session._clone_node

        def replace_anywhere(node: Any) -> None:
            try:
                replace(node)
            except _UNREACHABLE:  # the other gateways may have been dismissed by now
                node.gateway.spec = execnet.XSpec("execmodel=main_thread_only//popen")
                replace(node)

        session._clone_node = replace_anywhere

    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        self._config.invocation_params = self._invoked
        if is_remote(gateway.spec):
            version, path = gateway.remote_exec(_GREETING).receive()
            if version != __version__:
                found = f"it has {version}" if version else f"{path} has none"
                raise pytest.UsageError(f"--tx {address(gateway.spec)} needs onnx-conformance {__version__}: {found}")
            arguments = (
                f"--config-file={path}",
                "--noconftest",
                "--conformance",
                *for_plugin(options.given(self._config), RUN),
            )
            self._config.invocation_params = dataclasses.replace(self._invoked, args=arguments)
        del self._waiting[:1]

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Any:
        try:
            return (yield)
        except (*_UNREACHABLE, ValueError) as error:
            if not self._waiting:
                raise
            raise pytest.UsageError(f"--tx {address(self._waiting[0])} cannot be reached: {error}") from None


def address(spec: Any) -> str:
    return str(spec).removeprefix("execmodel=main_thread_only//")
