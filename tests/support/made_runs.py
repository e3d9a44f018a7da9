"""Run folders written by hand, for the tests of findings and reports."""

import itertools

from conformance.core.description import RunDescription
from conformance.core.result import Result
from conformance.results.details import CaseInfo
from conformance.results.run import RunWriter
from conformance.results.shards import one_run

PACKAGES = {"onnx": "1.24.0", "apache-tvm": "0.27.0"}
ABOUT = {"env": "linux", "os": "linux", "emulated": False, "python": "3.12.1", "packages": PACKAGES, "driver": {}}
USUAL = {"version": "13", "dtype": "f32", "shapes": "static", "source": "usual"}


def case(operator, **given):
    params = USUAL | given
    labels = [params["dtype"], params["shapes"]] + [
        v for k, v in given.items() if k not in ("version", "dtype", "shapes")
    ]
    name = f"{operator}/{params['version']}/{'-'.join(labels)}"
    return CaseInfo(name, "d", operator, operator, [operator], int(params["version"]), params, 1, 100, True)


def model(name, *operators, opset=13):
    return CaseInfo(name, "d", name.rpartition("/")[0], "", operators, opset, {"form": name}, 3, 900, True)


def grid(operator, **dimensions):
    return [
        case(operator, **dict(zip(dimensions, row, strict=True))) for row in itertools.product(*dimensions.values())
    ]


def write(folder, verdicts, day=1, complete=True, shard=None, importers=("tvm",), outputs="", **about):
    """`verdicts` pairs each case with a verdict, with a verdict, a message and perhaps the key of an output,
    or with a dict of a result's fields.
    """
    about = {"selection": {"tier": "full", "shard": shard}, "started": f"2020-01-{day:02}T00:00:00+00:00"} | about
    writer, results = (
        RunWriter(folder, RunDescription.from_json(ABOUT | {"importers": list(importers)} | about), False),
        [],
    )
    for (info, verdict), importer in itertools.product(verdicts, importers):
        given = [verdict] if isinstance(verdict, str) else verdict
        fields = given if isinstance(given, dict) else dict(zip(("verdict", "message", "output"), given, strict=False))
        stage = "import" if fields["verdict"] in ("error", "unsupported") else "compare"
        results.append(Result(info.case, info.digest, importer, **{"stage": stage, "apart": info.apart} | fields))
    writer.add(results, "".join(info.line() for info, _ in verdicts), outputs)
    writer.finish(complete)
    return one_run(folder)
