"""Regions and steps from Python: rankspan run -- python3 regions.py"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

# `rankspan run` has loaded the library already.
library = ctypes.CDLL("librankspan.so")
library.rankspan_begin.restype = ctypes.c_uint64
library.rankspan_end.argtypes = [ctypes.c_uint64]


@contextmanager
def region(name: str) -> Iterator[None]:
    handle = library.rankspan_begin(name.encode())
    try:
        yield
    finally:
        library.rankspan_end(handle)


for _ in range(3):
    with region("relax"):
        sum(range(100_000))
    library.rankspan_step()
