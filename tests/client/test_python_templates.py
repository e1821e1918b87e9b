"""Instances that are deduced or named, and compiled on first use; and modules that travel by pickle."""

import copy
import ctypes
import pickle

import numpy as np
import pytest
import torch

import kjit
from client_support import run_python

SOURCE = """
__constant__ float bias[2];
__device__ int calls;
template <class T, int Times = 2> __global__ void scale(const T *x, T *out, T by) {
    out[threadIdx.x] = (T)(Times * (float)x[threadIdx.x] * (float)by);
}
template <int N, typename T> __global__ void fill(T *__restrict__ out) { *out = N; }
template <class T> __global__ void size_of(int *out, T) { *out = sizeof(T) + (T(0.5) > 0 ? 100 : 0); }
namespace inner { template <class T> __global__ void add_bias(T *x) { *x += bias[1]; } }
template <class T> __global__ void counted(T *x) { *x = calls++; }
__device__ int ticket() { static int next; return next++; }
template <class T> __global__ void queue(T *x) { *x = ticket(); }
__global__ void plain(int *x) { *x = 7 + calls; }
"""


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bfloat16])
def test_an_instance_is_deduced_from_the_arrays(target, dtype):
    x = torch.tensor([1, 2], dtype=dtype, device=target)
    out = torch.empty_like(x)
    kjit.compile(SOURCE, target=target).scale[1, 2](x, out, 3)
    assert out.tolist() == [6, 12]


def test_instances_are_named_in_whole_or_in_part(target):
    module, x = kjit.compile(SOURCE, target=target), torch.ones(1, device=target)
    module["scale<float, 4>"][1, 1](x, x, 2)
    assert x.item() == 8
    assert module["scale<float, 4>"].signature == "scale<float, 4>(const float* x, float* out, float by)"
    module["fill<5>"](x, grid=1, block=1)
    assert (x.item(), module.kernels, module.scale.writes) == (5, ["plain"], ["out"])


def test_a_number_deduces_where_no_array_does(target):
    module, out = kjit.compile(SOURCE, target=target), torch.zeros(1, dtype=torch.int32, device=target)
    for value, expected in [(1, 4), (2**40, 8), (0.5, 104), (np.float64(1), 108), (ctypes.c_long(1), 8)]:
        module.size_of[1, 1](out, value)
        assert out.item() == expected


def test_instances_share_constants_with_their_module(target):
    module, x = kjit.compile(SOURCE, target=target), torch.zeros(1, device=target)
    module.variable("bias").write(np.array([0, 2], "float32"))
    module.add_bias[1, 1](x)
    module.variable("bias").write(np.array([30], "float32"), offset=4)
    module.add_bias[1, 1](x)
    assert x.item() == 32


def test_a_runner_deduces_too(target):
    with kjit.Runner(target) as runner:
        module, x = runner.load(SOURCE), runner.upload(np.ones(1, "float32"))
        module.variable("bias").write(np.array([0, 2], "float32"))
        module.add_bias[1, 1](x)
        assert x.read().tolist() == [3]
        with pytest.raises(TypeError, match="lives in that process"):
            pickle.dumps(module)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, x: m.scale[1, 1](x, x.double(), 1), TypeError, r"2 \(T \* ?out\) has float64 .* 1 has float32"),
        (lambda m, x: m.fill[1, 1](x), TypeError, r"argument 1 \(N\) can't be deduced .*fill<\.\.\.>"),
        (lambda m, x: m.add_bias[1, 1](None), TypeError, "can't deduce T from argument 1"),
        (lambda m, x: m.scale[1, 1](x), TypeError, "takes 3 arguments, not 1"),
        (lambda m, x: m.counted[1, 1](x), kjit.Error, "own copy of the state in calls: name it in `kernels`"),
        (lambda m, x: m.queue[1, 1](x), kjit.Error, "own copy of the state in ticket"),
        (lambda m, x: m["scale<nothing>"], kjit.CompileError, "nothing"),
        (lambda m, x: m["scale<float>; int x<1>"], kjit.CompileError, "not the name of a kernel"),
        (lambda m, x: m.scale.ptx, kjit.Error, "is a template"),
        (lambda m, x: m.absent, AttributeError, r"\(plain\); its templates are scale, fill"),
    ],
)
def test_a_misuse_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(kjit.compile(SOURCE, target="sm_90"), torch.ones(1))


def test_an_instance_never_comes_from_an_edited_source(tmp_path):
    path = tmp_path / "kernels.cu"
    path.write_text(SOURCE)
    module = kjit.compile(path, target="sm_90")
    assert not module["fill<1, int>"].cache_hit
    assert kjit.compile(path, target="sm_90")["fill<1, int>"].cache_hit
    path.write_text(SOURCE.replace("= N", "= -N"))
    with pytest.raises(kjit.CompileError, match="have changed since"):
        module["fill<2, int>"]


def test_modules_and_kernels_are_pickled(target, tmp_path):
    module = kjit.compile(SOURCE, target=target)
    (tmp_path / "saved").write_bytes(pickle.dumps((module, module.plain)))
    program = """
        import pickle, sys, torch
        module, plain = pickle.load(open(sys.argv[1], "rb"))
        x = torch.zeros(1, dtype=torch.int32, device=sys.argv[2])
        module.variable("calls").write(torch.ones(1, dtype=torch.int32))
        plain[1, 1](x)
        module.scale[1, 1](x, x, 2)
        print(x.item())
    """
    assert run_python(program, str(tmp_path / "saved"), target) == "32\n"
    assert copy.deepcopy(module).binary == module.binary


def test_a_damaged_pickle_is_refused():
    saved = bytearray(pickle.dumps(kjit.compile(SOURCE, target="sm_90")))
    saved[len(saved) // 2] ^= 1
    with pytest.raises(kjit.Error, match="not a whole saved module"):
        pickle.loads(saved)


STATEFUL = {
    "member": "struct S { __device__ int operator()() { static int n; return n++; } };",
    "nested": "struct S { struct In { static __device__ int f() { static int n(1); return n++; } };"
    " __device__ int operator()() { return In::f(); } };",
    "of a template": "template <int> struct G {"
    " __device__ int operator()() { static __align__(8) int n; return n++; } }; using S = G<1>;",
    "out of line": "struct S { __device__ int operator()(); };"
    " __device__ int S::operator()() { static const int *at; return (long)at++; }",
    "operator": "struct A {}; __device__ int operator-(A) { static int n; return n++; }"
    " struct S { __device__ int operator()() { return -A(); } };",
}


@pytest.mark.parametrize("state", STATEFUL.values(), ids=STATEFUL)
def test_no_instance_gets_its_own_copy_of_a_static(state):
    source = """template <class T> __global__ void direct(T *x) { *x = S()(); }
        template <class F> __global__ void by_argument(int *x) { *x = F()(); }"""
    module = kjit.compile(state + source, target="sm_90")
    for name in ("direct<int>", "by_argument<S>"):
        with pytest.raises(kjit.Error, match="own copy of the state"):
            module[name]


def test_a_class_with_state_holds_back_only_the_templates_that_may_use_it():
    source = """struct S { __device__ S() { static int made; made++; } };
        struct Shared {
            static __device__ int size() { static const int n = 4; static __shared__ int s; return s = n; }
        };
        template <class T> __global__ void measure(int *x) { *x = T::size(); }"""
    assert kjit.compile(source, target="sm_90")["measure<Shared>"].name == "measure<Shared>"
