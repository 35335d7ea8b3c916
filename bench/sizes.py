"""How much a benchmark runs. The setting is in the environment, so that workers have it too."""

import os

QUICK = "FLATRANK_BENCH_QUICK"


def size(full, quick):
    return quick if os.environ.get(QUICK) else full


def each(sets):
    """A dict's items, or in a quick run its first."""
    return list(sets.items())[: size(None, 1)]
