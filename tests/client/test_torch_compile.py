"""Launches inside PyTorch's graphs."""

import ctypes
import dataclasses

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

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
