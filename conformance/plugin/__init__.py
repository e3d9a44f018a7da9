"""The pytest plugin. Load it with `-p conformance.plugin`, or with `pytest_plugins` in a `conftest.py`.

It stays idle unless pytest gets `--conformance`, `--cases`, `--finding`, or a path in the `conformance_cases` folder.
"""

from pathlib import Path

import pytest

from conformance.core.errors import SuiteError, explained
from conformance.plugin import options


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)
    parser.addini("conformance_cases", "a folder of case definitions, which runs when pytest is given it")


def _take_case_paths(config: pytest.Config) -> list[str]:
    """Definitions are no test modules, so pytest itself must not import them."""
    if not config.getini("conformance_cases"):
        return []
    folder = (config.rootpath / config.getini("conformance_cases")).resolve()
    paths = {arg: Path(config.invocation_params.dir, arg).resolve() for arg in config.args}
    config.args[:] = [arg for arg, path in paths.items() if not path.is_relative_to(folder)]
    return [str(path) for path in paths.values() if path.is_relative_to(folder)]


def _start_no_idle_process(config: pytest.Config, batches: int) -> None:
    """Under `-n auto`, xdist starts at most one process a batch, and none for a single batch."""
    if getattr(config.known_args_namespace, "numprocesses", None) in ("auto", "logical") and not config.args:
        del config.option.tx[batches if batches > 1 else 0 :]


def _control(config: pytest.Config, paths: list[str]) -> None:
    """Plans the job, and registers the plugins of the controlling process."""
    from conformance.core.project import with_defaults
    from conformance.plugin.items import Collection
    from conformance.running.job import plan

    if (given := options.given(config)).finding:
        from conformance.debugging.debug.choosing import with_finding

        given = with_finding(given, given.finding)
    job = plan(given := with_defaults(given), paths)
    config.pluginmanager.register(collection := Collection(config, job))
    if config.option.collectonly:
        return
    _start_no_idle_process(config, len(job.batches))
    if config.getoption("tx", None):
        from conformance.plugin.gateways import Gateways

        config.pluginmanager.register(Gateways(config))
    else:
        collection.runner.start_ahead()

    from conformance.plugin.recorder import Recorder

    config.pluginmanager.register(recorder := Recorder(config, job, given))
    collection.runner.job = recorder.recording.job


def pytest_configure(config: pytest.Config) -> None:
    paths = _take_case_paths(config)
    asked = config.option.conformance or config.option.conformance_cases or config.option.conformance_finding
    if not (paths or asked) or config.option.help:
        return
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args[:] = []

    from conformance.plugin.items import PROPERTY, Collection
    from conformance.running.job import Job

    try:
        if hasattr(config, "workerinput"):
            config.pluginmanager.register(Collection(config, Job.from_json(config.workerinput[PROPERTY])))
        else:
            _control(config, paths)
    except (SuiteError, OSError) as error:
        raise pytest.UsageError(explained(error)) from None
