"""The library's own exceptions and warning."""


class BackendUnavailableError(RuntimeError):
    """The backend that was asked for cannot run here. The message gives the cause and the cure."""


class TrainingWarning(UserWarning):
    """Training cannot start, ended early or ended badly."""


class NoDerivativeError(TypeError):
    """A gradient was asked of a generator that has no pullback."""
