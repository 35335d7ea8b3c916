"""The largest sizes that are accepted. docs/limits.md lists them."""

MAX_WIDTH = 2**16
MAX_LAYERS = 1024
MAX_PARAMS = 2**28
MAX_DRAWS = 4096  # for each row
MAX_POOL = 2**24
MAX_K = 1024  # the binomials of a larger one leave float64
MAX_SLICES = 4096
MAX_THREADS = 1024
MAX_STEPS = 10**9

MAX_SIMULATOR_PARAMS = 64

MAX_NOISE_COLUMNS = 2048
# A fit's memory grows with the square of the columns, and faster with x or lags.
MAX_COLUMNS = 1024
MAX_TARGETS = 256
MAX_INPUTS = 8192  # counting each level of a category
MAX_HORIZON = 100_000
MAX_LAGS = 4096
MAX_SEASONS = 16
MAX_SIZE = 2**40  # of a sample

MAX_HEADER_BYTES = 2**26
MAX_ARRAY_BYTES = 2**32
