"""Candidates as a model writes them for a harness: a right one, and the mistakes that such code is seen to make."""

SIGNATURE = "torch::Tensor leaky(torch::Tensor input)"
BODY = "out[at] = in[at] > 0 ? in[at] : in[at] * SLOPE;"
LAUNCH = "leaky_kernel<<<(count + 127) / 128, 128>>>(input.data_ptr<float>(), result.data_ptr<float>(), count);"
CUDA = f"""#include <torch/extension.h>
#include <cuda_runtime.h>

__global__ void leaky_kernel(const float *in, float *out, int count) {{
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count) return;
    {BODY}
}}

{SIGNATURE} {{
    auto result = torch::empty_like(input);
    int count = input.numel();
    {LAUNCH}
    return result;
}}
"""
MODULE = 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("leaky", &leaky); }\n'
RIGHT = {"cpp_sources": f"{SIGNATURE};", "cuda_sources": CUDA, "functions": ["leaky"]}


def edit(*pairs):
    text = CUDA
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return {"cuda_sources": text}


DISPATCH = f'AT_DISPATCH_FLOATING_TYPES(input.type(), "leaky", [&] {{ {LAUNCH} }});'
MISTAKES = {
    "an undeclared name in a kernel": edit("in[at] > 0", "input[at] > 0"),
    "a pointer stored as a float": edit("in[at] > 0 ? in[at] :", "in + at; out[0] ="),
    "a write through a const pointer": edit("out[at] =", "in[at] ="),
    "a kernel calls a host function": edit(
        "__global__", "bool positive(float v) { return v > 0; }\n__global__", "in[at] > 0", "positive(in[at])"
    ),
    "shared memory of a variable size": edit(BODY, f"__shared__ float tile[count]; {BODY}"),
    "too much shared memory": edit(
        BODY, "__shared__ float tile[70000]; tile[at] = in[at] * SLOPE; __syncthreads(); out[at] = tile[count];"
    ),
    "a launch with a wrong type": edit("result.data_ptr<float>", "result.data_ptr<double>"),
    "a launch with too few arguments": edit(", count);", ");"),
    "a missing semicolon": edit("input.numel();", "input.numel()"),
    "a method that tensors lack": edit("input.numel()", "input.length()"),
    "a missing include": edit("128>>>", "128, 0, at::cuda::getCurrentCUDAStream()>>>"),
    "a macro without its include": edit(
        "    return result;", "    C10_CUDA_KERNEL_LAUNCH_CHECK();\n    return result;"
    ),
    "no matching overload": edit("torch::empty_like(input)", "torch::ones(input.sizes(), input.options(), 1)"),
    "dispatch on type()": edit(LAUNCH, DISPATCH),
    "no declaration": {"cpp_sources": ""},
    "a second module, in the .cu": {"cuda_sources": CUDA + MODULE},
    "a second module, in the .cpp": {"cpp_sources": f"{SIGNATURE};\n{MODULE}"},
    "no module": {"functions": None},
    "signatures that differ": {"cpp_sources": "torch::Tensor leaky(const torch::Tensor &input);"},
    "a function that is never defined": {"cpp_sources": "torch::Tensor other(torch::Tensor);", "functions": ["other"]},
    "a kernel in the .cpp": {"cpp_sources": CUDA, "cuda_sources": ""},
    "a header that does not exist": edit("cuda_runtime.h", "cuda_utilities.h"),
    "a g++ flag for nvcc": {"extra_cuda_cflags": ["-O3", "-funroll-loops"]},
    "an nvcc flag for g++": {"extra_cflags": ["-O3", "--expt-relaxed-constexpr"]},
    "operators on __half": edit(
        "cuda_runtime.h", "cuda_fp16.h", BODY, "__half h = __float2half(in[at] * SLOPE); out[at] = __half2float(h + h);"
    ),
}


def candidate(number, mistake=None):
    """load_inline's arguments. The number is in the kernel and in the host's names, so no two share a compile."""

    def numbered(text):
        return (
            text.replace("leaky", f"leaky{number}").replace("other", f"other{number}").replace("SLOPE", f"{number}e-6f")
        )

    given = {**RIGHT, **MISTAKES.get(mistake, {}), "name": f"candidate{number}"}
    given["functions"] = given["functions"] and [numbered(name) for name in given["functions"]]
    return {**given, **{part: numbered(given[part]) for part in ("cpp_sources", "cuda_sources")}}
