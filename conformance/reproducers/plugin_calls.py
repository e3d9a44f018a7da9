"""Says how a reproducer or a printed test calls a plug-in, going by what the run has recorded of it."""

import os
from pathlib import Path

from conformance.core.description import RunDescription
from conformance.supervision import plugins
from conformance.worker.command import gives_values
from conformance.worker.importer import PrintedCalls
from conformance.worker.optimizer import checking_calls

_COMMAND = """\
inputs_folder, outputs_folder, scratch = (tmp_path / name for name in ("inputs", "outputs", "scratch"))
def call():
    for folder in (inputs_folder, outputs_folder, scratch):
        folder.mkdir(exist_ok=True)
    subprocess.run([{words}], check=True)
    assert not any(file.read_bytes().strip() for file in outputs_folder.glob("error.txt"))"""
_RUN_OF_A_COMMAND = """\
(inputs_folder / "test_data_set_0").mkdir(parents=True, exist_ok=True)
for n, (name, x) in enumerate(inputs.items()):
    onnx.save_tensor(onnx.numpy_helper.from_array(x, name), inputs_folder / f"test_data_set_0/input_{n}.pb")
call()
files = [next(outputs_folder.glob(f"test_data_set_0/output_{n}.*")) for n in range(len(model.graph.output))]
outputs = [np.load(f) if f.suffix == ".npy" else onnx.numpy_helper.to_array(onnx.load_tensor(f)) for f in files]"""
_METHODS = ("load", "compile", "run")
_PLACES = {"model": "path", "inputs": "inputs_folder", "outputs": "outputs_folder", "scratch": "scratch"}


def without_home(path: str) -> str:
    """Returns a path with ~ for the user's home, whose name may not be meant for a published page."""
    home = str(Path.home())
    return "~" + path[len(home) :] if (path + os.sep).startswith(home + os.sep) else path


def portable_form(importer: str, about: RunDescription) -> tuple[str, list[str]]:
    """Returns the kind and the words of a plug-in's form, with its paths as seen from the run's folder."""
    kind, words = plugins.parts(about.plugins[importer])
    below = about.folder + os.sep
    return kind, [
        without_home(f".{os.sep}{w[len(below) :]}" if about.folder and w.startswith(below) else w) for w in words
    ]


def _word(word: str) -> str:
    """Returns the expression for a word of a command."""
    text = f"os.path.expanduser({word!a})" if word.startswith("~") else ascii(word)
    for place, variable in _PLACES.items():
        if word == f"{{{place}}}":
            return variable
        text += f'.replace("{{{place}}}", str({variable}))' * (f"{{{place}}}" in word)
    return text


def _of_command(words: list[str]) -> PrintedCalls:
    imports = "import os\n" * any(word.startswith("~") for word in words) + "import subprocess"
    build = _COMMAND.replace("{words}", ", ".join(map(_word, words)))
    if gives_values(words):
        return PrintedCalls(imports, build, _RUN_OF_A_COMMAND, runs_to_import=True)
    return PrintedCalls(imports, f"{build}\ncall()")


def _of_providers(settings: dict[str, object]) -> PrintedCalls | None:
    """Returns the calls, unless they need session options that are no config entries, or a scratch folder."""
    entries = {key: text for key, text in settings.items() if key not in ("providers", "intra_op_num_threads")}
    if not all("." in key for key in entries) or "{scratch}" in str(settings):
        return None
    lines = ["options = onnxruntime.SessionOptions()"]
    lines += [f"options.add_session_config_entry({key!a}, {text!a})" for key, text in entries.items()]
    lines += [f"providers = list({settings['providers']!a}.items())"]
    lines += ["session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=providers)"]
    return PrintedCalls("import onnxruntime", "\n".join(lines), "outputs = session.run(None, inputs)")


def _finding(kind: str, location: str) -> tuple[str, str]:
    """Returns the imports and the lines that set `found` to what is at a location."""
    file, _, attribute = location.rpartition(":")
    if kind == "name":
        group = 'entry_points(group="onnx_conformance.importers")'
        return "from importlib.metadata import entry_points", f"found = {group}[{location!a}].load()"
    if not file.endswith(".py"):
        return "import pkgutil", f"found = pkgutil.resolve_name({location!a})"
    lines = f"sys.path.append(os.path.dirname(file := os.path.expanduser({file!a})))\n"
    lines += f"found = pkgutil.resolve_name({f'{Path(file).stem}:{attribute}'!a})"
    return "import os\nimport pkgutil\nimport sys", lines


def printed_calls(importer: str, about: RunDescription) -> PrintedCalls | None:
    kind, words = portable_form(importer, about)
    settings = dict(about.settings.get(importer, {}))
    if kind in ("command", "onnxruntime"):
        return _of_command(words) if kind == "command" else _of_providers(settings)
    imports, build = _finding(kind, words[0])
    if kind == "backend":
        build += f"\nprepared = found.prepare(model, {settings.get('device', 'CPU')!a})"
        return PrintedCalls(imports, build, "outputs = prepared.run(list(inputs.values()))")
    build += "\nadapter = found() if isinstance(found, type) else found\n"
    if about.optimizes(importer):
        return checking_calls(imports, "adapter.optimize(model)", build)
    asks = {method: ", outputs=ports" * (method in settings.get("gets outputs", ())) for method in _METHODS}
    if any(asks.values()):
        imports, build = f"{imports}\nfrom types import SimpleNamespace", build + "ports = {ports}\n"
    build += f"loaded = adapter.load(path{asks['load']})\n"
    build += f'compiled = adapter.compile(loaded{asks["compile"]}) if hasattr(adapter, "compile") else loaded'
    return PrintedCalls(imports, build, f"outputs = adapter.run(compiled, inputs{asks['run']})", takes_any_value=True)
