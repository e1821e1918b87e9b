"""Launches inside PyTorch's graphs."""

import ctypes
import dataclasses
import gc
import importlib
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import kjit

SOURCE = """
template <class T> __global__ void cube(const T *x, T *out, int n, float by) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = by * x[i] * x[i] * x[i];
}
template <class T> __global__ void cube_backward(const T *x, const T *upstream, T *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 3 * x[i] * x[i] * upstream[i];
}
struct Pair { const float *from; float *to; };
__global__ void gather(Pair pair, int step) { pair.to[threadIdx.x] += pair.from[threadIdx.x * step]; }
__device__ int launches;
__global__ void count() { launches++; }
__global__ void count_by(const float *by) { launches += *by; }
__global__ void number(float *out) { *out = launches++; }
__global__ void keep(double *real, long *halves, double value, unsigned long long seed) {
    *real = value, halves[0] = seed >> 32, halves[1] = (unsigned)seed;
}
__global__ void follow(float *const *table) { **table = 1; }
"""


@dataclasses.dataclass
class Span:
    to: torch.Tensor


@pytest.fixture
def module(target):
    torch.compiler.reset()
    return kjit.compile(SOURCE, target=target)


@pytest.fixture
def backend(target):
    """Inductor on the CPU would spend its time in the C++ compiler."""
    return "aot_eager" if target == "cpu" else "inductor"


