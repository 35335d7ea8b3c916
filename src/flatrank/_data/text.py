"""Telling text from numbers and dates that were left as text. Neither is ever guessed at."""

import re

import numpy as np

from .reader import Labels

NUMBER = re.compile(r"(b')?\s*[-+]?[$€£]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?%?\s*'?")
WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}")
DATE = re.compile(r"\s*(\d{4}[-/]W?\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4})([T ].*)?")
FEW_VALUES = 10  # so many may well be labels, such as 1, 2 and "3+"
MOST = 0.8  # of the cells


def refuse_unconverted(label: str, field: Labels) -> None:
    """Numbers and dates as labels would lose their order. Clean digits may be codes, and pass."""
    if field.is_declared or sum(isinstance(v, str | bytes) for v in field.values) <= FEW_VALUES:
        return
    counts = np.bincount(field.codes[field.codes >= 0], minlength=len(field.names))
    for pattern, what, call in (
        (NUMBER, "numbers", "pd.to_numeric(column, errors='coerce')"),
        (DATE, "dates", "pd.to_datetime(column, errors='coerce')"),
    ):
        matches = np.array([bool(pattern.fullmatch(name)) for name in field.names])
        is_mostly = counts @ matches > MOST * counts.sum() or matches.mean() > MOST
        if is_mostly and matches.sum() > FEW_VALUES and not _are_digits(field):
            example = field.names[matches.argmax()]
            odd = f", with {field.names[matches.argmin()]!r:.40} among them" * (not matches.all())
            raise TypeError(
                f"{label} holds {what} as text, such as {example!r:.40}{odd}; "
                f"convert it with {call}, or if they are labels with astype('category')"
            )


def refuse_amounts(label: str, field: Labels) -> None:
    """In y, many whole numbers are ids only if they have one width or run nearly without gaps."""
    if len(field.names) > 10 * FEW_VALUES and are_whole_numbers(field):
        values = np.array(field.names, np.int64)
        if len(set(map(len, field.names))) > 1 and np.ptp(values) > 1.1 * len(values):
            raise TypeError(
                f"{label} holds numbers as text, such as {field.names[0]!r}; convert it with "
                "pd.to_numeric, or use astype('category') for labels or identifiers= for ids"
            )


def are_whole_numbers(field: Labels) -> bool:
    """Whether it is text that may be counts as well as codes."""
    is_text = not field.is_declared and len(field.names) > FEW_VALUES
    return is_text and all(map(WHOLE_NUMBER.fullmatch, field.names))


def _are_digits(field: Labels) -> bool:
    return all(name.lstrip("+-").isdigit() for name in field.names)
