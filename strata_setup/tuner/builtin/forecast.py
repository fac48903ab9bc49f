"""Tell which kernel to try next, from how kernels with like tiles did in like cases.

A time becomes a score, which is 1 for the fastest kernel of its case. A kernel's forecast is the mean of all
scores, each weighted by how alike the tiles and the cases are. Its own scores in other cases count more.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin.hip import Tile
from strata_setup.tuner.builtin.history import KernelId, TimeHistory, distance

_STEEPNESS = 4  # a kernel that takes a fifth longer than the best scores a half
# Tiles that differ by so many doublings weigh 1/e for each other.
_AREA_SCALE, _ASPECT_SCALE, _SLICES_SCALE = 1.4, 0.7, 1.5
_FARTHEST = 30  # of a squared distance. Smaller weights count for nothing, and are slow to compute with
_LIKE_CASES = 24
_OTHER_CASE_WEIGHT, _OWN_WEIGHT = 0.6, 2.0
_PRIOR_SCORE, _PRIOR_WEIGHT = 0.25, 0.5  # of a kernel about which nothing is known
_CURIOSITY = 0.13  # added to a forecast that rests on one score, and less to one that rests on more
_LOADED_BONUS = 0.14  # for a kernel that has run before: the library need not load it


class SpeedForecast:
    """Hands out a case's solutions, each time the most promising one that is left."""

    def __init__(self, case: Case, tiles: Mapping[int, Tile], history: TimeHistory) -> None:
        self._solutions = list(tiles)
        self._points = _locate(tiles.values())
        self._latest = 0  # the index of the solution that was last handed out
        scores, weights = _sum_scores(case, history)
        kernels = [(case.dtype, solution) for solution in tiles]
        timed_tiles = list(dict.fromkeys(history.tiles.values()))
        similarity = _similarity(self._points, _locate(timed_tiles))

        def spread(sums: Mapping[KernelId, float]) -> NDArray[np.float64]:
            by_tile = dict.fromkeys(timed_tiles, 0.0)
            for kernel, value in sums.items():
                by_tile[history.tiles[kernel]] += value
            own: NDArray[np.float64] = np.array([sums.get(kernel, 0.0) for kernel in kernels])
            alike: NDArray[np.float64] = similarity @ np.array(list(by_tile.values()))
            return alike + _OWN_WEIGHT * own

        self._scores = spread(scores) + _PRIOR_WEIGHT * _PRIOR_SCORE
        self._weights = spread(weights) + _PRIOR_WEIGHT
        self._bonus = np.array([_LOADED_BONUS * (kernel in history.tiles) for kernel in kernels])

    def pop(self) -> int:
        """Return the most promising solution, and never again."""
        promise = self._scores / self._weights + _CURIOSITY / np.sqrt(self._weights) + self._bonus
        self._latest = int(promise.argmax())
        self._bonus[self._latest] = -math.inf
        return self._solutions[self._latest]

    def learn(self, ms: float, best_ms: float) -> None:
        """Take in the time of the solution that was last handed out."""
        weights = _similarity(self._points, self._points[:, [self._latest]])[:, 0]
        self._scores += weights * _score(ms, best_ms)
        self._weights += weights


def _score(ms: float, best_ms: float) -> float:
    return min(best_ms / ms, 1) ** _STEEPNESS


def _sum_scores(case: Case, history: TimeHistory) -> tuple[dict[KernelId, float], dict[KernelId, float]]:
    """Return for each kernel the weighted sum of its scores in like cases, and the sum of the weights."""
    scores: dict[KernelId, float] = defaultdict(float)
    weights: dict[KernelId, float] = defaultdict(float)
    for other in history.find_nearest(case, _LIKE_CASES):
        weight = 1 if other == case else _OTHER_CASE_WEIGHT * math.exp(-distance(case, other))
        best_ms = min(history.times[other].values())
        for solution, ms in history.times[other].items():
            if (kernel := (other.dtype, solution)) in history.tiles:
                scores[kernel] += weight * _score(ms, best_ms)
                weights[kernel] += weight
    return scores, weights


def _locate(tiles: Iterable[Tile]) -> NDArray[np.float32]:
    """Return a point for each tile, in a space in which like tiles are near."""
    rows, columns, slices = np.log2(np.array(list(tiles), np.float32).reshape(-1, 3)).T
    return np.array(
        [(rows + columns) / _AREA_SCALE, (rows - columns) / _ASPECT_SCALE, slices / _SLICES_SCALE]
    )


def _similarity(points: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a weight from 0 to 1 for each of `points` (rows) and each of `others` (columns)."""
    squares = np.square(points).sum(axis=0)[:, None] + np.square(others).sum(axis=0) - 2 * points.T @ others
    similarity: NDArray[np.float32] = np.exp(-np.minimum(squares, _FARTHEST))
    return similarity
