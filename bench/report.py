"""Tables of results, printed as Markdown and kept for the JSON file."""

import re

_tables = []


def print_header(*titles):
    _tables.append({"columns": titles, "rows": []})
    print()
    _print(titles)
    _print(["---"] * len(titles))


def print_row(*cells):
    _tables[-1]["rows"].append([_as_number(str(cell)) for cell in cells])
    _print(cells)


def take_tables():
    tables, _tables[:] = _tables[:], []
    return tables


def _print(cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _as_number(cell):
    """A percentage becomes a share, an empty cell None, and other text stays."""
    if not re.fullmatch(r"[+-]?\d[\d,.]*(e[+-]\d+)?%?", cell):
        return cell or None
    return float(cell.replace(",", "").replace("%", "e-2"))
