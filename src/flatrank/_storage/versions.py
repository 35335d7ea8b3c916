"""The one place that knows the format's versions. docs/format.md describes them."""

from .._core import Record

# Each kind is written in the oldest version that holds it, so that older releases can read it.
VERSION_OF_KIND = {
    **dict.fromkeys(["unconditional", "conditional", "forecaster"], 1),
    **dict.fromkeys(["generator", "column", "link", "table"], 2),
}
VERSION = max(VERSION_OF_KIND.values())


def version_of(record: Record) -> int:
    """A forecaster holds a model."""
    own = VERSION_OF_KIND[record["kind"]]
    return max(own, version_of(record["model"])) if "model" in record else own


def check_version(what: str, version: int) -> None:
    if version > VERSION:
        raise ValueError(
            f"{what} has format version {version}, from a newer flatrank; "
            f"this one reads up to {VERSION}, so upgrade it"
        )
    if version == 0:
        raise ValueError(f"{what} is corrupt: there is no format version 0")
