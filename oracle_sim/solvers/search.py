"""Depth-first branch-and-bound on many tasks at once.

L lanes advance together, one active-set step at a time. Each holds its own stack and takes the next
task when its search ends, so none waits for the slowest, and no search depends on another.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from oracle_sim.backend.lanes import Leaf, apply, first_largest, fold, greater, keep, lesser
from oracle_sim.solvers import branching, relaxation
from oracle_sim.solvers.ladder import LEVELS, Ladder
from oracle_sim.solvers.relaxation import Geometry, Step, Terms
from oracle_sim.solvers.window import Window

# A node closes this near the incumbent: under the 1e-12 to which thresholds compare.
_PRUNE = 4e-13
# A score replaces the incumbent only if it is better by more than rounding, so the first of a tie stays.
_IMPROVE = 1e-13
# A node that only its slivers keep open, and by more than this, is left as a gap: no step would close it.
_DOUBT = 1e-7


class Tasks(NamedTuple):
    weights: Float[Array, "T m 2"]
    lam: Float[Array, " T"]
    radius: Float[Array, " T"]
    both_signs: Bool[Array, " T"]  # minimize over the negated weights too, against the same incumbent
    start: Float[Array, "T 1+rank"] | None = None  # a first incumbent: its objective, and its theta
    box: Float[Array, "T 2 m"] | None = None  # where a minimizer's scores lie, as shares of the largest


class Slivers(NamedTuple):
    """Under margin loss, true scores of the middle state reach `width` past the second and third knots.

    The search never visits them, so its bounds pay for them.
    """

    width: Leaf
    matter: Leaf  # whether they may hold patterns that nothing else does


class Space(NamedTuple):
    """What the tasks share. A split leaves out the scores between a knot and its entry in `across`.

    A smooth loss has a `ladder` of knots instead. Then `knots` holds only its unit, and `losses` its corners.
    """

    geometry: Geometry
    knots: Float[Leaf, " knots"]
    across: Float[Leaf, " knots"]
    losses: Float[Leaf, "knots 2"]
    node_budget: Leaf
    slivers: Slivers | None
    ladder: Ladder | None = None


class Node(NamedTuple):
    low: Float[Array, "m L"]
    high: Float[Array, "m L"]
    alpha: Float[Array, "m L"]
    anchor: Float[Array, "m L"]  # where not NaN, alpha restarts on the envelope's piece that holds this score
    bound: Float[Array, " L"]


class Found(NamedTuple):
    lower: Float[Array, " L"]  # the least bound of any closed node
    upper: Float[Array, " L"]  # the incumbent's objective
    theta: Float[Array, "rank L"]  # the incumbent
    nodes: Float[Array, " L"]


class _Lanes(NamedTuple):
    task: Array
    sign: Array  # the weights are multiplied by it
    node: Node
    entering: Float[Array, "m L"]  # -1 or +1 where a score is to be pinned to an end of its piece
    age: Array  # steps spent on the node
    found: Found
    depth: Array
    stack: Array  # (L, depth, a packed Node)
    results: Array  # (T, a packed Found)


# (score, squared norm, radius) -> the score to evaluate, whether it is valid, whether it only grazes the ball
Witness = Callable[[Array, Array, Array], tuple[Array, Array, Array]]


def _pack(record: Node | Found) -> Array:
    return keep(jnp.concatenate([field.reshape(-1, field.shape[-1]) for field in record])).T


def _unpack(rows: Array, like: Node | Found) -> list[Array]:
    columns, fields = keep(keep(rows).T), []
    for field in like:
        size = len(field) if field.ndim == 2 else 1
        fields.append(columns[:size].reshape(*field.shape[:-1], -1))
        columns = columns[size:]
    return fields


def _select(mask: Array, chosen: Node | Found, other: Node | Found) -> list[Array]:
    return [jnp.where(mask, a, b) for a, b in zip(chosen, other, strict=True)]


def _root(geometry: Geometry, tasks: Tasks, task: Array) -> Node:
    r = keep(tasks.radius.at[task].get(mode="clip"))
    reach = geometry.kappa * r
    low, high = (
        (-1, 1) if tasks.box is None else keep(keep(tasks.box.at[task].get(mode="clip")).transpose(1, 2, 0))
    )
    zeros = jnp.zeros_like(reach)
    return Node(low * reach, high * reach, zeros, zeros, jnp.full_like(r, -jnp.inf))


class _Visit(NamedTuple):
    node: Node  # the same node, or its nearer child
    sibling: Node
    split: Array
    closed: Array
    entering: Array
    age: Array
    found: Found


def _doubt(space: Space, slivers: Slivers, node: Node, terms: Terms, step: Step) -> Array:
    """How far the scores inside the slivers lower the step's bound."""
    floor = step.floor
    for k, side in ((1, -1), (2, 1)):
        knot = space.knots[k]
        beyond = terms.values[k] + step.alpha * (knot + side * slivers.width)
        floor = jnp.where((node.low <= knot) & (knot <= node.high), lesser(beyond, floor), floor)
    return keep(fold(step.floor - floor))


