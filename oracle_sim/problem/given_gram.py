"""A user's Gram matrix: checked, cut to the rank that its digits support, and matched to the points."""

from collections.abc import Sequence, Sized
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from oracle_sim import checks
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.readers.matrices import MAX_ROWS, read_matrix

# What is this small in a matrix of float64, next to the largest, is rounding.
FULL_DIGITS = 1e-12
_SINGLE = 4 * float(np.finfo(np.float32).eps)  # a few operations in float32


def _entry_errors(matrix: Floats, in_float32: bool) -> tuple[Floats, bool]:
    """How far each entry may be from the value meant, and whether it was more likely typed exactly."""
    sizes = np.unique(np.abs(matrix[matrix != 0]))
    printed = [f"{x:.14e}".split("e") for x in sizes[:: 1 + len(sizes) // 5000]]
    lengths = [(len(digits.rstrip("0")) - 1, int(power)) for digits, power in printed] or [(1, 0)]
    digits, decimals = max(k for k, _ in lengths), max(k - 1 - power for k, power in lengths)
    with np.errstate(divide="ignore", over="ignore"):
        # It was printed either to so many decimals or to so many significant digits.
        errors = np.maximum(10.0**-decimals, 10 ** (np.floor(np.log10(np.abs(matrix))) + 1 - digits)) / 2
        representable = bool((matrix.astype(np.float32) == matrix).all())
    # Whole numbers, halves, quarters and so on are exact, unless every float32 or printed number this large
    # is one.
    top = sizes.max(initial=0)
    coarse = representable and top >= (2**15 if in_float32 or decimals > 0 else 2**24)
    padded = digits >= 4 and np.count_nonzero(sizes >= 10.0**digits) >= 2
    typed = digits <= 2 or not ((matrix * 64 % 1).any() or coarse or padded)
    scale = np.sqrt(np.abs(np.outer(np.diag(matrix), np.diag(matrix))))
    return np.maximum(errors, _SINGLE * scale * (digits <= 9 or representable)), typed


def _without_noise(matrix: Floats, errors: Floats) -> tuple[Floats, int] | None:
    """The matrix of least rank that has these entries within their errors, and that rank.

    None if there is none.
    """
    scale = np.sqrt(np.diag(errors))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    noise = (errors / np.outer(scale, scale)).sum(axis=1).max()  # Weyl: no eigenvalue has moved farther
    if values[0] < -4 * noise:
        return None
    removed = np.abs(np.cumsum(values * vectors**2, axis=1)).max(axis=0)  # from the diagonal, by each cut
    spurious = (values <= -1.5 * values[0]) | (values <= noise) & (removed <= 3)
    cut = np.flatnonzero(spurious).max(initial=-1) + 1
    features = scale[:, None] * vectors[:, cut:] * np.sqrt(values[cut:]) * (np.diag(matrix) > 0)[:, None]
    return (features @ features.T if cut else matrix), len(matrix) - cut


def cleaned(gram: ArrayLike | str | PathLike[str], rounding: float | None) -> tuple[Floats, tuple[str, ...]]:
    """The symmetric, positive semidefinite matrix that was meant, with a note if rounding hid its rank."""
    if isinstance(gram, str | PathLike):
        gram = read_matrix(gram)
    if isinstance(gram, Sized) and getattr(gram, "ndim", 1) != 0:
        checks.whole("the size of gram", max(len(gram), 1), 1, MAX_ROWS)
    matrix = checks.array("gram", gram)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not matrix.size:
        raise InputError(f"gram has shape {matrix.shape}. Give a square matrix with a row per point.")
    floor = FULL_DIGITS * np.abs(matrix).max()
    if rounding is None:
        errors, typed = _entry_errors(matrix, getattr(gram, "dtype", None) == np.float32)
    else:
        errors, typed = np.full(matrix.shape, checks.within("rounding", rounding, 0, 1e30)), False
    skew = np.abs(matrix - matrix.T)
    if (skew > np.maximum(2.5 * np.maximum(errors, errors.T) * (not typed), 1e6 * floor)).any():
        i, j = np.unravel_index(skew.argmax(), skew.shape)
        raise InputError(
            f"gram is not symmetric: [{i}, {j}] is {matrix[i, j]:.9g} and [{j}, {i}] is {matrix[j, i]:.9g}. "
            "Give a symmetric matrix, such as (K + K') / 2."
        )
    matrix, errors = checks.array("gram", (matrix + matrix.T) / 2), np.maximum(errors, skew.max())
    values = np.linalg.eigvalsh(matrix)
    semidefinite = values[0] >= -floor * len(matrix)
    if semidefinite and (typed or errors.max() <= floor):
        return matrix, ()
    # One digit is no rounding: such a matrix was typed, and is wrong.
    found = _without_noise(matrix, np.maximum(errors, floor)) if errors.max() < 1e10 * floor else None
    if found is None and not semidefinite:
        raise InputError(
            f"gram is not positive semidefinite: it has the eigenvalue {values[0]:.3g}, more than rounding "
            "explains. Give a kernel's Gram matrix, with all its digits."
        )
    if found is None or (semidefinite and found[1] >= np.count_nonzero(values > FULL_DIGITS * values[-1])):
        return matrix, ()
    note = (
        f"The Gram matrix is taken to have rank {found[1]} of {len(matrix)}: its entries are rounded, by "
        f"up to {errors.max():.1g}, and its other eigenvalues lie within that. If they are exact, set "
        "rounding=0."
    )
    return checks.array("gram", (found[0] + found[0].T) / 2), (note,)


def fading(matrix: Floats) -> float | None:
    """The least eigenvalue that counts, over the largest, if no clear gap parts it from rounding."""
    values = np.linalg.eigvalsh(matrix)
    kept = values[values > FULL_DIGITS * values[-1]]
    return float(kept[0] / kept[-1]) if 0 < len(kept) < len(values) and kept[0] < 1e-6 * kept[-1] else None


def by_point(matrix: Floats, row_points: Sequence[int] | None) -> Floats:
    """From a row for each row of a table, to a row for each of its distinct points."""
    if row_points is None or len(row_points) != len(matrix):
        raise InputError(
            f"order=rows needs a table of {len(matrix)} rows, one for each of gram's, and there are "
            f"{len(row_points or ())}. Give a matrix for the table, or set order=points."
        )
    rows = np.flatnonzero(np.array(row_points) >= 0)
    points = np.array(row_points)[rows]
    first = rows[np.unique(points, return_index=True)[1]]
    # The squared distance, in the RKHS, from each row to the first one with its features.
    twin = first[points]
    apart = matrix[rows, rows] + matrix[twin, twin] - 2 * matrix[rows, twin]
    if apart.max() > 1e-6 * matrix.max():
        raise InputError(
            f"rows {twin[apart.argmax()] + 1} and {rows[apart.argmax()] + 1} of the table have the same "
            "features, but differ in gram. Name a column that tells them apart under features."
        )
    return matrix[np.ix_(first, first)]
