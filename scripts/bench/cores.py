"""A process that is confined to some cores from its start."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any


@contextmanager
def confined(cores: list[int]) -> Iterator[Callable[..., Any]]:
    """Yields `call(function, *arguments)`, which runs in that process."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, cores)
    ) as pool:
        yield lambda *call: pool.submit(*call).result()
