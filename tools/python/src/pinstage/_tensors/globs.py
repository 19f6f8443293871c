# SPDX-License-Identifier: MIT
"""An index of tensors' names, so that each of many globs need not be tried on all of them."""

import bisect
import re
from collections.abc import Sequence

_SPECIAL = re.compile(rb"[*?[\]\\]")


def is_glob(pattern: bytes) -> bool:
    return _SPECIAL.search(pattern) is not None


class _SortedNames:
    def __init__(self, names: Sequence[bytes]) -> None:
        self.numbers = sorted(range(len(names)), key=names.__getitem__)
        self._names = [names[number] for number in self.numbers]

    def starting_with(self, prefix: bytes) -> range:
        """Gives positions in numbers."""
        first = bisect.bisect_left(self._names, prefix)
        end = bisect.bisect_right(self._names, prefix, first, key=lambda name: name[: len(prefix)])
        return range(first, end)


class NameIndex:
    def __init__(self, names: Sequence[bytes]) -> None:
        self.names = frozenset(names)
        self._forwards = _SortedNames(names)
        self._backwards = _SortedNames([name[::-1] for name in names])

    def candidates(self, glob: bytes) -> list[int]:
        """The numbers of the names that share its literal start or end, whichever are fewer."""
        literals = _SPECIAL.split(glob)
        by_start = self._forwards.starting_with(literals[0])
        by_end = self._backwards.starting_with(literals[-1][::-1])
        if len(by_start) <= len(by_end):
            return self._forwards.numbers[by_start.start : by_start.stop]
        return self._backwards.numbers[by_end.start : by_end.stop]
