"""CuPy's arrays, on top of NumPy's: as strict as CuPy's, and with only what has been looked up."""

import operator
from types import SimpleNamespace

import numpy as np

from . import state

OPERATORS = ("add", "sub", "mul", "truediv", "pow")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
METHODS = ("min", "max", "sum", "mean", "clip")


class ndarray:
    __array_priority__ = 100
    __array_ufunc__ = None

    def __init__(self, shape, dtype=float, memptr=None):
        if memptr is None:
            self._host = np.empty(shape, dtype)
            self._host.reshape(-1).view("u1")[:] = 0xFF  # NaN, so that unwritten entries show
        else:
            self._host = np.frombuffer(memptr.mem.owner, dtype).reshape(shape)
        if self._host.dtype.kind not in "biuf" or not self._host.dtype.isnative:
            raise ValueError(f"Unsupported dtype {self._host.dtype}")
        self._device = state.current.device
        if state.current.allocator:
            state.current.allocator(self._host.nbytes)

    def _view(self, host):
        view = object.__new__(ndarray)
        view._host, view._device = host, self._device
        return view

    shape, dtype, ndim, size, itemsize, nbytes, flags, strides = (
        property(operator.attrgetter(f"_host.{name}"))
        for name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "flags", "strides")
    )

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data, device_id=self._device)

    @property
    def device(self):
        return Device(self._device)

    @property
    def T(self):
        return self._view(self._host.T)

    @property
    def __cuda_array_interface__(self):
        state.owners[self._host.ctypes.data] = self._device
        return {**self._host.__array_interface__, "version": 3, "owner": self}

    def __dlpack__(self, stream=None):
        state.events["streams ordered"] += 1
        return self

    def __dlpack_device__(self):
        return 2, self._device

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __reduce__(self):
        return asarray, (self.get(),)

    def get(self):
        state.outside_capture("waits")
        return np.array(self._host, order="C")

    def set(self, arr):
        if not isinstance(arr, np.ndarray) or (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise TypeError("set needs a NumPy array of the same shape and dtype")
        state.outside_capture("waits")
        self._host[...] = arr

    def tolist(self):
        return self.get().tolist()

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())

    def astype(self, dtype, order="K", copy=True):
        if not copy and self._host.astype(dtype, order, copy=False) is self._host:
            return self
        return compute(lambda host: host.astype(dtype, order), self)

    def copy(self, order="C"):
        return self.astype(self.dtype, order)

    def ravel(self):
        return self.astype(self.dtype, "C", copy=False).reshape(-1)

    def reshape(self, *shape):
        host = self._host.reshape(*shape)
        if np.may_share_memory(host, self._host):
            return self._view(host)
        return compute(lambda host: host.reshape(*shape), self)

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, ndarray | np.ndarray | list) for part in index):
            parts = (asarray(p) if isinstance(p, np.ndarray | list) else p for p in index)
            return compute(lambda host, *rest: np.ascontiguousarray(host[rest]), self, *parts)
        return self._view(self._host[index if ... in index else (*index, ...)])

    def __setitem__(self, index, value):
        target, source = unwrap(self), unwrap(value)
        state.enqueue(lambda: quietly(operator.setitem, target, index, source))

    def __abs__(self):
        return compute(operator.abs, self)

    def __neg__(self):
        return compute(operator.neg, self)


class Device:
    def __init__(self, device):
        if not 0 <= device < state.DEVICES:
            raise state.CUDARuntimeError(101)  # cudaErrorInvalidDevice
        self.id = device

    def __enter__(self):
        self._before, state.current.device = state.current.device, self.id
        return self

    def __exit__(self, *_):
        state.current.device = self._before

    compute_capability = "80"


def unwrap(value):
    """An operand's NumPy form. It may be a scalar, or an array on the current device."""
    if isinstance(value, np.ndarray | list):
        raise TypeError(f"Unsupported type {type(value)}")
    if not isinstance(value, ndarray):
        return value
    if value._device != state.current.device:
        raise ValueError("The device where the array resides is different from the current device")
    return value._host


def quietly(function, *arguments, **options):
    with np.errstate(all="ignore"):  # a GPU raises no floating-point warnings
        return function(*arguments, **options)


def compute(function, *operands, out=None, **options):
    """function of the operands, as a device array even if it is a scalar."""
    hosts = [unwrap(operand) for operand in operands]

    def evaluate():
        return np.asarray(quietly(function, *hosts, **options))

    first = evaluate()
    if out is None:
        out = ndarray(first.shape, first.dtype)
        out._host = np.empty_like(first)
    target = unwrap(out)
    if state.capture() is None:
        quietly(np.copyto, target, first)
    else:
        state.enqueue(lambda: quietly(np.copyto, target, evaluate()))
    return out


def asarray(a, dtype=None):
    if hasattr(a, "__cuda_array_interface__"):
        a = a.__cuda_array_interface__["owner"]
        if a._device != state.current.device:
            return asarray(a._host, dtype)
        return a if dtype is None else a.astype(dtype, copy=False)
    host = np.asarray(a, dtype)
    state.outside_capture("uploads")
    array = ndarray(host.shape, host.dtype.newbyteorder("="))
    array._host[...] = host
    return array


def _add_operator(name):
    function = getattr(operator, name)
    setattr(ndarray, f"__{name}__", lambda self, other: compute(function, self, other))
    if name in OPERATORS:
        setattr(ndarray, f"__r{name}__", lambda self, other: compute(function, other, self))
        setattr(
            ndarray, f"__i{name}__", lambda self, other: compute(function, self, other, out=self)
        )


def _add_method(name):
    function = getattr(np.ndarray, name)
    setattr(ndarray, name, lambda self, *more, **options: compute(function, self, *more, **options))


for _name in OPERATORS + COMPARISONS:
    _add_operator(_name)
for _name in METHODS:
    _add_method(_name)
