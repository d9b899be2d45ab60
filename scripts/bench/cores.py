"""A process that is confined to some cores from its start."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor


def confined(cores: list[int]) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, cores))
