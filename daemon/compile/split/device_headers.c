// A large header gives way to those of its pieces whose names the half uses. A piece holds a type with all its
// overloads and specialisations, so one that is missing makes a name unknown, and never changes what a name means.
#include "daemon/compile/split/device_headers.h"

typedef struct {
    const char *names, *header;
    bool is_real_only; // NVRTC can't read it
} Piece;

// Any name that contains one of these.
static const Piece TORCH_PIECES[] = {
    {"Half", "c10/util/Half.h"},
    {"BFloat16", "c10/util/BFloat16.h"},
    {"Float8_e4m3fn", "c10/util/Float8_e4m3fn.h"},
    {"Float8_e5m2", "c10/util/Float8_e5m2.h"},
    {"Float8_e4m3fnuz", "c10/util/Float8_e4m3fnuz.h", true},
    {"Float8_e5m2fnuz", "c10/util/Float8_e5m2fnuz.h", true},
    {"TensorAccessor PtrTraits", "ATen/core/TensorAccessor.h"},
    {"acc_type AccumulateType", "ATen/AccumulateType.h"},
    {"opmath_type OpMathType", "ATen/OpMathType.h"},
    {"PhiloxCudaState", "ATen/cuda/PhiloxCudaState.h"},
    {"complex", "c10/util/complex.h", true},
    {"ScalarTypeToCPPType CppTypeToScalarType", "c10/core/ScalarType.h", true},
    {"static_cast_with_inter_type", "c10/util/TypeCast.h", true},
    {"bit_cast", "c10/util/bit_cast.h", true},
    {"irange", "c10/util/irange.h", true},
};
// These very names.
static const Piece STANDARD_PIECES[] = {
    {"array", "array"},
    {"tuple tie make_tuple tuple_size tuple_element", "tuple"},
    {"complex", "complex", true},
    {"min max minmax clamp swap copy fill sort", "algorithm", true},
    {"plus minus multiplies less greater equal_to function hash", "functional", true},
    {"gcd lcm accumulate iota", "numeric", true},
    {"optional nullopt", "optional", true},
    {"chrono", "chrono", true},
    {"string_view", "string_view", true},
    {"vector", "vector", true},
    {"string to_string", "string", true},
};
static const char SMALL_STANDARD_HEADERS[] = "stdint.h cstdint float.h climits cassert cstddef cstdio cstring";
static const char LARGE_STANDARD_HEADERS[] =
    "iostream ostream istream sstream fstream iomanip string vector map set unordered_map unordered_set list deque "
    "queue "
    "memory mutex thread future chrono random regex filesystem stdexcept functional algorithm numeric tuple optional";
static const char HOST_LIBRARIES[] =
    "cublas cudnn cusparse cusolver cufft nccl curand.h nvToolsExt nvtx3/ Python.h omp.h";
static const char HOST_LIBRARY_NAMES[] = "cublas cudnn cusparse cusolver cufft nccl CUBLAS CUDNN CUSPARSE CUFFT CURAND";
static const char COMPLEX_NAMES[] = "cuC cuFloatComplex cuDoubleComplex"; // most of those libraries bring them

static const char TORCH_FOLDERS[] = "torch/ ATen/ c10/ THC/ pybind11/";
static const char TORCH_DEVICE_HEADERS[] =
    "ATen/native/ ATen/NumericUtils.h ATen/ceil_div.h ATen/cuda/detail/KernelUtils.h "
    "c10/cuda/CUDAMathCompat.h c10/util/BFloat16-math.h c10/util/TypeSafeSignMath.h";
static const char TORCH_DEVICE_NAMES[] = "cuda native headeronly ceil_div round_up _isnan _isinf";
static const char TORCH_HOST_TYPES[] = "Tensor TensorList TensorOptions IntArrayRef";
static const char HOST_CONTAINERS[] = "string vector map unordered_map set unordered_set list deque function ostream "
                                      "shared_ptr unique_ptr mutex chrono optional string_view";

// A header of CUDA's, and the names without which nothing of it can be used.
static const Piece CUDA_HEADERS[] = {
    {"cooperative_groups", "cooperative_groups"},
    {"cub CUB_", "cub/"},
    {"thrust THRUST_", "thrust/"},
    {"cuda NV_ _CCCL", "cuda/ nv/"},
    {"curand", "curand_kernel.h"},
    {"CU cuuint", "cuda.h cudaTypedefs.h"},
    {"", "cuda_pipeline cuda_awbarrier math_constants.h cuComplex.h cuda_runtime.h"},
};

static bool is_in_a_piece(const DeviceLibrary *library, const Token *name) {
    for (const Piece *piece = TORCH_PIECES; piece < TORCH_PIECES + COUNT(TORCH_PIECES); piece++)
        if ((library->is_real || !piece->is_real_only) && name_contains(name->text, name->length, piece->names))
            return *name->text != 'k'; // kHalf is a ScalarType
    return is_any(name, TORCH_DEVICE_NAMES);
}

