import pytest

import kjit


@pytest.mark.parametrize(
    ("header", "statement", "cause"),
    [
        ("cuda_runtime.h", 'asm volatile("bar.sync 0;");', "inline PTX needs a GPU"),
        ("mma.h", "nvcuda::wmma::fragment<int> f;", "wmma needs a GPU"),
        ("cooperative_groups.h", "cooperative_groups::this_grid().sync();", "grid-wide sync needs a GPU"),
        ("cub/cub.cuh", "", "needs a GPU"),
        ("curand_kernel.h", "", "needs a GPU"),
    ],
)
def test_what_needs_a_gpu_says_so(header, statement, cause):
    with pytest.raises(kjit.CompileError, match=cause) as caught:
        kjit.compile(f"#include <{header}>\n__global__ void k() {{ {statement} }}", target="cpu")
    assert str(caught.value).startswith(f"kernel.cu:{2 if statement else 1}:")


def test_guarded_ptx_takes_its_portable_branch():
    source = (
        '__global__ void k() {\n#if __CUDA_ARCH__ >= 800\nasm("cp.async.wait_all;");\n#endif\nasm("" ::: "memory"); }'
    )
    assert kjit.compile(source, target="cpu").kernels == ["k"]


@pytest.mark.parametrize(
    ("parameters", "arguments"), [("int", "2"), ("class, int N, bool = true", "int, 1, false"), ("class...", "int")]
)
def test_template_parameters_need_no_names(parameters, arguments):
    source = (
        f"template <{parameters}> __global__ void k(float *x) {{}}\ntemplate __global__ void k<{arguments}>(float *);"
    )
    assert kjit.compile(source, target="cpu").kernels == [f"k<{arguments}>"]


@pytest.mark.parametrize(
    ("body", "message", "place"),
    [("x[0] = 1 }", "expected ';'", " }"), ("__shared__ int s[4]; s[0] = oops; }", "oops", "oops")],
)
def test_an_error_is_where_the_user_made_it(body, message, place):
    source = "__global__ void k(float *x) { " + body
    with pytest.raises(kjit.CompileError, match=f"kernel.cu:1:{source.index(place) + 1}: error: .*{message}"):
        kjit.compile(source, target="cpu")
