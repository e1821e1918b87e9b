"""What the extension module asks about arrays, numbers and streams when its own fast ways don't serve.

A framework is never imported here: an object of its own shows that it already has been.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    # address, element type, bytes, has gaps, read-only, on a GPU, stream, an element's bytes, shape, strides
    Description = tuple[int, str, int, bool, bool, bool, int, int, bytes, bytes]
    Adapter = tuple[Callable[[Any], object] | None, Callable[[int], int] | None, Callable[[Any], bool] | None, bool]

_NO_SYNCHRONISATION = -1  # as DLPack's `stream`
_KIND_NAMES = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
_OTHER_NAMES = {"|b1": "bool", "bfloat16": "bfloat16", "float8_e4m3fn": "float8_e4m3", "float8_e5m2": "float8_e5m2"}


class Traced(TypeError):
    """The value stands for one that a PyTorch graph will have later."""


class Strided:
    """An array whose layout the kernel knows, so that it need not be contiguous."""

    __module__ = "kjit"

    def __init__(self, array: Any) -> None:
        self.array = array


def strided(array: Any) -> Strided:
    """Marks a view that the kernel follows by its strides. The kernel gets the address of its first element."""
    return Strided(array)


class TensorMap:
    """A tensor's description for the copy engine, as `kjit.tensor_map` makes it. It keeps the tensor alive."""

    __module__ = "kjit"

    def __init__(self, array: Any, box: tuple[int, ...], swizzle: int, encoded: bytes | None) -> None:
        self.array, self.box, self.swizzle, self.encoded = array, box, swizzle, encoded

    def __bytes__(self) -> bytes:
        return tensor_map_parts(self)[0]


def tensor_map_parts(value: Any) -> tuple[bytes, Any]:
    """A CUtensorMap's bytes, and the array behind them if that is known."""
    if isinstance(value, TensorMap):
        if value.encoded is None:
            raise Traced
        return value.encoded, value.array
    try:
        return bytes(memoryview(value)), None
    except TypeError:
        raise TypeError("make a CUtensorMap with kjit.tensor_map(array, box=...)") from None


def is_a(value: object, package: str, class_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(package), class_name, ()))


def framework_of(value: object) -> str | None:
    for package, name in (("torch", "Tensor"), ("numpy", "ndarray"), ("cupy", "ndarray"), ("jax", "Array")):
        if is_a(value, package, name):
            return package
    return None


def _export(array: Any) -> object:
    try:
        return array.__dlpack__(stream=None, max_version=(1, 0))
    except TypeError:  # from before DLPack 1.0
        return array.__dlpack__(stream=None)


def _export_tensor(tensor: Any) -> object:
    if tensor.is_conj():
        raise TypeError("its conjugation is pending; call resolve_conj()")
    torch = sys.modules["torch"]
    if not str(tensor.dtype).startswith("torch.float8") or tensor.is_meta:
        return torch._C._to_dlpack(tensor)
    interface = {  # older versions export no fp8
        "typestr": "|V1",
        "shape": tensor.shape,
        "strides": tensor.stride(),
        "data": (tensor.data_ptr(), False),
        "stream": tensor.is_cuda and torch.cuda.current_stream(tensor.device).cuda_stream,
    }
    return _describe(tensor, interface, tensor.is_cuda)


def _refuse_fake(tensor: Any) -> object:
    raise Traced("it is a fake tensor, with no memory")


def _packed(numbers: Sequence[int]) -> bytes:
    return b"".join(number.to_bytes(8, "little", signed=True) for number in numbers)


def _describe(array: Any, interface: dict[str, Any], on_gpu: bool) -> Description:
    if interface.get("mask") is not None:
        raise TypeError("it is masked")
    typestr, shape = interface["typestr"], interface["shape"]
    width = nbytes = int(typestr[2:].partition("[")[0] or 8)
    has_gaps = False
    for axis in reversed(range(len(shape))):
        has_gaps |= bool(interface.get("strides")) and shape[axis] != 1 and interface["strides"][axis] != nbytes
        nbytes *= shape[axis]
    dtype = _OTHER_NAMES.get(typestr) or _OTHER_NAMES.get(str(getattr(array, "dtype", "")).removeprefix("torch."))
    dtype = dtype or ("other" if typestr[0] == ">" else f"{_KIND_NAMES.get(typestr[1], 'other')}{8 * width}")
    address, read_only = interface["data"]
    stream, layout = interface.get("stream") or 0, (width, _packed(shape), _packed(interface.get("strides") or ()))
    return address or 0, dtype, nbytes, has_gaps and nbytes > 0, read_only, on_gpu, stream, *layout