bool is_host_library_name(const DeviceLibrary *library, const Token *name) {
    if (is_any(name, TORCH_HOST_TYPES))
        return !is(name + 1, "<"); // as after "using namespace torch"; CuTe's is a template
    if (!is(name + 1, "::") || !name[2].kind) return false;
    if (is_any(name, "torch at c10")) {
        bool is_of_runtime =
            is(name + 2, "cuda") && is(name + 3, "::") && name_contains(name[4].text, name[4].length, "CUDA Stream");
        return is_of_runtime || !is_in_a_piece(library, name + 2);
    }
    return is_any(name, "py pybind11") || (!library->is_real && is(name, "std") && is_any(name + 2, HOST_CONTAINERS));
}

bool is_torch_device_header(const char *header) {
    return ends_with(header, ".cuh") || starts_with_any(header, TORCH_DEVICE_HEADERS);
}

static bool uses_any(const DeviceHeaders *headers, const char *names) {
    for (size_t length; (length = strcspn(names, " ")); names += length + (names[length] == ' '))
        if (table_find(headers->names, names, length)) return true;
    return false;
}

static void add_if_reached(const DeviceHeaders *headers, const char *header, Strings *out) {
    if (headers->library->is_reached(headers->library->context, header)) ADD(headers->arena, out, header);
}

static void add_standard_pieces(DeviceHeaders *headers, Strings *out) {
    if (headers->has_standard) return;
    headers->has_standard = true;
    bool is_real = headers->library->is_real;
    Strings small = strings_split(headers->arena, is_real ? SMALL_STANDARD_HEADERS : NULL, ' ');
    EACH(header, small) add_if_reached(headers, *header, out);
    for (const Piece *piece = STANDARD_PIECES; piece < STANDARD_PIECES + COUNT(STANDARD_PIECES); piece++)
        if ((is_real || !piece->is_real_only) && table_get(headers->names, "std") && uses_any(headers, piece->names))
            add_if_reached(headers, piece->header, out);
}

static const char *torch_basics(const DeviceHeaders *headers) {
    return headers->library->is_real ? "kjit/torch_namespaces.h" : "kjit/torch_basics.h";
}

// They stand at the place of the first of PyTorch's headers, since macros before it count.
static void add_torch_pieces(DeviceHeaders *headers, Strings *out) {
    Arena *arena = headers->arena;
    const Table *names = headers->names;
    if (headers->has_torch) return;
    headers->has_torch = true;
    add_standard_pieces(headers, out);
    if (any_name_contains(names, "half")) add_if_reached(headers, "cuda_fp16.h", out);
    if (any_name_contains(names, "bfloat16")) add_if_reached(headers, "cuda_bf16.h", out);
    if (any_name_contains(names, COMPLEX_NAMES)) add_if_reached(headers, "cuComplex.h", out);
    if (!uses_any(headers, "torch at c10") && !any_name_contains(names, "C10_ CUDA_KERNEL_")) return;
    ADD(arena, out, torch_basics(headers));
    for (const Piece *piece = TORCH_PIECES; piece < TORCH_PIECES + COUNT(TORCH_PIECES); piece++)
        if ((headers->library->is_real || !piece->is_real_only) && any_name_contains(names, piece->names))
            ADD(arena, out, piece->header);
    if (headers->library->is_real && uses_any(headers, "TORCH_CHECK TORCH_INTERNAL_ASSERT"))
        ADD(arena, out, "c10/util/Exception.h");
}

static bool is_wanted_as_it_is(DeviceHeaders *headers, const char *header) {
    const DeviceLibrary *library = headers->library;
    if (is_narrow_float_header(header)) return mentions_narrow_floats(headers->names);
    for (const Piece *piece = CUDA_HEADERS; piece < CUDA_HEADERS + COUNT(CUDA_HEADERS); piece++)
        if (starts_with_any(header, piece->header))
            return !*piece->names || any_name_contains(headers->names, piece->names);
    if (starts_with(header, "sys/") && !equal(header, "sys/types.h")) return library->is_real;
    if (starts_with_any(header, HOST_LIBRARIES)) {
        // __global__ void scale(cufftComplex *x)
        bool is_used =
            any_name_contains(headers->names, HOST_LIBRARY_NAMES) || any_name_contains(headers->names, COMPLEX_NAMES);
        headers->drops_unknown |= is_used && !library->is_real;
        return is_used && library->is_real;
    }
    if (library->is_real) return !one_of(header, LARGE_STANDARD_HEADERS);
    if (library->has_stand_in(library->context, header))
        return strchr(header, '.') || *header == 'c' || table_get(headers->names, "std");
    headers->drops_unknown |= strpbrk(header, "./") != NULL;
    return false;
}

Strings headers_in_place_of(DeviceHeaders *headers, const char *header) {
    Strings out = {0};
    if (starts_with_any(header, TORCH_FOLDERS)) {
        add_torch_pieces(headers, &out);
        if (headers->library->is_real && ends_with(header, ".cuh"))
            ADD(headers->arena, &out, "tuple"); // some count on it
        if (is_torch_device_header(header)) ADD(headers->arena, &out, torch_basics(headers), header);
    } else if (is_wanted_as_it_is(headers, header)) {
        ADD(headers->arena, &out, header);
    } else if (headers->library->is_real) {
        add_standard_pieces(headers, &out);
        if (any_name_contains(headers->names, "half") && strpbrk(header, "./"))
            add_if_reached(headers, "cuda_fp16.h", &out);
        if (any_name_contains(headers->names, "bfloat16") && strpbrk(header, "./"))
            add_if_reached(headers, "cuda_bf16.h", &out);
    }
    return out;
}