def test_every_spelling_of_a_launch_is_traced(module, target, backend):
    kernel, launcher = module["cube<float>"], module.gather[1, 2]

    def run(x, by):
        a, b, c = torch.empty_like(x), torch.empty_like(x), torch.empty_like(x)
        module.cube[(x.numel() + 3) // 4, 4](x + 1, a, x.numel(), by)
        module["cube<float>"](x, b, x.numel(), 1, grid=(x.numel(), 1), block=1, dependent=False)
        kernel[x.numel(), 1](x, c, x.numel(), 2.0)
        launcher({"from": kjit.strided(b[::2]), "to": a}, 2)
        return a + b + c

    compiled = torch.compile(run, fullgraph=True, backend=backend)
    for size, by in [(4, 0.5), (9, 0.5), (11, 2.0)]:
        x = torch.arange(float(size), device=target)
        torch.testing.assert_close(compiled(x, by), run(x, by))


def test_a_write_to_an_input_reaches_the_caller(module, target, backend):
    @torch.compile(fullgraph=True, backend=backend)
    def run(x, span):
        module.gather[1, 2]({"from": x, "to": span.to}, 1)

    x, to = torch.ones(2, device=target), torch.ones(2, device=target)
    run(x, Span(to))
    assert to.tolist() == [2, 2]


def test_what_no_graph_can_hold_breaks_it_and_still_runs(module, target, backend):
    def run(x):
        out = torch.empty_like(x)
        module.cube[2, 1](x + 1, out, ctypes.c_int(2), 1.0)
        return out + len(module.gather.signature)

    x = torch.ones(2, device=target)
    assert torch.compile(run, backend=backend)(x).tolist() == [8 + len("gather(Pair pair, int step)")] * 2


def test_a_launch_with_no_tensor_stays_in_the_graph(target, backend):
    module = kjit.compile("__device__ int total; __global__ void add(int n) { total += n; }", target=target)
    torch.compile(lambda x: (module.add[1, 1](3), x + 1), fullgraph=True, backend=backend)(torch.ones(1, device=target))
    assert module.variable("total").read() == (3).to_bytes(4, "little")


def test_fake_tensors_launch_nothing_and_say_what_is_written(module, target):
    def run(x):
        out = torch.empty_like(x)
        module.cube[x.numel(), 1](x, out, x.numel(), 1.0)
        return out

    with FakeTensorMode():
        assert run(torch.empty(3, device=target)).shape == (3,)
    graph = make_fx(run, tracing_mode="symbolic")(torch.ones(3, device=target))
    (launch,) = (node for node in graph.graph.nodes if node.target == torch.ops.kjit.launch.default)
    assert [[node.op for node in tensors] for tensors in launch.args[1:3]] == [["placeholder"], ["call_function"]]
    assert graph(torch.full([5], 2.0, device=target)).tolist() == [8] * 5


def test_a_model_with_a_kernel_and_its_gradient_trains(module, target, backend):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            out = torch.empty_like(x)
            module.cube[(x.numel() + 63) // 64, 64](x, out, x.numel(), 1.0)
            context.save_for_backward(x)
            return out

        @staticmethod
        def backward(context, upstream):
            (x,) = context.saved_tensors
            out = torch.empty_like(x)
            module.cube_backward[(x.numel() + 63) // 64, 64](x, upstream.contiguous(), out, x.numel())
            return out

    torch.manual_seed(0)
    layer, x = torch.nn.Linear(4, 1, device=target), torch.rand(64, 4, device=target)
    wanted = (x.mean(1, keepdim=True) + 0.5) ** 3
    loss_of = torch.compile(lambda: (Cube.apply(layer(x)) - wanted).square().mean(), fullgraph=True, backend=backend)
    optimiser, losses = torch.optim.Adam(layer.parameters(), lr=0.05), []
    for _ in range(150):
        optimiser.zero_grad()
        losses.append(loss_of())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 50


def take_count(module):
    variable = module.variable("launches")
    count = int.from_bytes(variable.read(), "little")
    variable.write(bytes(4))
    return count


def exported(function, x, strict):
    model = type("Model", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()
    return torch.export.export(model, (x,), strict=strict).run_decompositions().module()


def pruned(graph):
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


TRACERS = {
    "real": lambda function, x: pruned(make_fx(function)(x)),
    "fake": lambda function, x: pruned(make_fx(function, tracing_mode="fake")(x)),
    "symbolic": lambda function, x: pruned(make_fx(function, tracing_mode="symbolic")(x)),
    "before dispatch": lambda function, x: pruned(make_fx(function, pre_dispatch=True)(x)),
    "jit": lambda function, x: torch.jit.trace(function, x, check_trace=False),
    "export": lambda function, x: exported(function, x, strict=False),
    "strict export": lambda function, x: exported(function, x, strict=True),
    "compile": lambda function, x: torch.compile(function, fullgraph=True, backend="aot_eager"),
}


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_every_tracer_keeps_every_launch_in_its_place(module, target, trace):
    def run(x):
        out, first, second = torch.empty_like(x), x.new_zeros(1), x.new_zeros(1)
        module["cube<float>"][x.numel(), 1](x, out, x.numel(), 1.0)
        module.number[1, 1](first)
        module.count[1, 1]()
        module.count[1, 1]()
        module.count_by[1, 1](x)
        module.number[1, 1](second)
        module.number[1, 1](x.new_zeros(1))
        return out + (second - first)

    graph = trace(run, torch.ones(2, device=target))
    take_count(module)
    for _ in range(3):  # TorchScript optimises a graph after its first runs
        assert (graph(torch.full([2], 2.0, device=target)).tolist(), take_count(module)) == ([8 + 5] * 2, 7)


@pytest.mark.parametrize("tracer", ["real", "jit"])
def test_a_tracer_refuses_addresses_that_it_can_t_follow(module, target, tracer):
    launches = [
        lambda x: module.number[1, 1](ctypes.c_void_p(x.data_ptr())),
        lambda x: module.gather[1, 1](x.data_ptr().to_bytes(8, "little") * 2, 0),
        lambda x: module.follow[1, 1](x.new_full([1], x.data_ptr(), dtype=torch.long)),
        lambda x: module.number(x, grid=1, block=1, stream=0),
    ]
    for launch in launches:
        with pytest.raises(TypeError, match="can't follow a raw address"):
            TRACERS[tracer](launch, torch.ones(1, device=target))


def test_a_mode_that_only_watches_sees_launches_and_refuses_none(module, target):
    x = torch.zeros(2, device=target)
    importlib.import_module("kjit._torch")  # which defines the operators
    with FlopCounterMode(display=False, custom_mapping={torch.ops.kjit.launch: lambda *_, **__: 7}) as counter:
        module.number[1, 1](x)
        module.number[1, 1](ctypes.c_void_p(x[1:].data_ptr()))
    assert (x.tolist(), counter.get_total_flops()) == ([0, 1], 7)


def test_only_the_thread_that_traces_is_traced(module, target):
    def run(x):
        module.count[1, 1]()
        with ThreadPoolExecutor(1) as other:
            other.submit(module.count[1, 1]).result()
        return x

    with ThreadPoolExecutor(1) as tracer:
        graph = tracer.submit(make_fx(run, tracing_mode="fake"), torch.ones(1, device=target)).result()
    assert take_count(module) == 1
    graph(torch.ones(1, device=target))
    assert take_count(module) == 1
    assert kjit._arrays.tracing_keys(torch._C)[0], "every launch would go through PyTorch's dispatcher"


def test_a_launch_runs_once_and_in_its_own_pass(module, target, backend):
    class Numbered(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            first, second = x.new_zeros(1), x.new_zeros(1)
            module.number[1, 1](first)
            module.number[1, 1](second)
            return x * (second - first)

        @staticmethod
        def backward(context, upstream):
            module.count[1, 1]()
            return upstream

    x = torch.full([1], 3.0, device=target, requires_grad=True)
    y = torch.compile(lambda x: Numbered.apply(x) * x, fullgraph=True, backend=backend)(x)
    assert (y.item(), take_count(module)) == (9, 2)
    y.backward()
    assert (x.grad.item(), take_count(module)) == (6, 1)


@pytest.mark.parametrize("options", [{}, pytest.param({"mode": "reduce-overhead"}, marks=pytest.mark.gpu)])
def test_floats_and_seeds_change_from_call_to_call(module, target, backend, options):
    def run(x, value, seed):
        real, halves = x.new_empty(1, dtype=torch.float64), x.new_empty(2, dtype=torch.long)
        module.keep[1, 1](real, halves, value, seed)
        return real, halves

    compiled = torch.compile(run, fullgraph=True, backend=backend, **(options if target == "cuda" else {}))
    for step in range(1, 13):
        value, seed = 0.1 / step, 0x9E3779B97F4A7C15 * (1 if options else step) % 2**64
        real, halves = compiled(torch.ones(1, device=target), value, seed)
        assert (real.item(), halves.tolist()) == (value, [seed >> 32, seed % 2**32])


def test_a_float_that_comes_from_an_integer_is_exact(module, target, backend):
    real, halves = torch.zeros(1, dtype=torch.float64, device=target), torch.zeros(2, dtype=torch.long, device=target)
    run = torch.compile(lambda n: module.keep[1, 1](real, halves, 1 / math.sqrt(n), 0), fullgraph=True, backend=backend)
    for n in (3, 5, 2**24 + 1):
        run(n)
        assert real.item() == 1 / math.sqrt(n)


def test_tracing_does_not_mind_imports_that_happen_meanwhile(monkeypatch):
    """Dynamo walks the whole of any dict that traced code reads. Each collection stands for a lazy module's import."""
    module = kjit.compile(SOURCE, target="cpu")

    def run(x):
        module.cube[2, 1](x, x, 2, 1.0)
        return x

    def import_one(phase, details):
        monkeypatch.setitem(sys.modules, f"imported_{len(sys.modules)}", math)

    torch.compiler.reset()
    gc.callbacks.append(import_one)
    try:
        assert torch.compile(run, fullgraph=True, backend="eager")(torch.full([2], 2.0)).tolist() == [8, 8]
    finally:
        gc.callbacks.remove(import_one)
