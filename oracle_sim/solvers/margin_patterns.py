"""The patterns of the margin loss: states -1 and +1 are at or past the margin, and 0 is strictly inside it.

Each pattern's least norm is a quadratic program. It is solved in floats where they can decide it, and else in
as many digits as the Gram matrix needs. Here the margin is 1.
"""

from decimal import Decimal, localcontext
from functools import cache
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from oracle_sim.checks import ON_SPHERE, ROUNDING, Floats
from oracle_sim.problem import Problem, precise
from oracle_sim.problem.precise import Decimals
from oracle_sim.solvers.patterns import Patterns, TooManyPatterns, least_norm

Solution = TypeVar("Solution")


class _Programs(Protocol[Solution]):
    zero: Solution

    def extend(self, states: Floats, parent: Solution) -> Solution | None:
        """The least score of the pattern's closure, given that of all but its last point. None if the ball
        has no score with the pattern."""

    def describe(self, states: Floats, solution: Solution) -> tuple[float, bool, Floats]:
        """Its squared norm, whether it has the pattern itself, and its scores."""


def _inequalities(features: Floats, states: Floats) -> tuple[Floats, Floats]:
    """The pattern's closure. Rows with a floor of -1 are the strict ones."""
    middle = features[states == 0]
    rows = np.vstack([(states[:, None] * features)[states != 0], middle, -middle])
    return rows, np.where(np.arange(len(rows)) < np.count_nonzero(states), 1.0, -1.0)


def _has_score(features: Floats, states: Floats) -> bool:
    """Whether the open conditions can hold at all: scale the margin up until each has room 1."""
    rows, floors = _inequalities(features, states)
    cone = np.vstack([np.column_stack([rows, -floors]), np.eye(rows.shape[1] + 1)[-1]])
    return least_norm(cone, np.append(floors < 0, 1.0)) is not None


class _InFloats:
    """A solution is the theta of the score F theta."""

    def __init__(self, features: Floats, room: float, full_rank: bool) -> None:
        self.unit = np.linalg.norm(features, axis=1).max() or 1.0
        self.features, self.room, self.full_rank = features / self.unit, room * self.unit**2, full_rank
        self.zero: Floats = np.zeros(features.shape[1])

    def _strictly_inside(self, states: Floats, theta: Floats) -> bool:
        return bool((np.abs(self.features[: len(states)][states == 0] @ theta) < 1 - 1e-10).all())

    def extend(self, states: Floats, parent: Floats) -> Floats | None:
        features = self.features[: len(states)]
        lean = features[-1] @ parent
        holds = states[-1] * lean >= 1 if states[-1] else abs(lean) <= 1
        theta = parent if holds else least_norm(*_inequalities(features, states), self.room**0.5)
        if theta is None or theta @ theta > self.room:
            return None
        return (
            theta
            if self.full_rank or self._strictly_inside(states, theta) or _has_score(features, states)
            else None
        )

    def describe(self, states: Floats, solution: Floats) -> tuple[float, bool, Floats]:
        return (
            float(solution @ solution / self.unit**2),
            self._strictly_inside(states, solution),
            self.features @ solution,
        )


class _Face(NamedTuple):
    pinned: dict[int, tuple[int, int]]  # for each point at an end: its score, and the sign of its coefficient
    values: Decimals  # the coefficient of K at a pinned point, and the score at any other


