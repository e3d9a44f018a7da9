"""Passes that drop what a model says beyond its nodes."""

import math
from collections.abc import Callable, Iterator, Sequence

from conformance.core.case import Case
from conformance.core.graph.edit import keep_only
from conformance.core.graph.tensors import named_tensors
from conformance.core.graph.types import dim_protos, forget_dims
from conformance.core.graph.walk import all_nodes, bodies_of, declarations, key_of, subgraphs_of
from conformance.core.skeleton import array_of
from conformance.core.weights import is_in_a_file
from conformance.debugging.reduce.draft import Draft
from conformance.debugging.reduce.reduction import Reduction
from conformance.debugging.reduce.tracing import size_at, symbols_of

_MOST_ELEMENTS_INSIDE = 1 << 27


def _one_data_set(draft: Draft) -> None:
    del draft.feeds[1:]


def _last_data_set(draft: Draft) -> None:
    del draft.feeds[:-1]


def _no_value_info(draft: Draft) -> None:
    for body in bodies_of(draft.model):
        del body.value_info[:]


def _no_output_sizes(draft: Draft) -> None:
    for value in draft.graph.output:
        forget_dims(value)


def _no_unused_opsets(draft: Draft) -> None:
    used = {"", "ai.onnx", *(node.domain for node in all_nodes(draft.model))}
    keep_only(draft.model.opset_import, lambda opset: opset.domain in used)


def _no_overridable_weights(draft: Draft) -> None:
    if draft.model.ir_version >= 4:
        keep_only(draft.graph.input, lambda value: value.name in draft.feeds[0])


def drop_extras(reduction: Reduction) -> None:
    def edited(edits: Sequence[Callable[[Draft], None]]) -> Case:
        draft = reduction.draft()
        for edit in edits:
            edit(draft)
        return draft.case()

    reduction.first(reduction.draft().pruned(spare_unused_inputs) for spare_unused_inputs in (False, True))
    extras = [_one_data_set, _no_value_info, _no_output_sizes, _no_unused_opsets, _no_overridable_weights]
    reduction.in_halves(extras, edited)
    reduction.attempt(edited([_last_data_set]))


def pin_symbols(reduction: Reduction) -> None:
    def pinned(symbols: Sequence[str]) -> Case:
        draft = reduction.draft()
        places = {symbol: where for symbol, where in symbols_of(reduction.best).items() if symbol in symbols}
        sizes = {place: size_at(draft.feeds[0], where) for where in places.values() for place in where}
        for value in declarations(draft.model):
            for axis, dim in enumerate(dim_protos(value)):
                if (place := places.get(dim.dim_param, [(value.name, axis)])[0]) in sizes:
                    dim.dim_value = sizes[place]
        return draft.case()

    reduction.in_halves(list(symbols_of(reduction.best)), pinned)


def move_data_inside(reduction: Reduction) -> None:
    draft = reduction.draft()
    external = [tensor for _, tensor in named_tensors(draft.model) if is_in_a_file(tensor)]
    if external and sum(math.prod(tensor.dims) for tensor in external) <= _MOST_ELEMENTS_INSIDE:
        for tensor in external:
            draft.store(tensor, array_of(draft.base, tensor), internal=True)
        reduction.attempt(draft.case())


def _with_less(reduction: Reduction, key: str) -> Iterator[Case]:
    """Yields the case without one attribute, one input or the last output of a node."""
    for node in (node for node in all_nodes(reduction.best.model) if key_of(node) == key and not subgraphs_of(node)):
        parts = [("input", position) for position in reversed(range(len(node.input))) if len(node.input) > 1]
        parts += [("attribute", position) for position in range(len(node.attribute)) if node.op_type != "Constant"]
        for field, position in parts + [("output", -1)] * (len(node.output) > 1):
            draft = reduction.draft()
            del getattr(next(each for each in all_nodes(draft.model) if key_of(each) == key), field)[position]
            yield draft.pruned()


def drop_operands(reduction: Reduction) -> None:
    for key in [key_of(node) for node in all_nodes(reduction.best.model)]:
        while reduction.first(_with_less(reduction, key)):
            pass
