# SPDX-License-Identifier: MIT
"""What a batch has of a field whose records vary in length."""

import itertools
from typing import Any, NamedTuple


class Ragged(NamedTuple):
    """Records end to end, on the loader's device. Record i is data[offsets[i]:offsets[i + 1]]."""

    data: Any
    offsets: Any

    def split(self) -> list[Any]:
        """A view of each record. On a GPU this waits for the offsets to come back."""
        return [self.data[start:end] for start, end in itertools.pairwise(self.offsets.tolist())]
