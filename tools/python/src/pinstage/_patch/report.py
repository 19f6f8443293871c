# SPDX-License-Identifier: MIT
"""The reports of the patches that are on."""

from collections.abc import Callable
from typing import NamedTuple

from .. import _core as core

# A reason can name a file, and a program may open any number of those.
_MOST_REASONS = 100


class Totals(NamedTuple):
    bytes: int = 0
    tensors: int = 0
    seconds: float = 0.0


def _describe(totals: Totals) -> str:
    text = f"{totals.bytes / 1e6:,.1f} MB in {totals.tensors:,} tensors, {totals.seconds:.3f} s"
    if totals.bytes and totals.seconds:
        text += f", {totals.bytes / totals.seconds / 1e9:.2f} GB/s"
    return text


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class Report:
    """What has been loaded since patch() made it, until undo() or the end of its with block."""

    def __init__(self, end: Callable[["Report"], None]) -> None:
        self._end = end
        self._first_byte = core.count_read_bytes()
        self._last_byte: int | None = None
        self._totals: dict[str, Totals] = {}  # by library
        self._reasons: dict[str, None] = {}

    @property
    def bytes(self) -> int:
        """The stored bytes that pinstage has read into tensors and arrays."""
        last = core.count_read_bytes() if self._last_byte is None else self._last_byte
        return last - self._first_byte

    @property
    def seconds(self) -> float:
        """The time that the libraries have spent on loading weights."""
        return sum(totals.seconds for totals in list(self._totals.values()))

    @property
    def reasons(self) -> list[str]:
        """Why a library has taken its own path, with each reason once."""
        return list(self._reasons)

    def undo(self) -> None:
        """Gives the libraries their own functions back, unless another patch is on."""
        if self._last_byte is None:
            self._last_byte = core.count_read_bytes()
            self._end(self)

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        lines = [f"pinstage read {self.bytes / 1e6:,.1f} MB"]
        lines += [f"{name}: {_describe(totals)}" for name, totals in list(self._totals.items())]
        return "\n  ".join(lines + self.reasons)

    def _add(self, library: str, more: Totals) -> None:
        old = self._totals.get(library, Totals())
        self._totals[library] = Totals(
            old.bytes + more.bytes, old.tensors + more.tensors, old.seconds + more.seconds
        )

    def _explain(self, library: str, reason: str) -> None:
        if len(self._reasons) < _MOST_REASONS:
            self._reasons[_printable(f"{library} took its own path: {reason}")] = None
