"""kjit opens the vendors' libraries at run time, with declarations of its own. These must be the vendors'."""

import subprocess
from pathlib import Path

import pytest

from support import ROOT
from toolchains import CUDA_INCLUDES, PACKAGES, ROCM

# A call passes where the vendor's function takes our parameters' types, const aside.
CHECKS = """
#define KJIT_VENDOR_TYPES
#include "%s"
#define CONSTANT(name, value) static_assert(name == value, #name);
#define FUNCTION(name, parameters) static_assert(Alike<decltype(name), RESULT parameters>::value, #name);
#define WORD(type) static_assert(sizeof(type) == sizeof(unsigned), #type);
template <class T> struct Bare { typedef T type; };
template <class T> struct Bare<const T> : Bare<T> {};
template <class T> struct Bare<T *> { typedef typename Bare<T>::type *type; };
template <class A, class B> struct Alike { static constexpr bool value = false; };
template <class R, class... A, class... B> struct Alike<R(A...), R(B...)> {
    static constexpr bool value = __is_same(void(typename Bare<A>::type...), void(typename Bare<B>::type...));
};
"""
HIP = """extern "C" hipError_t hipMalloc(void **, size_t), withoutOverloads(void **, size_t);
#define hipMalloc withoutOverloads
constexpr int offset = HIP_VERSION_MAJOR < 6 ? HIP_ARCHITECTURE_OFFSET_5 : HIP_ARCHITECTURE_OFFSET_6;
CONSTANT(offsetof(hipDeviceProp_t, gcnArchName), offset)
CONSTANT(offsetof(hipDeviceProp_t, name), 0) static_assert(sizeof(hipDeviceProp_t) <= HIP_PROPERTIES_ROOM);
HIP_CONSTANTS(CONSTANT) HIP_FUNCTIONS(FUNCTION) WORD(hipPointer_attribute) WORD(hipMemcpyKind)
WORD(hipStreamCaptureMode) WORD(hipStreamCaptureStatus)
#if HIP_VERSION_MAJOR > 5
HIP_COOPERATIVE_FUNCTIONS(FUNCTION)
#endif
#undef RESULT
#define RESULT const char *
HIP_TEXT_FUNCTIONS(FUNCTION)"""
CUDA = """CUDA_CONSTANTS(CONSTANT) CUDA_FUNCTIONS(FUNCTION) WORD(CUdevice) WORD(CUdevice_attribute)
WORD(CUfunction_attribute) CONSTANT(sizeof(CUdeviceptr), 8) CUDA_OPTIONAL_FUNCTIONS(FUNCTION) CUDA_LAYOUTS(CONSTANT)
WORD(CUpointer_attribute) WORD(CUstreamCaptureMode) WORD(CUstreamCaptureStatus)"""
NVRTC = "NVRTC_CONSTANTS(CONSTANT) NVRTC_FUNCTIONS(FUNCTION) NVRTC_OPTIONAL_FUNCTIONS(FUNCTION)"
SYSTEM, TRITON = [Path("/usr/include")], [PACKAGES / "triton/backends/amd/include"]
CASES = {
    "CUDA driver": (CUDA_INCLUDES, "cuda.h", "client/c/device/cuda_api.h", "CUresult", CUDA),
    "NVRTC": (CUDA_INCLUDES, "nvrtc.h", "daemon/device/nvrtc_api.h", "nvrtcResult", NVRTC),
    "HIP 5": (SYSTEM, "hip/hip_runtime_api.h", "client/c/device/hip_api.h", "hipError_t", HIP),
    "HIP 7": (TRITON, "hip/hip_runtime_api.h", "client/c/device/hip_api.h", "hipError_t", HIP),
    "hiprtc": (SYSTEM, "hip/hiprtc.h", "daemon/device/hiprtc_api.h", "hiprtcResult", "HIPRTC_FUNCTIONS(FUNCTION)"),
    "comgr": (
        [ROCM / "include"],
        "amd_comgr/amd_comgr.h",
        "daemon/device/hiprtc_api.h",
        "amd_comgr_status_t",
        "COMGR_FUNCTIONS(FUNCTION)",
    ),
}


@pytest.mark.parametrize(("folders", "theirs", "ours", "result", "checks"), CASES.values(), ids=CASES)
def test_declarations_match(folders, theirs, ours, result, checks):
    if not any((folder / theirs).exists() for folder in folders):
        pytest.skip(f"{theirs} is not installed")
    source = f"#include <{theirs}>\n#define RESULT {result}\n{CHECKS % ours}\nWORD(RESULT)\n{checks}\n"
    command = [
        "c++",
        "-fsyntax-only",
        "-D__HIP_PLATFORM_AMD__",
        *(f"-I{folder}" for folder in [ROOT, *folders]),
        "-xc++",
        "-",
    ]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