def _visit(
    space: Space, witness: Witness, lanes: _Lanes, terms: Terms, window: Window | None, lam: Array, r: Array
) -> _Visit:
    """One step on each lane's node, and what follows from it."""
    geometry, node, found = space.geometry, lanes.node, lanes.found
    hull = relaxation.envelope(terms, node.low, node.high)
    alpha = keep(jnp.where(jnp.isnan(node.anchor), node.alpha, hull.kink_at(node.anchor)))
    left, right = hull.minimizers(alpha)
    free, target = keep(((left == right) | (lanes.entering != 0), jnp.where(lanes.entering > 0, right, left)))
    # A node this old may be empty by a hair, which only a very long step can prove. Kinks may block a few.
    leap = (lanes.age >= 2 * len(alpha) + 10) & (lanes.age < 3 * len(alpha) + 14)
    step = relaxation.ascend(geometry, hull, alpha, free, target, lam, r, leap)
    slivers, unproved = space.slivers, step.bound
    if slivers:
        step = step._replace(bound=unproved - _doubt(space, slivers, node, terms, step))
    bound = keep(greater(step.bound, node.bound))

    # Every step offers a score: the face's minimizer, pulled into the ball.
    score, norm2 = apply(geometry.features, step.theta), fold(step.theta**2)
    shrink = keep(jnp.where(norm2 > r**2, r / jnp.sqrt(norm2), 1.0))
    offered, valid, grazing = keep(witness(score * shrink, norm2 * shrink**2, r))
    value = fold((window.truth if window else terms)(offered)) + lam * norm2 * shrink**2
    better = keep(valid & (value < found.upper - _IMPROVE))
    upper, theta = keep(
        (jnp.where(better, value, found.upper), jnp.where(better, step.theta * shrink, found.theta))
    )

    left, right = hull.minimizers(step.alpha)
    inside = keep(lesser(greater(score, left), right))
    miss = jnp.abs(score - inside)
    worst, outlier = first_largest(keep(jnp.where(left == right, 0.0, miss)))
    precision = 1e-13 * r * geometry.kappa.max()
    solved = ~step.blocked & (worst <= precision)
    stalled = lanes.age > 5 * len(score) + 24
    if window:
        blur = window.blur(inside)
        cut, tolerance = window.cut(step, inside, blur), window.tolerance
        prune = greater(tolerance, jnp.where(solved | stalled, 1.5 * fold(blur), 0.0))
    else:
        cut = branching.choose_cut(terms, hull, step, inside, left, right)
        tolerance, prune = jnp.zeros(()), jnp.asarray(_PRUNE)
    # An optimum that is no real score settles nothing until the loss is fixed at every point.
    unreal = solved & ~valid & (fold(miss, op=greater) <= 10 * precision)
    pruned = (bound >= upper - prune) | (found.nodes >= space.node_budget)
    if slivers:
        pruned |= (unproved >= upper - _PRUNE) & (unproved > step.bound + _DOUBT)
    divide = keep(
        ~pruned & ((solved | stalled) & (cut.merit > 0) | (unreal | stalled & ~valid) & (cut.merit == 0))
    )
    empty = ~pruned & unreal & grazing & (cut.merit < 0)
    closed = keep(pruned | ~divide & (stalled | empty))
    dropped = empty & ~slivers.matter if slivers else empty
    lower = jnp.where(closed & ~dropped, lesser(bound, found.lower), found.lower)

    low, high = branching.narrow(geometry, hull, step, upper - tolerance, slivers.width if slivers else 0.0)
    trusted = divide & (step.mu * r**2 > 1e-7)
    if window:  # what narrowing removes may beat the incumbent, by up to the tolerance
        lower = jnp.where(trusted, lesser(upper - tolerance, lower), lower)
    low, high = keep((jnp.where(trusted, low, node.low), jnp.where(trusted, high, node.high)))
    # Where narrowing has removed the chosen knot, or several others, solving again beats a split.
    removed = sum((k > node.low) & (k < node.high) & ((k <= low) | (k >= high)) for k in terms.knots)
    point = keep(
        cut.point & divide & (cut.knot > low) & (cut.knot < high) & (fold(jnp.asarray(removed, float)) < 3)
    )
    split = fold(point, op=jnp.logical_or)
    if window:
        other, upward = cut.knot, window.leans_up(step, inside, cut.knot, low, high)
    else:
        matches = (jnp.where(cut.knot == a, b, 0.0) for a, b in zip(space.knots, space.across, strict=True))
        other, upward = keep(jnp.asarray(sum(matches))), inside > cut.knot
    below, above = lesser(cut.knot, other), greater(cut.knot, other)
    # The split point's multiplier restarts too in a fit, where that saves steps, but not in a deviation.
    anchor = jnp.where(divide & (left < right) & (~point | (lam > 0)), inside, jnp.nan)

    def child(up: Array) -> Node:
        return Node(
            jnp.where(point & up, above, low), jnp.where(point & ~up, below, high), step.alpha, anchor, bound
        )

    moved = closed | divide
    return _Visit(
        child(upward),
        child(~upward),
        split,
        closed,
        jnp.where(outlier & ~(step.blocked | solved | moved), jnp.where(score > inside, 1.0, -1.0), 0.0),
        jnp.where(moved, 0, lanes.age + 1),
        Found(lower, upper, theta, found.nodes + moved),
    )


