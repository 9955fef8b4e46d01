"""The cells and edges of each training step, drawn many steps at a time on the device that trains."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from scipy.sparse import csr_matrix
from torch import Tensor

# On a CPU the work should stay in the cache; on a GPU each draw makes the host wait.
_CELLS_PER_DRAW = {"cpu": 2**12, "cuda": 2**17}
_LARGEST_LOOKUP = 2**25


class Draw(NamedTuple):
    """The cells of several steps end to end, each step's in order. Row i's edges are ``starts[i] : starts[i + 1]``."""

    sizes: list[int]
    cells: Tensor
    starts: Tensor | None = None
    sources: Tensor | None = None
    """Positions among the step's own cells."""
    weights: Tensor | None = None


class SubgraphSampler:
    """Draws cells uniformly or, on large graphs where those would share no edges, by random walks."""

    def __init__(
        self, n_cells: int, graph: csr_matrix | None, size: int, walks_above: int, walk_length: int, seed: int
    ) -> None:
        self.graph = graph
        self._n_cells = n_cells
        self._size = min(size, n_cells)
        self._walks = graph is not None and n_cells > max(walks_above, size)
        self._walk_length = walk_length
        self._seed = seed

    def draws(self, device: str) -> Iterator[Draw]:
        """An endless sequence of draws."""
        rng = torch.Generator(device).manual_seed(self._seed)
        steps = max(1, min(_CELLS_PER_DRAW[device] // self._size, _LARGEST_LOOKUP // self._n_cells))
        graph = None if self.graph is None else _OnDevice(self.graph, steps, device)
        while True:
            if graph is not None and self._walks:
                roots = self._distinct(steps, max(2, self._size // (self._walk_length + 1)), rng)
                cells = graph.walk(roots, self._walk_length, rng).sort().values
            else:
                cells = self._distinct(steps, self._size, rng)
            first = ~_repeats(cells)
            sizes = first.sum(dim=1).tolist()
            if graph is None:
                yield Draw(sizes, cells[first])
            else:
                yield Draw(sizes, *graph.among(cells, first))

    def _distinct(self, steps: int, size: int, rng: torch.Generator) -> Tensor:
        """For each step, a uniform subset of the cells, in order."""
        if self._n_cells < 16 * size:
            keys = torch.rand(steps, self._n_cells, generator=rng, device=rng.device)
            return keys.topk(size, sorted=False).indices.sort().values
        # With many more cells than a step takes, it is cheaper to draw with replacement and redraw the repeats.
        cells = torch.randint(self._n_cells, (steps, size), generator=rng, device=rng.device).sort().values
        while (repeats := _repeats(cells)).any():
            again = torch.randint(self._n_cells, (steps, size), generator=rng, device=rng.device)
            cells = again.where(repeats, cells).sort().values
        return cells


def _repeats(ordered: Tensor) -> Tensor:
    """Where a value equals the one before it in its row."""
    return ordered.diff(prepend=ordered[:, :1] - 1) == 0


class _OnDevice:
    def __init__(self, graph: csr_matrix, steps: int, device: str) -> None:
        self._starts = torch.as_tensor(graph.indptr, dtype=torch.int64, device=device)
        self._neighbours = torch.as_tensor(graph.indices, dtype=torch.int32, device=device)
        self._weights = torch.as_tensor(graph.data, device=device)
        self._n_cells = graph.shape[0]
        self._places = torch.zeros(steps * self._n_cells, dtype=torch.int16, device=device)
        """For each step and cell, its position in the step counted from 1, or 0."""

    def walk(self, roots: Tensor, length: int, rng: torch.Generator) -> Tensor:
        visited = [roots]
        for _ in range(length):
            start, end = self._starts[visited[-1]], self._starts[visited[-1] + 1]
            choice = torch.randint(2**31, roots.shape, generator=rng, device=roots.device) % (end - start)
            visited.append(self._neighbours[start + choice].long())
        return torch.cat(visited, dim=1)

    def among(self, cells: Tensor, first: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The cells where `first` holds, with the starts, sources and weights of the edges within each step."""
        offsets = first.nonzero()[:, 0] * self._n_cells  # Where each cell's step begins in `_places`.
        cells = cells[first]
        self._places[offsets + cells] = first.cumsum(dim=1)[first].short()

        # Every edge of these cells in the whole graph: its row in the draw, and its position in the graph.
        degrees = self._starts[cells + 1] - self._starts[cells]
        rows = torch.repeat_interleave(degrees)
        shifts = self._starts[cells + 1] - degrees.cumsum(dim=0)
        edges = shifts.index_select(0, rows).add_(torch.arange(len(rows), device=rows.device))

        # An edge is kept if its other end is in the same step.
        keys = offsets.index_select(0, rows).add_(self._neighbours.index_select(0, edges))
        places = self._places.index_select(0, keys)
        self._places[offsets + cells] = 0
        kept = places.nonzero()[:, 0]

        # Every cell has its self-loop, so bincount reaches the last row.
        starts = rows.index_select(0, kept).add_(1).bincount().cumsum(dim=0)
        sources = places.index_select(0, kept).int() - 1
        weights = self._weights.index_select(0, edges.index_select(0, kept))
        return cells, starts, sources, weights
