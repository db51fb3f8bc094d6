"""Read on one core while another learns."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# The reader needs the interpreter briefly but often, and by default would wait 5 ms each time.
_SWITCH_SECONDS = 5e-5


def read_ahead(batches: Iterator[T]) -> Iterator[T]:
    """The same batches, each made in another thread while the one before is in use."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with ThreadPoolExecutor(1, "flink-isca-reader") as reader:
            coming = reader.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = reader.submit(next, batches, None)
                yield batch
    finally:
        sys.setswitchinterval(usual)
