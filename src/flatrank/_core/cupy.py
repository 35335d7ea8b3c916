"""Importing CuPy, only when a GPU is asked for, and saying what is missing if that fails."""

from functools import cache
from typing import Any

from .errors import BackendUnavailableError

_INSTALL = "pip install 'flatrank[cuda13]', or 'flatrank[cuda12]' for a CUDA 12 driver"
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # values of cudaError_t


def unavailable(cause: str, cure: str) -> BackendUnavailableError:
    return BackendUnavailableError(f"backend='cuda' {cause}. {cure}; or use backend='cpu'")


def load_cupy() -> Any:
    """CuPy, once it is known to have a device and a compiler."""
    return _checked(_import_cupy())


def _import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise unavailable("needs CuPy, which is not installed", f"Run {_INSTALL}") from None
        cause = f"needs CuPy, which is installed but does not import ({str(error).strip()})"
        raise unavailable(cause, f"Uninstall it and run {_INSTALL}") from error
    return cupy


@cache
def _checked(cupy: Any) -> Any:
    runtime = cupy.cuda.runtime
    try:
        devices = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status != _NO_DEVICE:
            raise _driver_error(runtime, error) from error
        devices = 0
    if not devices:
        raise unavailable(
            "found a driver but no device",
            "Check nvidia-smi, CUDA_VISIBLE_DEVICES and that a container has been given the GPU",
        )
    try:
        cupy.cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        cause = f"needs NVRTC, CUDA's compiler library, which does not load ({error})"
        raise unavailable(cause, f"Run {_INSTALL}") from error
    return cupy


def check_compiles(cupy: Any, capability: str) -> None:
    """On the current device. CuPy's own kernels need CUDA's headers, which flatrank's do not."""
    try:
        cupy.zeros(1) + 1
    except (cupy.cuda.compiler.CompileException, RuntimeError) as error:
        raise unavailable(
            f"cannot compile for this GPU, of compute capability {capability} "
            f"({str(error).strip()})",
            f"For missing headers run {_INSTALL}, which GPUs below 75 need too",
        ) from error


def _driver_error(runtime: Any, error: Any) -> BackendUnavailableError:
    if error.status != _INSUFFICIENT_DRIVER:
        return unavailable(
            f"could not start CUDA ({error})",
            "Check nvidia-smi, and start worker processes with 'spawn': CUDA does not survive fork",
        )
    version = runtime.driverGetVersion()
    if not version:
        return unavailable("found no NVIDIA driver", "Install one, so that nvidia-smi works")
    return unavailable(
        f"found a driver for CUDA {version // 1000}.{version % 1000 // 10}, too old for this CuPy",
        f"Update the driver, or uninstall CuPy and run {_INSTALL}",
    )
