"""Assigning a palette colour to each pixel, by graph cut."""

from dataclasses import dataclass

import maxflow
import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.colours import compute_distance, convert_to_oklab
from acutance.core.clipart.matching import compute_pair_distance, find_nearest_colours, project_onto_segment
from acutance.core.clipart.prediction import Prediction
from acutance.core.compiled.jit import compile_cached

Labels = NDArray[np.integer]

# The number of palette colours considered for each pixel. More take longer.
_CANDIDATE_COUNT = 5
# The cost weights were tuned empirically, and only their ratios matter. This is the cost per unit of RGBA distance
# between a pixel's prediction and its colour.
_FIDELITY_WEIGHT = 4.0
# In RGBA. Where the network's uncertainty is below this, the fidelity weight rises in inverse proportion.
_REFERENCE_UNCERTAINTY = 0.04
# The cost of a colour that has no seed nearby. A larger value suppresses stray colours, but loses small details.
_UNSEEDED_COST = 0.3
# A pixel is a seed of its nearest colour if that distance plus its uncertainty is less than this.
_SEED_DISTANCE = 0.08
# In pixels of the prediction: how far from its seeds a colour is expected.
_SEED_RADIUS = 4
# A pixel this far from every colour may be a mix of two.
_MIXED_PIXEL_DISTANCE = 0.05
# Weight of the distance from the line between two colours, relative to the distance along it.
_OFF_LINE_WEIGHT = 2.0
# The cost of a border between two neighbours, at the default `simplify`. More smooths outlines and loses detail.
_PAIR_WEIGHT = 0.06
# In Oklab: the distance between a border's two colours over which its cost falls by a factor of e.
_SIMILARITY_DISTANCE = 0.15
# In Oklab: a border between colours nearer than this, which are barely distinguishable, costs up to twice as much.
_INDISTINCT_DISTANCE = 0.02
# A cost that no neighbours can outweigh.
_FORBIDDEN_COST = 1e3
# The number of sweeps of swap moves. The second lets each pair of colours adapt to the other pairs' changes.
_SWEEP_COUNT = 2


@dataclass(frozen=True)
class LabelCandidates:
    """The two lowest-cost colours of each pixel of a prediction, and the `margin` between their costs.

    Pixels are in row-major order over `shape`. `best` and `second_best` are indices into the (n, 4) `palette`, and
    `predicted` is (pixels, 4).
    """

    shape: tuple[int, int]
    best: NDArray[np.int16]
    second_best: NDArray[np.int16]
    margin: Pixels
    predicted: Pixels
    palette: Pixels

    @classmethod
    def from_prediction(cls, prediction: Prediction, palette: Pixels) -> LabelCandidates:
        """Rank the colours of `palette` for each pixel of `prediction`, by the fidelity and seed terms.

        Fidelity is measured in RGBA, since anti-aliasing mixes colours there, and so the network's errors lie there.
        """
        height, width, _ = prediction.crisp.shape
        nearest, distances = find_nearest_colours(prediction.crisp, palette)
        best, second_best, margin = _rank_candidates(
            prediction.crisp, prediction.uncertainty, palette, nearest, distances
        )
        return cls(
            (height, width), best.ravel(), second_best.ravel(), margin.ravel(), prediction.crisp.reshape(-1, 4), palette
        )

    def get_best_labels(self) -> Labels:
        """Return the (h, w) labels of minimum cost, without the border terms."""
        return self.best.reshape(self.shape).copy()

    def compute_excess_cost(self, pixels: Labels, colours: Labels) -> Pixels:
        """Return the cost of `colours` at flat indices `pixels` above the best. It is high beyond the second best."""
        fidelity = _FIDELITY_WEIGHT * compute_distance(self.predicted[pixels], self.palette[colours])
        penalty = np.where(colours == self.second_best[pixels], 0, fidelity)
        costs: Pixels = np.where(colours == self.best[pixels], 0, self.margin[pixels] + penalty)
        return costs


