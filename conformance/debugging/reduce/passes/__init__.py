"""Each pass proposes smaller cases. None needs to be right, since the oracles and the importer judge every one."""

from conformance.core.graph.walk import all_nodes
from conformance.debugging.reduce.passes import bodies, bypassing, cutting, sizes, tidying
from conformance.debugging.reduce.reduction import Reduction

_PASSES = (
    tidying.drop_extras,
    cutting.keep_a_prefix,
    cutting.drop_outputs,
    tidying.pin_symbols,
    cutting.keep_the_end,
    bodies.hoist,
    cutting.cut_each,
    cutting.fold_constants,
    bypassing.bypass,
    bodies.drop_results,
    tidying.move_data_inside,
    sizes.shrink_sizes,
    sizes.lower_ranks,
    tidying.drop_operands,
)
_SMALL_ENOUGH = 12


def _settle(reduction: Reduction) -> None:
    """Runs the passes until each has had its turn on the best case."""
    done = dict.fromkeys(_PASSES)
    while waiting := [each for each in _PASSES if done[each] is not reduction.best]:
        for each in waiting:
            before = reduction.best
            each(reduction)
            done[each] = before


def shrink(reduction: Reduction) -> None:
    """Raises OutOfTime if it has to give up, and leaves the best case in `reduction` either way."""
    _settle(reduction)
    if len(all_nodes(reduction.best.model)) > _SMALL_ENOUGH and reduction.free:
        reduction.loosen()
        _settle(reduction)
