"""A failure as Markdown for the importer's tracker, in words that need no knowledge of this suite."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx

from conformance.core.case import Case
from conformance.core.description import RunDescription
from conformance.core.platform import ARM64
from conformance.core.result import Result
from conformance.environments.qemu import ARM_OPTIONS, ARM_PACKAGES
from conformance.judging.evidence import Evidence
from conformance.reproducers.describe import DataSets, Element, model_text, spec_link, values_text
from conformance.reproducers.grounds import passages, witnesses
from conformance.reproducers.markdown import block, inline
from conformance.reproducers.wording import headline, is_at_memory_cap, under_the_cap, what_happens
from conformance.results.diff import settings_text
from conformance.results.traits import schema_in
from conformance.worker.adapters import BUILT_IN


@dataclass(frozen=True)
class Notes:
    """A report says these things beside what the case and its result tell."""

    actual: DataSets = ()
    first_difference: Element | None = None
    title: str = ""
    subject: str = ""
    """This operator is at fault."""
    named: Sequence[str] = ()
    """The condition is about these attributes and inputs."""
    remarks: Sequence[str] = ()
    """These sentences say where else the failure shows, and where it does not."""
    others: Sequence[Result] = ()
    """Other importers have these results for the case."""
    condition: str = ""
    """This completes "It fails"."""
    trace: str = ""
    after: onnx.ModelProto | None = None
    """An optimizer has made this of the model."""
    is_unstable: bool = False
    download: str = ""
    """This is the name of the zip file without its suffix, and of the folder in it."""
    test: str = ""
    """This is the name of the pytest file in that folder."""
    appendix: Sequence[str] = ()
    """The report ends with these paragraphs of Markdown."""


def has_script(importer: str, about: RunDescription) -> bool:
    """Says whether the run shows how to call the importer. An empty form is that of a plug-in that stays private."""
    return not about.ran_outside and bool(about.plugins.get(importer, importer in BUILT_IN))


def tracker_of(importer: str, about: RunDescription) -> str:
    """Returns the address at which a built-in importer takes bug reports, or else the empty string."""
    return BUILT_IN[importer].tracker if has_script(importer, about) and importer not in about.plugins else ""


def requirements(importer: str, about: RunDescription) -> list[str]:
    """Returns what to install for `reproduce.py`, at the versions of the run."""
    packages = about.packages
    names = [*about.packages_of(importer), *(about.packages_of("checker") or ["onnx"]), "numpy"]
    names += ["onnxruntime"] * about.optimizes(importer)
    companions = [*BUILT_IN[importer].built_against, *BUILT_IN[importer].undeclared] if importer in BUILT_IN else []
    names += [name for name in ("ml-dtypes", "protobuf", *companions) if name in packages]
    return [f"{name}=={packages[name]}" if name in packages else name for name in dict.fromkeys(names)]


def _listed(title: str, text: str) -> list[str]:
    return [f"{title}{', with the first difference between »«' * ('»' in text)}:", block(text)] if text else []


def _observed(case: Case, result: Result, about: RunDescription, notes: Notes) -> list[str]:
    parts = [what_happens(result), block(result.message)]
    parts += [f"The place in the importer's source is {inline(result.site)}."] if result.site else []
    parts += [under_the_cap(about)] * is_at_memory_cap(result)
    if notes.is_unstable:
        parts += ["**It does not fail every time.** The same model and versions have also given another outcome."]
    parts += _listed("The traceback, or the end of the log", notes.trace)
    outputs = [port.name for port in case.output_ports]
    return parts + _listed("Actual outputs", values_text(outputs, notes.actual, notes.first_difference))


def _expected(case: Case, evidence: Evidence, notes: Notes) -> list[str]:
    if case.invalid:
        parts = [inline(f"The model should be refused: {case.invalid.rule}. {case.invalid.spec}")]
    else:
        outputs = values_text([port.name for port in case.output_ports], evidence.expected, notes.first_difference)
        parts = ["The model is valid, and should run.", *_listed("Expected outputs", outputs)]
    parts += [inline(" ".join(witnesses(case, evidence, notes.others)))]
    if found := passages(case, notes.subject, notes.named):
        quoted = ([f"The specification of [{each.title}]({each.link}) says:", block(each.text)] for each in found)
        return [*parts, *(part for pair in quoted for part in pair)]
    schemas = filter(None, (schema_in(case.model, name) for name in sorted(case.operators)[:12]))
    links = [f"[{each.name}]({spec_link(each.name, each.since_version)})" for each in schemas]
    return parts + ([f"Specification: {', '.join(links)}"] if links else [])


def _under_qemu(importer: str, about: RunDescription) -> list[str]:
    """Returns the steps with which a machine without that CPU repeats the failure."""
    python = ".".join(about.python.split(".")[:2])
    lines = [f"python reproduce.py qemu-x86_64-static -cpu {about.qemu} $(command -v python)"]
    if about.machine == ARM64:
        wheels = f"--python-version {python} --python-platform aarch64-manylinux_2_35"
        create, libraries = "micromamba create -y -c conda-forge -p", "qemu/aarch64-conda-linux-gnu/sysroot"
        packages = " ".join(requirements(importer, about))
        options = " ".join(["-cpu", about.qemu, *ARM_OPTIONS, "-L", libraries])
        lines = [
            f"{create} ./qemu {' '.join(ARM_PACKAGES)}",
            f"CONDA_OVERRIDE_GLIBC=2.34 {create} ./arm --platform linux-aarch64 python={python} libstdcxx",
            f"uv pip install --target arm/lib/python{python}/site-packages {wheels} {packages}",
            f"python reproduce.py qemu/bin/qemu-execve-aarch64 {options} arm/bin/python",
        ]
    seen = f"It was seen under QEMU as the CPU {inline(about.qemu)}, and not on real hardware."
    return [f"{seen} On an x86-64 machine without that CPU, the last line becomes:", block("\n".join(lines), "sh")]


def _steps(importer: str, about: RunDescription, notes: Notes) -> list[str]:
    folder = f"the folder in the attached `{notes.download}.zip`" if notes.download else "the attached folder"
    if not has_script(importer, about):
        return [f"Load `model.onnx` from {folder}, and run it on the inputs in `test_data_set_0`."]
    python = f", with Python {'.'.join(about.python.split('.')[:2])}" if about.python else ""
    commands = f"pip install {' '.join(requirements(importer, about))}\npython reproduce.py"
    python += f" and with {importer} where the run has found it" * (importer in about.plugins)
    parts = [f"In {folder}{inline(python)}:", block(commands, "sh"), "It exits with 1 if it fails as described."]
    parts += _under_qemu(importer, about) if about.qemu else []
    return parts + ([f"`{notes.test}` is a pytest test that fails until this is mended."] if notes.test else [])


def bug_report(case: Case, evidence: Evidence, result: Result, about: RunDescription, notes: Notes) -> str:
    operators = sorted(case.operators)
    subject = notes.subject or ", ".join([*operators[:4], *["..."] * (len(operators) > 4)]) or "no nodes"
    importer = f"{result.importer} {about.version_of(result.importer)}".strip()
    parts = [f"# {inline(notes.title or headline(importer, f'a model with {subject}', result.verdict))}"]
    parts += [f"It fails {inline(notes.condition)}."] if notes.condition not in notes.title else []
    parts += [inline(" ".join(notes.remarks))] * bool(notes.remarks)
    parts += ["## What happens", *_observed(case, result, about, notes)]
    parts += ["## What should happen", *_expected(case, evidence, notes)]
    parts += ["## The model", block(model_text(case.model))]
    parts += [f"{inline(result.importer)} turns it into:", block(model_text(notes.after))] if notes.after else []
    if len(case.inputs) > 1:
        parts += [f"It is loaded once, and run on {len(case.inputs)} data sets in turn."]
    inputs = [list(feed.values()) for feed in case.inputs]
    parts += _listed("Inputs", values_text([port.name for port in case.input_ports], inputs))
    parts += ["## To reproduce", *_steps(result.importer, about, notes)]
    facts = [
        importer,
        about.system,
        f"Python {about.python or '?'}",
        about.cpu * (not about.qemu),
        about.simulators.get(result.importer),
        settings_text(about, result.importer),
    ]
    parts += ["## Environment", inline(", ".join(filter(None, facts)))]
    parts += [f"Found by the test suite onnx-conformance, whose name for this model is {inline(case.id)}."]
    return "\n\n".join([*parts, *notes.appendix]) + "\n"
