"""Sorting of more log records than fit in memory."""

import heapq
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, islice
from typing import IO

_RUN_LENGTH = 300_000
"""Items that are sorted in memory at a time. As decoded reports they take about 100 MB."""
_BLOCK_LENGTH = 1000
"""Items of each run that are in memory during the merge."""


def sort_externally[T](items: Iterable[T], key: Callable[[T], float]) -> Iterator[T]:
    """Yield `items` stably sorted by `key`. All runs but the last are kept in a temporary file."""
    iterator = iter(items)
    run = sorted(islice(iterator, _RUN_LENGTH), key=key)
    if len(run) < _RUN_LENGTH:
        yield from run
        return
    with tempfile.TemporaryFile() as file:
        stored_runs: list[Iterator[T]] = []
        while len(run) == _RUN_LENGTH:
            offsets = []
            for block in batched(run, _BLOCK_LENGTH):
                offsets.append(file.tell())
                pickle.dump(block, file)
            stored_runs.append(_load_run(file, offsets))
            run.clear()
            run = sorted(islice(iterator, _RUN_LENGTH), key=key)
        yield from heapq.merge(*stored_runs, run, key=key)


def _load_run[T](file: IO[bytes], block_offsets: list[int]) -> Iterator[T]:
    for offset in block_offsets:
        file.seek(offset)
        yield from pickle.load(file)
