"""The versioned record that files and pickles hold."""

from .record import load, pickled_record, register_kind, save_record

__all__ = ["load", "pickled_record", "register_kind", "save_record"]