@compile_cached(fastmath=True)
def _rank_candidates(
    crisp: Pixels, uncertainty: Pixels, palette: Pixels, nearest: NDArray[np.int16], distances: Pixels
) -> tuple[NDArray[np.int16], NDArray[np.int16], Pixels]:
    """Return each pixel's best and second-best colour, and the difference between their costs."""
    height, width = nearest.shape
    best = nearest.copy()
    second_best = nearest.copy()
    margin = np.full(nearest.shape, _FORBIDDEN_COST, np.float32)
    seeds = np.full(nearest.shape, len(palette), np.int16)
    has_seed = np.zeros(len(palette) + 1, np.bool_)
    for y, x in np.ndindex(height, width):
        if distances[y, x] + uncertainty[y, x] < _SEED_DISTANCE:
            seeds[y, x] = nearest[y, x]
            has_seed[nearest[y, x]] = True
    count = min(_CANDIDATE_COUNT, len(palette))
    candidates = np.empty(count, np.int16)
    costs = np.empty(count, np.float32)
    candidate_distances = np.empty(count, np.float32)
    seeded_at = np.full(len(palette) + 1, -1)
    for y, x in np.ndindex(height if count > 1 else 0, width):
        # Inside a flat patch the nearest colour is final, however similar two of the artist's colours are.
        if distances[y, x] == 0 or (seeds[y, x] == nearest[y, x] and _is_interior(nearest, y, x)):
            continue
        _list_nearest(crisp[y, x], palette, candidates, candidate_distances)
        is_seed = seeds[y, x] == nearest[y, x]
        if not is_seed:
            for row in range(max(y - _SEED_RADIUS, 0), min(y + _SEED_RADIUS + 1, height)):
                for column in range(max(x - _SEED_RADIUS, 0), min(x + _SEED_RADIUS + 1, width)):
                    seeded_at[seeds[row, column]] = y * width + x
        weight = _FIDELITY_WEIGHT * max(1.0, _REFERENCE_UNCERTAINTY / float(uncertainty[y, x] + 1e-3))
        for index in range(count):
            label = candidates[index]
            cost = candidate_distances[index]
            if distances[y, x] > _MIXED_PIXEL_DISTANCE:
                # A network that is uncertain between two colours predicts their mix, which may be nearest to a third.
                cost *= _OFF_LINE_WEIGHT
                for other in candidates:
                    along, off_line = project_onto_segment(crisp[y, x], palette[label], palette[other])
                    cost = min(cost, along + _OFF_LINE_WEIGHT * off_line)
            # A colour with no seed anywhere belongs to thin lines, which may be anywhere.
            is_stray = not is_seed and has_seed[label] and seeded_at[label] != y * width + x
            costs[index] = weight * cost + _UNSEEDED_COST * (1.0 if is_stray else 0.0)
        best_index = costs.argmin()
        min_cost = costs[best_index]
        costs[best_index] = 1e30
        best[y, x] = candidates[best_index]
        second_best[y, x] = candidates[costs.argmin()]
        margin[y, x] = costs.min() - min_cost
    return best, second_best, margin


@compile_cached(fastmath=True, forceinline=True)
def _is_interior(labels: NDArray[np.int16], y: int, x: int) -> bool:
    label = labels[y, x]
    bottom = len(labels) - 1
    right = labels.shape[1] - 1
    above, below = labels[max(y - 1, 0), x], labels[min(y + 1, bottom), x]
    return bool(
        above == label
        and below == label
        and labels[y, max(x - 1, 0)] == label
        and labels[y, min(x + 1, right)] == label
    )


@compile_cached(fastmath=True, forceinline=True)
def _list_nearest(colour: Pixels, palette: Pixels, indices: NDArray[np.int16], distances: Pixels) -> None:
    """Fill `indices` and `distances` with the colours of `palette` nearest to `colour`, nearest first."""
    distances[:] = 1e30
    for index in range(len(palette)):
        distance = compute_pair_distance(colour, palette[index])
        rank = len(distances) - 1
        if distance < distances[rank]:
            while rank > 0 and distance < distances[rank - 1]:
                indices[rank] = indices[rank - 1]
                distances[rank] = distances[rank - 1]
                rank -= 1
            indices[rank] = index
            distances[rank] = distance


