"""Telling text from numbers and dates that were left as text. Neither is ever guessed at."""

import re

import numpy as np

from .reader import Labels

NUMBER = re.compile(r"\s*[-+]?[$€£]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?%?\s*")
WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}")
ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d([T ][\d:.]+ ?(Z|[-+][\d:]+)?)?\s*")
FEW_VALUES = 10  # so many may well be labels, such as 1, 2 and "3+"
MOST = 0.8  # of the cells


def refuse_unconverted(label: str, field: Labels) -> None:
    """Numbers and dates as labels would lose their order. Clean digits may be codes, and pass."""
    if field.is_declared or len(field.names) <= FEW_VALUES:
        return
    counts = np.bincount(field.codes[field.codes >= 0], minlength=len(field.names))
    for pattern, what, call in (
        (NUMBER, "numbers", "pd.to_numeric(column, errors='coerce')"),
        (ISO_DATE, "dates", "pd.to_datetime(column, errors='coerce')"),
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


def are_whole_numbers(field: Labels) -> bool:
    """Whether it is text that may be counts as well as codes."""
    is_text = not field.is_declared and len(field.names) > FEW_VALUES
    return is_text and all(map(WHOLE_NUMBER.fullmatch, field.names))


def _are_digits(field: Labels) -> bool:
    return all(name.removeprefix("-").isdigit() for name in field.names)
