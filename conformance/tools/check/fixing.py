"""Writing a cured model."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from conformance.core.case import Case
from conformance.core.errors import SuiteError
from conformance.core.graph.edit import copy_of
from conformance.core.graph.tensors import is_external, tensors_of
from conformance.core.storage import write_atomically
from conformance.corpus.model_files import TEXT_SUFFIXES
from conformance.tools.check import profiles
from conformance.tools.check.cures import Cure
from conformance.tools.check.diagnosis import Diagnosis


def refuse_to_overwrite(path: Path, sources: Sequence[Path]) -> None:
    if path.is_dir():
        raise SuiteError(f"--fix {path}: that is a folder, so name a file in it")
    if path.suffix.lower() in TEXT_SUFFIXES:
        raise SuiteError(f"--fix {path}: the cured model is binary, so name a .onnx file")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise SuiteError(f"--fix would overwrite {path}, which belongs to the model that is checked")


def best(cures: Sequence[Cure], diagnoses: Sequence[Diagnosis]) -> Cure | None:
    """Returns the mildest of the cures that help the most importers."""
    helped = {cure: sum(cure in diagnosis.cures for diagnosis in diagnoses) for cure in cures}
    return max((cure for cure in cures if helped[cure]), key=helped.__getitem__, default=None)


def for_profile(starts: Sequence[Cure], profile: profiles.Profile) -> tuple[Cure | None, profiles.Fixed]:
    """Applies the profile's rewrites to the start that leaves the fewest refusals. The cure is None for no change."""
    start, fixed = min(((s, profiles.fix(s.model, profile)) for s in starts), key=lambda pair: len(pair[1].left))
    name = ", ".join(filter(None, [start.name, "rewrite for the profile" if fixed.changes else ""]))
    return Cure(name, fixed.model, start.pinned) if name else None, fixed


def write(case: Case, path: Path, sources: Sequence[Path]) -> None:
    """Writes the model. Its external data goes beside it, under the model's name."""
    model, files = copy_of(case.model) if case.on_disk else case.model, dict[str, Path]()
    for tensor in filter(is_external, tensors_of(model)):
        for entry in (entry for entry in tensor.external_data if entry.key == "location"):
            name = f"{path.name}.data{len(files) or ''}"
            entry.value = files.setdefault(entry.value, path.with_name(name)).name
    for file in [path, *files.values()]:
        refuse_to_overwrite(file, sources)
    path.parent.mkdir(parents=True, exist_ok=True)
    for location, file in files.items():
        assert case.on_disk
        draft = file.with_name(f".{file.name}.{os.getpid()}.tmp")
        try:
            shutil.copyfile(case.on_disk.folder / location, draft)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    write_atomically(path, model.SerializeToString(deterministic=True))
