"""A loss as the engine sees it: a sum of terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

from .._backends import Backend, Scalar
from .._core import Array
from .batch import Batch
from .dataset import Dataset
from .term import Comparison, Term, Traits


class Criterion:
    """sum_t factors[t] terms[t]. Its totals are lists, with an entry for each term."""

    def __init__(self, factors: Sequence[float], terms: Sequence[Term]) -> None:
        self.factors, self.terms = tuple(factors), tuple(terms)
        self.traits = reduce(_both, (term.traits for term in terms))

    def map(self, change: Callable[[Term], Term]) -> Criterion:
        return Criterion(self.factors, [change(term) for term in self.terms])

    def check(self, dimensions: int, draws: int, weighted: bool = False) -> None:
        for term in self.terms:
            term.check(dimensions, draws, weighted)

    def at_scale(self, scale: Callable[[], float]) -> Criterion:
        """With its default temperatures set. y's robust scale is worked out once, if needed."""
        once = cache(scale) if len(self.terms) > 1 else scale
        return self.map(lambda term: term.at_scale(once))

    def prepared(self, data: Dataset) -> Criterion:
        return self.map(lambda term: term.prepared(data))

    def chunk_rows(self, backend: Backend, n: int, draws: int) -> int:
        """The most observations to compare at a time."""
        traits = self.traits
        if not traits.splits_by_rows or not traits.reads_rows:
            return n
        if traits.pooled:  # each chunk sorts the pool again, which its rows should outweigh
            return max(draws, backend.chunk_rows // traits.copies)
        return max(1, backend.chunk_rows // (draws * -(-traits.copies // 8)))

    def observe(self, backend: Backend, batch: Batch, key: int, first_row: int) -> list[Any]:
        return [term.observe(backend, batch, key, first_row) for term in self.terms]

    def compare(self, backend: Backend, samples: Array, observed: Sequence[Any]) -> Comparisons:
        pairs = zip(self.terms, observed, strict=True)
        return Comparisons([term.compare(backend, samples, own) for term, own in pairs])

    def score(
        self, backend: Backend, totals: Sequence[Array], scale: float
    ) -> tuple[Scalar, list[Array]]:
        value, d_totals = None, []
        for term, factor, own in zip(self.terms, self.factors, totals, strict=True):
            part, d_own = term.score(backend, own, scale * factor)
            value = part if value is None else value + part
            d_totals.append(d_own)
        return value, d_totals


class Comparisons(NamedTuple):
    parts: list[Comparison]  # one for each term

    def add_totals(self, so_far: list[Array]) -> list[Array]:
        """so_far is empty for the first rows."""
        if not so_far:
            return [part.totals() for part in self.parts]
        return [total + part.totals() for total, part in zip(so_far, self.parts, strict=True)]

    def pull_back(self, d_totals: Sequence[Array]) -> Array:
        d_samples = self.parts[0].pull_back(d_totals[0])
        for index in range(1, len(self.parts)):
            d_samples += self.parts[index].pull_back(d_totals[index])
        return d_samples


def _both(one: Traits, other: Traits) -> Traits:
    if {one.pooled, other.pooled} == {True, False}:
        raise ValueError(
            "a pooled loss takes one pool of samples and the others take K for each row, "
            "so they cannot be added"
        )
    return Traits(
        pooled=other.pooled if one.pooled is None else one.pooled,
        least_pool=max(one.least_pool, other.least_pool),
        counts_ranks=one.counts_ranks and other.counts_ranks,
        summarises=one.summarises or other.summarises,
        is_whitened=one.is_whitened and other.is_whitened,
        reads_rows=one.reads_rows or other.reads_rows,
        splits_by_rows=one.splits_by_rows and other.splits_by_rows,
        is_custom=one.is_custom or other.is_custom,
        reads_key=one.reads_key or other.reads_key,
        copies=one.copies + other.copies,
    )
