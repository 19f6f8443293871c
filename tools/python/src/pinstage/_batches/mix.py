# SPDX-License-Identifier: MIT
"""Several data sets in fixed shares."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any

from .._arguments import is_path, unsigned
from .field import Column, Description, fields_of


def _exact(source: int, weight: Any) -> Fraction:
    """A float counts as the decimal that was written, so that 0.1 and 0.3 are as 1 to 3."""
    weight = weight.item() if hasattr(weight, "item") else weight
    if not isinstance(weight, numbers.Real):
        raise TypeError(f"the weight of source {source} must be a number, not {weight!r:.80}")
    if not 0 <= float(weight) < math.inf:
        raise ValueError(
            f"the weight of source {source} is {weight}; weights must be finite and not negative"
        )
    return Fraction(weight) if isinstance(weight, numbers.Rational) else Fraction(str(weight))


def _apportion(weights: list[Fraction], count: int) -> tuple[int, ...]:
    """Rounds down, and gives what is left to the largest remainders. Saved states rely on this."""
    total = sum(weights)
    if not total:
        raise ValueError("the weights are all zero; give at least one source a positive weight")
    exact = [weight * count / total for weight in weights]
    shares = [math.floor(each) for each in exact]
    neediest = sorted(range(len(shares)), key=lambda source: shares[source] - exact[source])
    for source in neediest[: count - sum(shares)]:
        shares[source] += 1
    for source, weight in enumerate(weights):
        if weight and not shares[source]:
            raise ValueError(
                f"source {source} would never get a record in epochs of {count}; raise the count "
                f"to {math.ceil(total / weight)}, or give the source a weight of 0"
            )
    return tuple(shares)


def _name_form(places: Any) -> str:
    if isinstance(places, dict):
        return f"a dict of {', '.join(map(repr, places))}"
    return f"a tuple of {len(places)}" if isinstance(places, tuple) else "a single field"


def _name_record(field: Description) -> str:
    return f"{field.dtype} of " + ("any length" if field.shape is None else f"shape {field.shape}")


class Mix:
    """Data sets that a Loader interleaves: an epoch has count records, in the weights' shares.

    Each source gives all of its records before it repeats one, across epochs. A source is whatever
    a Loader takes, and all sources must deliver the same fields, types and shapes.
    """

    def __init__(self, sources: Iterable[Any], weights: Iterable[float], *, count: int) -> None:
        if is_path(sources) or isinstance(sources, (Mapping, Column)):
            raise TypeError("sources must be a list of data sets, one for each weight")
        listed, exact = list(sources), [_exact(*each) for each in enumerate(weights)]
        if len(listed) != len(exact) or not listed:
            raise ValueError(
                f"there are {len(listed)} sources and {len(exact)} weights; give at least one "
                "source, and a weight for each"
            )
        if any(isinstance(source, Mix) for source in listed):
            raise TypeError("a Mix cannot be a source; list all sources in one Mix")
        self.shares = _apportion(exact, unsigned("count", count, least=1, bits=62))
        first, self._form = fields_of(listed[0])
        self._places = self._form(list(range(len(first))))
        self._sources = [first]
        for source in listed[1:]:
            self._add_source(source)

    def _add_source(self, source: Any) -> None:
        """The fields of a dict are put in the order of the first source's keys."""
        fields, form = fields_of(source)
        places, wanted = form(list(range(len(fields)))), self._places
        if isinstance(places, dict) and isinstance(wanted, dict) and set(places) == set(wanted):
            fields = [fields[places[key]] for key in wanted]
        elif places != wanted:
            raise ValueError(
                f"source {len(self._sources)} is {_name_form(places)}, but source 0 is "
                f"{_name_form(wanted)}; give all sources the same fields"
            )
        self._sources.append(fields)

    def _describe(self, growing: bool) -> list[list[Description]]:
        """The fields of each source."""
        sources = [[field._describe(growing) for field in source] for source in self._sources]
        names = list(self._places) if isinstance(self._places, dict) else range(len(sources[0]))
        for number, source in enumerate(sources):
            for name, field, first in zip(names, source, sources[0], strict=True):
                if (field.dtype, field.shape) != (first.dtype, first.shape):
                    raise ValueError(
                        f"field {name!r} has {_name_record(field)} in source {number}, but "
                        f"{_name_record(first)} in source 0; give them one shape, and cast them "
                        "to one type"
                    )
        return sources


def describe_sources(
    data: Any, growing: bool
) -> tuple[list[list[Description]], Callable[[list[Any]], Any]]:
    """The fields of each source, and the function that gives a batch its form.

    Data that is no Mix has one source.
    """
    if isinstance(data, Mix):
        return data._describe(growing), data._form
    fields, form = fields_of(data)
    return [[field._describe(growing) for field in fields]], form
