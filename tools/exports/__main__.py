"""Makes the models in cases/exports/ with real tools, each with its inputs and the outputs to expect."""

import argparse
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx.reference import ReferenceEvaluator

from conformance.core.case import VENDOR
from conformance.core.graph.edit import copy_of
from conformance.core.graph.types import port_of
from conformance.core.graph.walk import all_nodes, declarations, graphs_of, opset_of
from tools.exports import rounding
from tools.exports.converters import CONVERTERS, QUANTIZERS
from tools.exports.expanding import expanded
from tools.exports.exporters import decides_firmly, export, module_of, outputs_of
from tools.exports.networks import NETWORKS, Feed, Network, Random
from tools.exports.plan import PLAN

FOLDER = Path(__file__).resolve().parents[2] / "cases" / "exports"
_CALIBRATIONS, _MOST_DRAWS = 8, 50_000


def without_notes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the model without its metadata, where the exporters put stack traces and the paths of source files."""
    model = copy_of(model)
    graphs = graphs_of(model)
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    for part in [model, *model.functions, *graphs, *tensors, *all_nodes(model), *declarations(model)]:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    return model


def first_feed(network: Network, sizes: Sequence[int], fits: Callable[[Feed], bool]) -> Feed:
    random = Random(1)
    for _ in range(_MOST_DRAWS):
        if fits(feed := network.feed(random, *sizes)):
            return feed
    raise RuntimeError(f"no inputs of the sizes {sizes} keep clear of ties")


def by_reference(model: onnx.ModelProto, feeds: list[Feed]) -> list[list[np.ndarray]]:
    """Returns the outputs of onnx.reference, which has no DequantizeLinear before opset 19."""
    evaluator = ReferenceEvaluator(onnx.version_converter.convert_version(model, max(opset_of(model), 19)))
    return [list(map(np.asarray, evaluator.run(None, feed))) for feed in feeds]


def save(
    name: str,
    label: str,
    model: onnx.ModelProto,
    feeds: list[Feed],
    outputs: list[list[np.ndarray]],
    slack: Mapping[str, float],
) -> None:
    """Writes the model, and beside it the values in its own dtypes, under keys such as "0/y" and "slack/y"."""
    onnx.checker.check_model(model, full_check=True)
    dtypes = {value.name: port_of(value).dtype for value in [*model.graph.input, *model.graph.output]}
    names, arrays = (
        [value.name for value in model.graph.output],
        {f"slack/{key}": np.array(value) for key, value in slack.items()},
    )
    for index, (feed, results) in enumerate(zip(feeds, outputs, strict=True)):
        values = feed | dict(zip(names, results, strict=True))
        arrays |= {f"{index}/{key}": value.astype(dtypes[key]) for key, value in values.items()}
    is_vendors = any(node.domain == VENDOR for node in all_nodes(model))
    folder = FOLDER / (VENDOR if is_vendors else "standard") / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{label}.onnx").write_bytes(without_notes(model).SerializeToString(deterministic=True))
    np.savez_compressed(folder / f"{label}.npz", allow_pickle=False, **arrays)
    print(f"{folder.parent.name}/{name}/{label}", flush=True)


def make(name: str, label: str, chains: Sequence[str]) -> None:
    """Makes one export of a network, and what each chain of converters turns it into."""
    network, (exporter, opset, shapes) = NETWORKS[name], label.split("-")
    exported = export(network, exporter, int(opset.removeprefix("opset")), shapes == "symbolic")
    module, rows = module_of(network, exporter), network.sizes if shapes == "symbolic" else network.sizes[:1]
    feeds = [first_feed(network, row, lambda feed: decides_firmly(module, feed)) for row in rows]
    outputs = [outputs_of(module, feed) for feed in feeds]
    save(name, label, exported, feeds, outputs, {})
    calibration = [network.feed(Random(2 + seed), *row) for seed in range(_CALIBRATIONS) for row in rows]

    def converted(steps: Sequence[str]) -> onnx.ModelProto:
        return reduce(lambda model, step: CONVERTERS[step](model, calibration), steps, exported)

    for chain in chains:
        model = converted(steps := chain.split("-"))
        if QUANTIZERS.isdisjoint(steps):
            save(name, f"{label}-{chain}", model, feeds, outputs, {})
            continue
        # PyTorch's outputs are not those of a quantized model. Its form in standard operators defines them.
        plain = expanded(converted([step for step in steps if step != "extended"]))
        distance = rounding.distance_from_ties(plain)
        clear = [first_feed(network, row, lambda feed: distance(feed) >= rounding.MARGIN) for row in rows]  # noqa: B023
        slack = rounding.slack(plain, clear, fused="extended" in steps)
        save(name, f"{label}-{chain}", model, clear, by_reference(plain, clear), slack)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.exports", description=__doc__)
    parser.add_argument("networks", metavar="NETWORK", nargs="*", help=f"of {', '.join(PLAN)} (default: all)")
    names = parser.parse_args().networks or list(PLAN)
    for name in set(names) - PLAN.keys():
        parser.error(f"there is no network '{name}': choose from {', '.join(PLAN)}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    torch.set_num_threads(1)
    for name in names:
        for label, chains in PLAN[name].items():
            make(name, label, chains.split())


if __name__ == "__main__":
    main()
