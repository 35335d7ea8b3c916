"""The library's own exceptions and warning."""


class BackendUnavailableError(RuntimeError):
    """The backend that was asked for cannot run here. The message gives the cause and the cure.

    Examples
    --------
    >>> try:
    ...     ranks = fr.soft_rank([0.0], [1.0], 1, backend="cuda")
    ... except fr.BackendUnavailableError:
    ...     ranks = fr.soft_rank([0.0], [1.0], 1, backend="cpu")
    """


class TrainingWarning(UserWarning):
    """Training cannot start, ended early or ended badly.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=fr.TrainingWarning):
    ...     model = fr.fit(rng.normal(size=500), rng=0)  # a poor fit would now raise
    """


class NoDerivativeError(TypeError):
    """A gradient was asked of a generator that has no pullback."""
