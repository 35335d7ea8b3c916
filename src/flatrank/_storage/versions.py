"""The one place that knows the format's versions. docs/format.md describes them."""

from .._core import Record

# Each kind is written in the oldest version that holds it, so that older releases can read it.
VERSION_OF_KIND = {
    **dict.fromkeys(["unconditional", "conditional", "forecaster"], 1),
    **dict.fromkeys(["generator", "column", "link", "table", "direct"], 2),
}
VERSION = 3  # adds the units of a network from MLP.scaled_to


def version_of(record: Record) -> int:
    return 3 if "y_units" in record.get("net", ()) else VERSION_OF_KIND[record["kind"]]


def check_version(what: str, version: int) -> None:
    if version > VERSION:
        raise ValueError(
            f"{what} has format version {version}, from a newer flatrank; "
            f"this one reads up to {VERSION}, so upgrade it"
        )
    if version == 0:
        raise ValueError(f"{what} is corrupt: there is no format version 0")