def _describe_any(array: Any) -> object:
    if hasattr(array, "__dlpack__"):
        return _export(array)
    if interface := getattr(array, "__cuda_array_interface__", None):
        return _describe(array, interface, on_gpu=True)
    raise TypeError("it is not an array")


def adapter_for(array: object) -> Adapter:
    """For all objects of this one's type: how to describe one, how to get a device's current stream, how to tell that
    one's sign is still to be turned, and whether they have memory at all."""
    framework = framework_of(array)
    if isinstance(array, Strided):
        return None, None, None, True
    if framework == "torch":
        torch = sys.modules["torch"]
        if {"FakeTensor", "FunctionalTensor"} & {kind.__name__ for kind in type(array).__mro__}:
            return _refuse_fake, None, None, False
        return _export_tensor, lambda device: torch.cuda.current_stream(device).cuda_stream, torch.Tensor.is_neg, True
    if framework == "cupy":
        stream = sys.modules["cupy"].cuda.get_current_stream
        return lambda array: array.__dlpack__(stream=_NO_SYNCHRONISATION), lambda device: stream(device).ptr, None, True
    if framework == "jax":  # given no stream, it waits on the host until the array is ready
        return lambda array: array.__dlpack__(), None, None, True
    if framework == "numpy":
        return lambda array: _describe(array, array.__array_interface__, on_gpu=False), None, None, True
    return _describe_any, None, None, True


def dispatch_keys(tensor: Any) -> tuple[int, int, int]:
    """The address of a tensor's C++ object, its keys, and the one of those that means negation."""
    inner = sys.modules["torch"]._C
    negative = inner.DispatchKeySet(inner.DispatchKey.Negative)
    return tensor._cdata, inner._dispatch_keys(tensor).raw_repr(), negative.raw_repr()


def tracing_keys(inner: Any) -> tuple[int, int]:
    """From torch._C: the address of this thread's dispatch keys, and the bits for dispatch modes, torch.export and
    torch.jit.trace. The address is 0 unless a trial shows that it holds them."""
    import ctypes

    keys = [inner._parse_dispatch_key(name) for name in ("Python", "PreDispatch", "Tracer")]
    bits = [inner.DispatchKeySet(key).raw_repr() for key in keys]
    try:
        word = ctypes.c_uint64.in_dll(ctypes.CDLL(inner.__file__), "_ZN3c104impl26raw_local_dispatch_key_setE")
    except ValueError:
        return 0, sum(bits)
    with inner._IncludeDispatchKeyGuard(keys[-1]):
        return ctypes.addressof(word) if word.value & bits[-1] else 0, sum(bits)


def refuse_symbolic(value: Any) -> None:
    if type(value).__name__ in ("SymInt", "SymFloat", "SymBool"):
        raise Traced
    if is_a(value, "torch", "Tensor") and sys.modules["torch"].jit.is_tracing():  # whose sizes are tensors
        raise Traced


def type_of_number(value: Any) -> str:
    """The element type of a NumPy or ctypes scalar, for a template."""
    if is_a(value, "numpy", "generic"):
        return _OTHER_NAMES.get(value.dtype.str) or _OTHER_NAMES.get(value.dtype.name) or str(value.dtype.name)
    refuse_symbolic(value)
    if not is_a(value, "ctypes", "_SimpleCData"):
        return "untyped"
    code, bits = value._type_, 8 * sys.modules["ctypes"].sizeof(value)
    kind = "float" if code in "fd" else "int" if code in "bhilq" else "uint" if code in "BHILQ" else "other"
    return "bool" if code == "?" else f"{kind}{bits}"


def plain_number(value: Any) -> int | float:
    """The value of a NumPy or ctypes scalar."""
    refuse_symbolic(value)
    if is_a(value, "numpy", "generic"):
        value = value.item()
    elif is_a(value, "ctypes", "_SimpleCData"):
        value = value.value
    elif hasattr(value, "__index__") and not hasattr(value, "shape"):
        value = value.__index__()
    if not isinstance(value, (int, float)):
        raise TypeError("it is an array, not a number" if hasattr(value, "shape") else "it is not a real number")
    return value


def stream_handle(stream: Any) -> int:
    for name in ("cuda_stream", "ptr"):  # PyTorch, CuPy
        if hasattr(stream, name):
            return int(getattr(stream, name))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"a stream is a framework's stream or its handle, not {type(stream).__name__}")


def ambient_stream() -> int:
    """The stream for a launch with no array: PyTorch's or CuPy's current one, where that isn't the default."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    stream: int = 0
    if torch and torch.cuda.is_initialized():
        stream = torch._C._cuda_getCurrentRawStream(torch._C._cuda_getDevice())
    return stream or (cupy.cuda.get_current_stream().ptr if cupy else 0)
