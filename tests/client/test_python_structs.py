"""Structs by value, views that are not contiguous, and tensors whose values are not in their memory."""

import ctypes
import dataclasses

import numpy as np
import pytest
import torch

import kjit

SOURCE = """
struct Base { char tag; };
typedef struct { short rows[2][2]; float2 at; } __align__(16) Place;
template <class T> struct Job : Base {
    const T *__restrict__ in;
    T *out;
    static constexpr int unused = 1;
    union { int n; float bits; };
    Place place;
    enum Mode : char { OFF, ON } mode;
    __device__ int count() const { int local = n; return local; }
};
__global__ void work(Job<float> job) {
    for (int i = 0; i < job.count(); i++)
        job.out[i] = job.in[i] + job.tag + 10 * job.place.rows[1][0] + 100 * job.place.at.y + 1000 * job.mode;
}
struct Span { float *data; int n; };
__global__ void fill(Span span, float4 value) { for (int i = 0; i < span.n; i++) span.data[i] = value.w; }
struct Flags { int a : 3, b; };
class Secret { int hidden; public: int shown; };
__global__ void odd(Flags flags, Secret secret) {}
__global__ void column(float *out, const float *x, long row, long step) {
    out[threadIdx.x] = x[threadIdx.x * row + step];
}
"""


@dataclasses.dataclass
class Span:
    data: object
    n: int


def job(x, **changes):
    place = {"rows": [[0, 0], [2, 0]], "at": (0, 3)}
    return {"tag": 1, "in": x, "out": x, "n": 2, "place": place, "mode": 1, **changes}


def test_a_struct_is_laid_out_by_the_compiler(target):
    module, x = kjit.compile(SOURCE, target=target), torch.zeros(3, device=target)
    module.work[1, 1](job(x))
    assert x.tolist() == [1321, 1321, 0]
    module.fill[1, 1](Span(x, 1), {"x": 0, "y": 0, "z": 0, "w": 5})
    assert x.tolist() == [5, 1321, 0]


def test_a_runner_takes_buffers_in_a_struct(target):
    with kjit.Runner(target) as runner:
        x = runner.upload(np.zeros(2, "float32"))
        runner.load(SOURCE).fill[1, 1](Span(x, 2), np.arange(4, dtype="float32"))
        assert x.read().tolist() == [3, 3]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"out": np.zeros(2)}, TypeError, r"\(Job<float> job\): member out takes float32 elements, not float64"),
        ({"in": np.zeros(4, "float32")[::2]}, TypeError, "member in is not contiguous"),
        ({"tag": 300}, OverflowError, "member tag can't hold 300"),
        ({"size": 1}, TypeError, 'has no member "size"; it has tag, in, out'),
        ({"place": {"at": (0, 0)}}, TypeError, 'member place lacks its member "rows"'),
        ({"place": {"rows": [1, 2, 3]}}, TypeError, r"member place\.rows takes 4 elements, not 3"),
        ({"place": {"rows": [1, 2, 3, 0.5]}}, TypeError, r"place\.rows\[3\] takes an integer"),
        ({"out": "text"}, TypeError, "member out: it is not an array"),
    ],
)
def test_members_are_checked_like_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        kjit.compile(SOURCE, target="cpu").work[1, 1](job(np.zeros(2, "float32"), **changes))


def test_a_struct_with_members_that_have_no_offset_takes_only_bytes():
    odd = kjit.compile(SOURCE, target="sm_90").odd[0, 1]
    odd(bytes(8), bytes(8))
    for arguments in [({"a": 1, "b": 2}, bytes(8)), (bytes(8), {"shown": 1})]:
        with pytest.raises(TypeError, match="can't be set by name"):
            odd(*arguments)


def structure(*kinds):
    return type("Given", (ctypes.Structure,), {"_fields_": [(f"m{i}", kind) for i, kind in enumerate(kinds)]})()


def test_a_value_of_another_element_type_is_refused():
    fill, span = kjit.compile(SOURCE, target="sm_90").fill[0, 1], structure(ctypes.c_void_p, ctypes.c_uint)
    fill(span, np.zeros(4, "float32"))
    fill(np.zeros((), np.dtype("u8,i4", align=True)), np.zeros(16, "uint8"))
    for vector in (np.zeros(4, "int32"), np.complex128(1), (ctypes.c_double * 2)()):
        with pytest.raises(TypeError, match="at byte 0, where x is float32"):
            fill(span, vector)
    with pytest.raises(TypeError, match="float32 at byte 8, where n is int32"):
        fill(structure(ctypes.c_void_p, ctypes.c_float), bytes(16))


def test_a_marked_view_need_not_be_contiguous(target):
    column, out = kjit.compile(SOURCE, target=target).column[1, 2], torch.zeros(2, device=target)
    view = torch.arange(12.0, device=target).reshape(3, 4).T[1:]
    column(out, kjit.strided(view), *view.stride())
    assert out.tolist() == view[:2, 1].tolist()
    with pytest.raises(TypeError, match=r"not contiguous.*kjit\.strided"):
        column(out, view, *view.stride())
    with pytest.raises(TypeError, match="float32 elements"):
        column(out, kjit.strided(view.double()), *view.stride())


def test_a_pending_negation_is_refused(target):
    column, out = kjit.compile(SOURCE, target=target).column[1, 1], torch.zeros(1, device=target)
    negated = torch.tensor([1 + 2j], device=target).conj().imag
    for given in (negated, kjit.strided(negated)):
        with pytest.raises(TypeError, match="resolve_neg"):
            column(out, given, 0, 0)
    column(out, negated.resolve_neg(), 0, 0)
    assert out.item() == -2


def test_fp8_is_described_without_dlpack():
    tensor = torch.zeros(2, 3).to(torch.float8_e4m3fn)
    assert kjit._arrays._export_tensor(tensor)[:4] == (tensor.data_ptr(), "float8_e4m3", 6, False)


@pytest.mark.gpu
def test_pinned_and_managed_memory_reach_a_gpu():
    column = kjit.compile(SOURCE, target="cuda").column[1, 2]
    x, out = torch.tensor([3.0, 4]).pin_memory(), torch.zeros(2).pin_memory()
    column(out.numpy(), x, 1, 0)
    torch.cuda.synchronize()
    assert out.tolist() == [3, 4]
    with pytest.raises(TypeError, match=r"host \(CPU\) memory.*pin it"):
        column(torch.zeros(2), x, 1, 0)
    cupy = pytest.importorskip("cupy")
    managed = cupy.ndarray(2, "float32", cupy.cuda.malloc_managed(8))
    column(managed, x.cuda(), 1, 0)
    assert managed.tolist() == [3, 4]
