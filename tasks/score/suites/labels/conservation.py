"""Whether cells of one label stay together."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedKFold

from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.neighbours import Neighbours, row_blocks, tie_order
from scsweep.tasks.score.sampling import MIN_CELLS, Sample
from scsweep.util.compiling import cached_njit

_FOLDS = 5
_VOTERS = 5


def label_silhouette(points: np.ndarray, labels: np.ndarray) -> float | Undefined:
    widths = silhouette_widths(points, labels)
    return widths if isinstance(widths, Undefined) else float(widths.mean())


def silhouette_widths(points: np.ndarray, labels: np.ndarray) -> np.ndarray | Undefined:
    """Of the cells, sorted by label."""
    n = len(labels)
    sizes = np.bincount(labels)
    if len(sizes) == n:
        return Undefined("every cell has a label of its own")
    order = np.argsort(labels, kind="stable")
    labels = labels[order]
    ends = np.cumsum(sizes)
    centred = points[order] - points.mean(axis=0)
    norms = np.einsum("ij,ij->i", centred, centred)
    widths = np.empty(n)
    for rows in row_blocks(n, n):
        _widths(centred[rows] @ centred.T, norms, rows.start, labels, ends, widths)
    return widths


@cached_njit(nogil=True, fastmath={"reassoc", "nnan", "nsz"})
def _widths(
    products: np.ndarray, norms: np.ndarray, start: int, labels: np.ndarray, ends: np.ndarray, widths: np.ndarray
) -> None:
    """Fill in the silhouette widths of a block of cells. Cells are sorted by label, and each label stops at its end."""
    for row in range(len(products)):
        cell = start + row
        own_norm = norms[cell]
        within = -1.0  # It stays so for a cell that is alone in its label.
        between = np.inf
        begin = 0
        for label in range(len(ends)):
            size = ends[label] - begin
            their_products = products[row, begin : ends[label]]
            their_norms = norms[begin : ends[label]]
            total = 0.0
            for other in range(size):
                square = own_norm + their_norms[other] - 2 * their_products[other]
                # For a duplicate of the cell this is rounding error, not 0.
                total += np.sqrt(square if square > 1e-13 * own_norm else 0.0)
            if label != labels[cell]:
                between = min(between, total / size)
            elif size > 1:
                within = total / (size - 1)
            begin = ends[label]
        larger = max(within, between)
        widths[cell] = (between - within) / larger if within >= 0 and larger > 0 else 0.0


def knn_accuracy(sample: Sample, labels: np.ndarray) -> float | Undefined:
    """Cross-validated votes of five neighbours. Labels that tie share the credit, so no name is favoured."""
    cells = np.flatnonzero(np.bincount(labels)[labels] >= _FOLDS)
    if len(cells) < MIN_CELLS or len(np.unique(labels[cells])) < 2:
        return Undefined(f"it needs two labels of {_FOLDS} cells")
    fold = np.full(len(labels), -1)
    splitter = StratifiedKFold(_FOLDS, shuffle=True, random_state=42)
    for index, (_, test) in enumerate(splitter.split(cells, labels[cells])):
        fold[cells[test]] = index

    candidates = sample.neighbours.indices[cells]
    trained_on = (fold[candidates] >= 0) & (fold[candidates] != fold[cells, None])
    nearest_trained_on = np.argsort(~trained_on, axis=1, kind="stable")[:, :_VOTERS]
    voters = np.take_along_axis(candidates, nearest_trained_on, axis=1)
    ties = tie_order(len(labels))
    # A cell whose known neighbours hold too few voters is compared with all the other folds' cells.
    for row in np.flatnonzero(trained_on.sum(axis=1) < _VOTERS):
        others = cells[fold[cells] != fold[cells[row]]]
        squares = ((sample.points[others] - sample.points[cells[row]]) ** 2).sum(axis=1)
        voters[row] = others[np.lexsort((ties[others], squares))[:_VOTERS]]

    votes = labels[voters]
    support = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
    leading = support == support.max(axis=1, keepdims=True)
    credit = (leading & (votes == labels[cells, None])).sum(axis=1) / leading.sum(axis=1)
    accuracy_by_fold = np.bincount(fold[cells], weights=credit) / np.bincount(fold[cells])
    return float(accuracy_by_fold.mean())


def graph_connectivity(neighbours: Neighbours, labels: np.ndarray) -> float:
    indices = neighbours.first(14).indices
    sources, columns = np.nonzero(labels[indices] == labels[:, None])
    graph = sparse.csr_array((np.ones(len(sources)), (sources, indices[sources, columns])), shape=(len(labels),) * 2)
    component = connected_components(graph, connection="strong")[1]
    component_sizes = np.bincount(component)[component]
    largest = np.zeros(labels.max() + 1)
    np.maximum.at(largest, labels, component_sizes)
    return float((largest / np.bincount(labels)).mean())
