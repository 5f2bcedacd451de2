"""Single linkage, whose merges are the edges of a minimum spanning tree."""

from collections.abc import Callable, Iterator

from fastml._core.inputs.arrays import Array
from fastml._kernels.unions import Pieces

# The rows that are searched first give their pieces an edge that rules out most of the others.
_SCOUT_STEP = 16


def span(
    count: int, search: Callable[[Array, Array, Array, Array], object]
) -> Iterator[tuple[Array, Array]]:
    """Yield the edges of each round of Borůvka's algorithm, and their costs.

    ``search(queries, groups, costs, partners)`` writes each query's nearest row in another group.
    It may leave a query alone if that is no nearer than the query's cost.
    """
    pieces, missing = Pieces(count), count - 1
    while missing:
        for step in _SCOUT_STEP, 1:
            if len(queries := pieces.doubtful(step)):
                search(queries, pieces.groups, pieces.costs, pieces.partners)
        edges, costs = pieces.join()
        missing -= len(edges)
        yield edges, costs
