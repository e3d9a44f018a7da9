"""A run's folder after a kill or a full disk, at every moment of the writing."""

import os
import shutil
import sys
from dataclasses import replace

import pytest
from night import posix

from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.results import run as runs

ABOUT = RunDescription("e", os="linux")
OLD, NEW = ([Result(f"c{n}", "d", "tvm", verdict, "run") for n in range(3)] for verdict in ("pass", "crash"))


def write(folder, results, night, resume=False):
    writer = runs.RunWriter(folder, replace(ABOUT, started=night), resume)
    for result in results:
        writer.add([result], f"{night}\n")
    writer.finish(True)


def assert_sound(folder):
    """One of the two runs is there whole, and neither is ever mixed with the other."""
    found = [runs.read(each) for each in (folder, folder / "previous") if (each / "run.json").exists()]
    assert any(run.about.complete for run in found)
    for run in found:
        whole = OLD if run.about.started == "old" else NEW
        assert list(run.results.values()) == whole[: 3 if run.about.complete else len(run.results)]
    write(folder, NEW, "new", resume=not found[0].about.complete and found[0].about.started == "new")
    assert list(runs.read(folder).results.values()) == NEW
    assert not [path for path in folder.glob(".*") if path.name != ".lock"]


def test_a_kill_before_any_line_of_the_writer_leaves_a_sound_folder(tmp_path):
    """The folder is copied before each line, which is what SIGKILL would leave there."""
    live, moments = tmp_path / "live", []
    write(live, OLD, "old")
    write(live, OLD, "old")

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.endswith(("run.py", "folder.py", "storage.py")):
            return None
        state = {path: path.is_file() and path.read_bytes() for path in live.rglob("[!.]*")}, os.listdir(live)
        if not moments or moments[-1] != state:
            shutil.copytree(
                live,
                tmp_path / str(len(moments)),
                ignore=shutil.ignore_patterns(".lock"),
                copy_function=shutil.copyfile,
            )
            moments.append(state)
        return trace

    sys.settrace(trace)
    try:
        write(live, NEW, "new")
    finally:
        sys.settrace(None)
    assert len(moments) > 20
    for moment in range(len(moments)):
        assert_sound(tmp_path / str(moment))


@posix
@pytest.mark.parametrize("when", range(5))
def test_a_disk_that_fills_up_and_empties_again_damages_nothing(tmp_path, when):
    import resource

    write(tmp_path, OLD, "old")
    room, writers = resource.getrlimit(resource.RLIMIT_FSIZE), []
    steps = [lambda: writers.append(runs.RunWriter(tmp_path, replace(ABOUT, started="new"), False))]
    steps += [*(lambda result=result: writers[0].add([result]) for result in NEW), lambda: writers[0].finish(True)]
    for step in steps[:when]:
        step()
    written = (tmp_path / "results.jsonl").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (written + 9 if 0 < when < 4 else 9, room[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            steps[when]()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
    if 0 < when < 4:
        steps[when]()
        assert len(runs.read(tmp_path).results) == when
        writers[0].finish(False)
    assert_sound(tmp_path)


def test_resuming_a_complete_run_leaves_it_complete_until_a_case_has_changed(tmp_path):
    write(tmp_path, OLD, "old")
    writer = runs.RunWriter(tmp_path, ABOUT, resume=True)
    writer.add(OLD[:1])
    assert (runs.read(tmp_path).about.complete, (tmp_path / "previous").exists()) == (True, False)
    writer.add([Result("c0", "other", "tvm", "crash", "run")])
    assert (runs.read(tmp_path).about.complete, runs.read(tmp_path / "previous").about.complete) == (False, True)
    writer.finish(False)


@pytest.mark.parametrize("key", ["cpu", "plugins", "python"])
def test_a_run_is_not_resumed_in_another_setting(tmp_path, key):
    runs.RunWriter(tmp_path, replace(ABOUT, **{key: "one"}), False).finish(False)
    with pytest.raises(SuiteError, match=f"its {key} changed"):
        runs.RunWriter(tmp_path, replace(ABOUT, **{key: "another"}), True)
