"""What this installation runs on."""

from . import cpu

__version__ = "0.3.0"


def show_config() -> None:
    """Print the version, the instruction set in use, OpenMP support and the default threads.

    Examples
    --------
    >>> fr.show_config()  # doctest: +ELLIPSIS
    flatrank ...
    """
    openmp = cpu.runtime.openmp_version()
    print(f"flatrank {__version__}")
    print(f"instruction set: {cpu.instruction_set} (of {', '.join(cpu.instruction_sets)})")
    print(f"OpenMP: yes ({openmp})" if openmp else "OpenMP: no (built without it; one thread)")
    print(f"threads: {cpu.threads.default_threads()}")
