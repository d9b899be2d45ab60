"""How many replicates a call takes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oracle_sim.backend.passes import Shape

Span = tuple[int, int]
GPU_SPEEDUP = 128  # over one core, roughly
_MOST_SPANS, _MOST_LANES = 256, 2**24


class Work(NamedTuple):
    gaps: Sequence[Span]  # a span never crosses the end of one
    seconds: float  # for one replicate, on one CPU core
    bytes: float  # of one replicate's arrays. It is a first guess: the compiled program has the last word.
    searching: bool  # whether some replicates take far longer than others
    usual: int  # about how long most gaps of this run are, whichever are left
    doubling: bool  # whether work of twice the size may follow, again and again
    batch_size: int | None  # the user's

    @property
    def size(self) -> int:
        return sum(stop - start for start, stop in self.gaps)


def power_below(value: float, base: int = 2) -> int:
    """The largest power of `base`, itself a power of two, that is at most `value`, or else 1."""
    bits = base.bit_length() - 1
    return 1 << (max(int(value), 1).bit_length() - 1) // bits * bits


def _round_sizes(most: int) -> Iterator[int]:
    """From `most` down, the numbers with at most four leading bits. Few sizes mean few compilations."""
    while most:
        most -= most % max(power_below(most) >> 3, 1)
        yield most
        most -= 1


def tiled(work: Work, most: int, workers: int) -> tuple[Shape, int]:
    """For a CPU: a shape whose batch is at most `most`, and the length of a span, which a call loops over."""

    def within(value: float, low: int, high: int) -> int:
        return max(low, min(high, power_below(value)))

    if work.searching:  # many tasks keep the lanes busy, but a signal waits for the call
        batch = tile = within(min(8 / work.seconds, max(work.usual, 256)), 8, 2048)
    else:
        tile = within(1.3e6 / work.bytes, 32, 1024)
        batch = within(min(2**27 / work.bytes, max(work.usual, 1024)), tile, 4096)
        if work.seconds * batch > 1:  # a signal waits for the call
            batch = tile = within(min(1 / work.seconds, 2**25 / work.bytes), 8, tile)
    batch = min(work.batch_size or batch, most)
    tile = min(tile, batch)
    batch -= batch % tile
    # A tenth of a second's worth, and few enough to share out the work.
    return Shape(1, batch, tile), batch * max(
        1, int(min(0.1 / work.seconds, work.size / workers / 4) / batch)
    )


def packed(work: Work, most: int, devices: int, on_gpu: bool) -> tuple[Shape, int]:
    """For a GPU: several spans side by side in at most `most` lanes, of which under a fifth are padding."""
    quick = (GPU_SPEEDUP if on_gpu else 0.2) / work.seconds  # a signal waits for the call
    lanes = max(
        1, int(min(most, work.batch_size or min(max(quick, 8), _MOST_LANES), -(-work.size // devices)))
    )
    lengths = Counter(stop - start for start, stop in work.gaps)

    def count(length: int) -> int:
        return sum(-(-size // length) * gaps for size, gaps in lengths.items())

    # Looks at a precision share the few shapes that are powers of 16, from the first block's size up.
    few = [x for x in (1 << k for k in range(22, 1, -4)) if x <= lanes] * work.doubling
    for length in (x for x in (*few, *_round_sizes(lanes * 9 // 8)) if x <= most):
        if (spans_in_all := count(length)) * length > 1.12 * work.size:
            continue
        room = max(1, min(_MOST_SPANS, min(most, lanes * 9 // 8) // length))
        for spans in (*[power_below(room, 16)] * work.doubling, *_round_sizes(room)):
            launches = -(-spans_in_all // (spans * devices))
            spans = -(-spans_in_all // (launches * devices))  # as few as make the same number of launches
            if launches * devices * spans * length <= 1.2 * work.size:
                return Shape(spans, length, length), length
    return Shape(1, 1, 1), 1  # there are fewer replicates than devices
