"""The files of a run's folder, and the runs that it has replaced.

`previous/` has the last complete run. `earlier/` has the largest runs that no later one has repeated, so that hours of
results are never the price of a short command.
"""

import itertools
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from conformance.core.ownership import has_our_keys, refuse_foreign, require_folder
from conformance.results import details

DESCRIPTION, RESULTS, LOCK = "run.json", "results.jsonl", ".lock"
PREVIOUS, EARLIER = "previous", "earlier"
_EARLIER_KEPT = 5
_FILES = (*details.FILES, RESULTS, DESCRIPTION)
_NEW, _OLD = ".previous-new", ".previous-old"


def _holds_a_run(folder: Path) -> bool:
    return has_our_keys(folder / DESCRIPTION, "format", "env", "emulated")


def require_ours(folder: Path) -> None:
    """Stops the command if writing a run here would cost a file of the user's. An empty one is from a killed start."""
    require_folder(folder)
    unmarked = [folder / name for name in (LOCK, *(() if _holds_a_run(folder) else _FILES))]
    refuse_foreign(path for path in unmarked if path.is_symlink() or not path.is_file() or path.stat().st_size)
    require_folder(folder / EARLIER)
    for copy in (folder / name for name in (PREVIOUS, _NEW, _OLD)):
        if copy.is_symlink() or not copy.is_dir() or not _holds_a_run(copy if copy.name == PREVIOUS else folder):
            refuse_foreign([copy])
        else:
            refuse_foreign(path for path in copy.iterdir() if path.name not in (*_FILES, LOCK))


def _free_place(folder: Path) -> Path:
    (folder / EARLIER).mkdir(exist_ok=True)
    return next(place for n in itertools.count(1) if not os.path.lexists(place := folder / EARLIER / str(n)))


def _draft(folder: Path) -> Path:
    (folder / _NEW).mkdir()
    for name in _FILES:
        if (folder / name).exists():
            shutil.copyfile(folder / name, folder / _NEW / name)
    return folder / _NEW


def keep_as_previous(folder: Path, repeats_previous: bool) -> None:
    """Copies the run in one step, so that `previous/` never holds parts of two runs."""
    try:
        draft = _draft(folder)
        if (folder / PREVIOUS).exists():
            (folder / PREVIOUS).rename(folder / _OLD if repeats_previous else _free_place(folder))
        draft.rename(folder / PREVIOUS)
    finally:
        clear_drafts(folder)


def set_aside(folder: Path) -> Path:
    """Copies the run into `earlier/`, and returns its place there."""
    try:
        return _draft(folder).rename(_free_place(folder))
    finally:
        clear_drafts(folder)


def thin_out_earlier(folder: Path, is_repeated: Callable[[Path], bool]) -> None:
    """Removes from `earlier/` the runs that were repeated, and all but the largest others. A user's file saves one."""
    ours = [
        each
        for each in (folder / EARLIER).glob("[0-9]*")
        if each.name.isdecimal() and not each.is_symlink() and _holds_a_run(each) and (each / RESULTS).is_file()
        if all(path.name in (*_FILES, LOCK) for path in each.iterdir())
    ]
    kept = sorted((each for each in ours if not is_repeated(each)), key=lambda each: -(each / RESULTS).stat().st_size)
    for each in set(ours).difference(kept[:_EARLIER_KEPT]):
        shutil.rmtree(each)
    with suppress(OSError):
        (folder / EARLIER).rmdir()


def clear_drafts(folder: Path) -> None:
    for name in (_NEW, _OLD):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in (RESULTS, DESCRIPTION):
        for draft in folder.glob(f".{name}.[0-9]*.tmp"):
            draft.unlink()
