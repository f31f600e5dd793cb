"""What `zip(strict=True)` is from Python 3.10 on."""

from collections.abc import Iterable, Iterator
from typing import Any


def zip_equal(*iterables: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    columns = [list(iterable) for iterable in iterables]
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"the lengths {[len(column) for column in columns]} should be equal")
    return zip(*columns)