class _InDecimals:
    """Goldfarb and Idnani's dual method, for full rank: there every pattern is open to some score, and its
    least norm is that of its closure."""

    def __init__(self, gram: precise.Gram, room: float) -> None:
        self.gram, self.room, self.tie = gram.entries, Decimal(room), Decimal(10) ** -(gram.digits // 2)
        self.zero = _Face({}, precise.decimals(np.zeros(len(gram.entries))))
        self.swept = cache(self._swept)

    def _swept(self, pinned: tuple[int, ...]) -> Decimals:
        """Column p is how a face's values move with the coefficient at p, while the pinned scores stay."""
        if not pinned:
            return self.gram
        before, j = self.swept(pinned[:-1]), pinned[-1]
        row = before[j] / before[j, j]
        after = before - np.outer(before[:, j], row)
        after[j] = -row
        return after

    def _norm2(self, face: _Face) -> Decimal:
        return sum((face.values[j] * score for j, (score, _) in face.pinned.items()), Decimal(0))

    def _breach(self, states: list[int], face: _Face) -> tuple[int, int, int] | None:
        """A point outside its interval, the end that it must reach, and the way that it must move."""
        for j in reversed(range(len(states))):
            state, score = states[j], face.values[j]
            if j not in face.pinned:
                if state and state * score < 1 - self.tie:
                    return j, state, state
                if not state and abs(score) > 1 + self.tie:
                    return (j, 1, -1) if score > 0 else (j, -1, 1)
        return None

    def extend(self, states: Floats, parent: _Face) -> _Face | None:
        face, signs = parent, states.astype(int).tolist()
        while breach := self._breach(signs, face):
            (p, end, way), pinned, values, coefficient = breach, dict(face.pinned), face.values, Decimal(0)
            while p not in pinned:
                direction = self.swept(tuple(sorted(pinned)))[:, p]
                # Go until p reaches its end, or a pinned point's coefficient reaches 0 and it comes loose.
                stops = [(way * (end - values[p]) / direction[p], p)]
                stops += [
                    (abs(values[j] / direction[j]), j)
                    for j, (_, sign) in pinned.items()
                    if sign * way * direction[j] < 0
                ]
                length, stop = min(stops)
                values, coefficient = values + direction * (way * length), coefficient + way * length
                if stop == p:
                    pinned[p], values[p] = (end, way), coefficient
                else:
                    values[stop] = Decimal(pinned.pop(stop)[0])
            face = _Face(pinned, values)
            if self._norm2(face) > self.room:  # the norm only grows
                return None
        return face

    def describe(self, states: Floats, solution: _Face) -> tuple[float, bool, Floats]:
        score = solution.values.copy()
        score[list(solution.pinned)] = [end for end, _ in solution.pinned.values()]
        reached = bool((abs(score[states == 0]) < 1 - self.tie).all())
        # A float can show that a score is inside the margin only by standing clear of it.
        inside = 1 - 2 * ROUNDING * reached
        shown = score.astype(float)
        return (
            float(self._norm2(solution)),
            reached,
            np.where(states == 0, shown.clip(-inside, inside), shown),
        )


def _grown(programs: _Programs[Solution], m: int, limit: int) -> Patterns:
    # Negating a score negates its pattern, so only those whose first nonzero state is +1 are grown.
    level: list[tuple[Floats, Solution]] = [(np.zeros(0), programs.zero)]
    for _ in range(m):
        children = (
            (np.append(x, state), parent) for x, parent in level for state in (1, 0, -1)[: 2 + x.any()]
        )
        level = [(x, found) for x, parent in children if (found := programs.extend(x, parent)) is not None]
        if 2 * len(level) - 1 > limit:
            raise TooManyPatterns
    states = np.array([x for x, _ in level])
    norm2, reached, score = map(np.array, zip(*(programs.describe(*x) for x in level), strict=True))
    return Patterns(
        states, norm2, reached, np.where(states != 0, states * np.maximum(states * score, 1), score)
    )


def margin_patterns(problem: Problem, margin: float, radius: float, limit: int) -> Patterns:
    m, room = problem.m, (radius / margin) ** 2 * (1 + ON_SPHERE)
    if problem.needs_digits:
        gram = precise.gram(problem.precise_gram, m)
        with localcontext(precise.context(gram.digits)):
            half = _grown(_InDecimals(gram, room), m, limit)
    else:
        half = _grown(_InFloats(problem.features, room, problem.rank == m), m, limit)
    mirrored = half.states.any(axis=1)
    return Patterns(
        np.concatenate([half.states, -half.states[mirrored]]),
        np.concatenate([half.norm2, half.norm2[mirrored]]) * margin**2,
        np.concatenate([half.reached, half.reached[mirrored]]),
        np.concatenate([half.score, -half.score[mirrored]]) * margin,
    )