def search(space: Space, witness: Witness, tasks: Tasks, width: int) -> Found:
    """Minimize every task, on `width` lanes. The result's last axis runs over the tasks."""
    count, (m, rank) = len(tasks.lam), space.geometry.features.shape
    lane = jnp.arange(width)

    def fresh(task: Array) -> Found:
        if tasks.start is None:
            return nothing
        start = keep(tasks.start.at[task].get(mode="clip")).T
        return nothing._replace(upper=start[0], theta=start[1:])

    def advance(lanes: _Lanes) -> _Lanes:
        weights, lam, r, both_signs = keep([x.at[lanes.task].get(mode="clip") for x in tasks[:4]])
        minus, plus = keep((weights[:, :, 0].T * lanes.sign, weights[:, :, 1].T * lanes.sign))
        if space.ladder:
            window = Window.around(space.ladder, minus, plus, lanes.node.low, lanes.node.high)
            terms = window.terms()
        else:
            window, terms = None, Terms(space.knots, keep([minus * a + plus * b for a, b in space.losses]))
        visit = keep(_visit(space, witness, lanes, terms, window, lam, r))

        # Every lane writes its sibling above its stack; only a split raises the depth and so keeps it.
        stack = lanes.stack.at[lane, lanes.depth].set(
            keep(_pack(visit.sibling)), unique_indices=True, indices_are_sorted=True, mode="promise_in_bounds"
        )
        depth = keep(lanes.depth + visit.split - visit.closed)
        popped = Node(
            *_unpack(stack.at[lane, depth].get(mode="clip", wrap_negative_indices=False), visit.node)
        )
        ended = depth < 0
        done = keep(ended & ((lanes.sign < 0) | ~both_signs))
        results = lanes.results.at[jnp.where(done, lanes.task, count)].set(
            keep(_pack(visit.found)), mode="drop"
        )

        task = keep(jnp.where(done, lanes.task.max() + jnp.cumsum(done), lanes.task))
        root = _root(space.geometry, tasks, task)
        node = Node(*_select(ended, root, Node(*_select(visit.closed, popped, visit.node))))
        sign = jnp.where(done, 1.0, jnp.where(ended, -1.0, lanes.sign))
        found = Found(*_select(done, fresh(task), visit.found))
        return _Lanes(
            task, sign, node, visit.entering, visit.age, found, jnp.maximum(depth, 0), stack, results
        )

    zeros, infinite = jnp.zeros(width), jnp.full(width, jnp.inf)
    nothing = Found(infinite, infinite, jnp.zeros((rank, width)), zeros)
    splits = LEVELS if space.ladder else len(space.knots)  # each uses up a point's level, or a knot
    start = _Lanes(
        task=lane,
        sign=zeros + 1,
        node=_root(space.geometry, tasks, lane),
        entering=jnp.zeros((m, width)),
        age=0 * lane,
        found=fresh(lane),
        depth=0 * lane,
        stack=jnp.zeros((width, m * splits + 1, 4 * m + 1)),
        results=jnp.zeros((count, rank + 3)),
    )
    end = lax.while_loop(lambda lanes: lanes.task.min() < count, advance, start)
    return Found(*_unpack(end.results, nothing))