def get_neighbour_indices(pixels: Labels, shape: tuple[int, int]) -> Labels:
    """Return the (n, 4) flat indices right of, below, left of and above `pixels`, clamped to `shape`."""
    rows, columns = np.divmod(pixels, shape[1])
    offsets = (0, 1), (1, 0), (0, -1), (-1, 0)
    return np.column_stack(
        [(rows + y).clip(0, shape[0] - 1) * shape[1] + (columns + x).clip(0, shape[1] - 1) for y, x in offsets]
    )


def solve_graph_cut(candidates: LabelCandidates, simplify: float) -> Labels:
    """Return the (h, w) palette indices that minimise the seed, fidelity, distinctness and simplicity terms.

    Distinctness makes a border between similar colours cost more than one between dissimilar colours, so the pairwise
    cost is not a metric and expansion moves do not apply. Swap moves do, and one graph holds those of every pair of
    colours. It has only the pixels whose margin their neighbours can outweigh, which keeps the time linear.
    """
    labels = candidates.get_best_labels().ravel()
    weight = 2 * simplify * _PAIR_WEIGHT
    # Each of four neighbours can change a pixel's cost by about twice the weight: for distinctness and for simplicity.
    pixels = np.flatnonzero(candidates.margin < 4 * weight * 2)
    if not len(pixels):
        return labels.reshape(candidates.shape)
    palette_oklab = convert_to_oklab(candidates.palette)
    palette_distances = compute_distance(palette_oklab[:, None], palette_oklab)
    distinctness = np.exp(-palette_distances / _SIMILARITY_DISTANCE) + (
        1 - palette_distances / _INDISTINCT_DISTANCE
    ).clip(0)
    neighbours = get_neighbour_indices(pixels, candidates.shape)
    neighbour_distances = compute_distance(
        convert_to_oklab(candidates.predicted[neighbours]), convert_to_oklab(candidates.predicted[pixels, None])
    )
    simplicity = np.exp(-((neighbour_distances / _SIMILARITY_DISTANCE) ** 2))

    # A neighbour is free if it is also in the graph, with the same two candidate colours.
    pair = np.sort([candidates.best[pixels], candidates.second_best[pixels]], 0)
    neighbour_nodes = np.searchsorted(pixels, neighbours).clip(max=len(pixels) - 1)
    is_free = (pixels[neighbour_nodes] == neighbours) & (pair[:, neighbour_nodes] == pair[..., None]).all(0)
    edge_sources, edge_directions = np.nonzero((is_free & (neighbours != pixels[:, None]))[:, :2])
    capacity = weight * (
        distinctness[pair[0, edge_sources], pair[1, edge_sources]] + simplicity[edge_sources, edge_directions]
    ).astype(np.float64)
    unary_costs = np.where(pair != candidates.best[pixels], candidates.margin[pixels], 0)
    for _ in range(_SWEEP_COUNT):
        neighbour_labels = labels[neighbours]
        is_border = ~is_free & (neighbour_labels != pair[..., None])
        border_costs = np.where(is_border, distinctness[pair[..., None], neighbour_labels] + simplicity, 0)
        costs = unary_costs + weight * border_costs.sum(2)
        graph = maxflow.GraphFloat(len(pixels), len(edge_sources))
        node_ids = graph.add_nodes(len(pixels))
        graph.add_grid_tedges(node_ids, costs[1], costs[0])
        if len(edge_sources):
            graph.add_edges(edge_sources, neighbour_nodes[edge_sources, edge_directions], capacity, capacity)
        graph.maxflow()
        labels[pixels] = np.where(graph.get_grid_segments(node_ids), pair[1], pair[0])
    return labels.reshape(candidates.shape)
