"""The files of a run's folder, and the copy of the last complete run in its `previous/`."""

import shutil
from pathlib import Path

from conformance.core.ownership import has_our_keys, refuse_foreign, require_folder
from conformance.results import details

DESCRIPTION, RESULTS, PREVIOUS, LOCK = "run.json", "results.jsonl", "previous", ".lock"
_FILES = (*details.FILES, RESULTS, DESCRIPTION)
_NEW, _OLD = ".previous-new", ".previous-old"


def _holds_a_run(folder: Path) -> bool:
    return has_our_keys(folder / DESCRIPTION, "format", "env", "emulated")


def require_ours(folder: Path) -> None:
    """Stops the command if writing a run here would cost a file of the user's. An empty one is from a killed start."""
    require_folder(folder)
    unmarked = [folder / name for name in (LOCK, *(() if _holds_a_run(folder) else _FILES))]
    refuse_foreign(path for path in unmarked if path.is_symlink() or not path.is_file() or path.stat().st_size)
    for copy in (folder / name for name in (PREVIOUS, _NEW, _OLD)):
        if copy.is_symlink() or not copy.is_dir() or not _holds_a_run(copy if copy.name == PREVIOUS else folder):
            refuse_foreign([copy])
        else:
            refuse_foreign(path for path in copy.iterdir() if path.name not in (*_FILES, LOCK))


def keep_as_previous(folder: Path) -> None:
    """Copies the run in one step, so that `previous/` never holds parts of two runs."""
    try:
        (folder / _NEW).mkdir()
        for name in _FILES:
            if (folder / name).exists():
                shutil.copyfile(folder / name, folder / _NEW / name)
        if (folder / PREVIOUS).exists():
            (folder / PREVIOUS).rename(folder / _OLD)
        (folder / _NEW).rename(folder / PREVIOUS)
    finally:
        clear_drafts(folder)


def clear_drafts(folder: Path) -> None:
    for name in (_NEW, _OLD):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in (RESULTS, DESCRIPTION):
        for draft in folder.glob(f".{name}.[0-9]*.tmp"):
            draft.unlink()
