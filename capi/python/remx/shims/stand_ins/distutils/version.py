"""Version numbers that compare part by part."""

from __future__ import annotations

import functools
import re
from typing import Any


@functools.total_ordering
class LooseVersion:
    def __init__(self, vstring: str | None = None) -> None:
        if vstring:
            self.parse(vstring)

    def parse(self, vstring: str) -> None:
        self.vstring = vstring
        parts = re.findall(r"\d+|[a-z]+|[^\d.a-z]+", vstring)
        self.version: Any = [int(part) if part.isdigit() else part for part in parts]

    def _key(self) -> Any:
        return [(isinstance(part, int), part) for part in self.version]

    def _key_of(self, other: object) -> Any:
        if isinstance(other, (str, LooseVersion)):
            return type(self)(str(other))._key()
        return None

    def __eq__(self, other: object) -> bool:
        return bool(self._key() == self._key_of(other))

    def __lt__(self, other: object) -> bool:
        key = self._key_of(other)
        return NotImplemented if key is None else bool(self._key() < key)

    def __str__(self) -> str:
        return self.vstring

    def __repr__(self) -> str:
        return f"{type(self).__name__} ({self.vstring!r})"


class StrictVersion(LooseVersion):
    """1.2 is 1.2.0, and follows 1.2b1. Unlike the original, it also takes 1.2.0rc1."""

    def parse(self, vstring: str) -> None:
        found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?(?:\.?(a|b|rc|dev)(\d+))?", vstring)
        if found is None:
            raise ValueError(f"invalid version number {vstring!r}")
        self.vstring = vstring
        self.version = tuple(int(number or 0) for number in found.groups()[:3])
        self.prerelease = (found[4], int(found[5])) if found[4] else None

    def _key(self) -> Any:
        stage, number = self.prerelease or ("final", 0)
        return self.version, ("dev", "a", "b", "rc", "final").index(stage), number
