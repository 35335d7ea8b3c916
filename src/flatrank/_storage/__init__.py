"""The versioned record that files and pickles hold."""

from .record import load_part, pickled_part, save_part

__all__ = ["load_part", "pickled_part", "save_part"]
