// What this client has to build and run with, and where the parts don't fit together.
#include "daemon/build/process.h"
#include "daemon/compile/headers/instantiator.h"
#include "daemon/doctor/doctor.h"
#include "daemon/doctor/examined.h"
#include "daemon/doctor/fatbin.h"
#include "daemon/doctor/fleet_store.h"
#include "daemon/toolchain/cuda_toolkit.h"
#include "daemon/toolchain/glob.h"
#include "daemon/toolchain/host_compiler.h"
#include "daemon/toolchain/rocm.h"
#include "daemon/toolchain/target.h"

enum { OLDEST_GCC_FOR_TORCH = 9 };

// A version is NULL, or 0, when there is no such thing.
typedef struct {
    Examined examined;
    Task *task;
    Arena *arena;
    json_t *parts;
    const char *target, *driver_cuda, *toolkit, *toolkit_cuda;
    int nvrtc_major, gcc_major;
    bool has_nvidia_gpu;
} Checkup;

static void report(Checkup *checkup, const char *part, const char *text) {
    json_object_set_new(checkup->parts, part, text ? json_lossy_string(text, strlen(text)) : json_null());
}

// NULL unless the program succeeds.
static const char *output_of(Task *task, Strings program, const char *argument) {
    Command command = {0};
    Output output;
    strings_extend(task->arena, &command.arguments, program);
    ADD(task->arena, &command.arguments, argument);
    return run_command(task, &command, &output) && output.succeeded ? output.text : NULL;
}

static const char *output_of_path(Task *task, const char *path, const char *argument) {
    return output_of(task, (Strings){&path, 1, 0}, argument);
}

static void look_at_gpu(Checkup *checkup) {
    Arena *arena = checkup->arena;
    const char *driver = output_of_path(checkup->task, OWN_PROGRAM, "driver");
    const char *name = text_after(arena, driver, "GPU: ", "\n");
    checkup->driver_cuda = text_after(arena, driver, "CUDA: ", "\n");
    checkup->target = detected_target(checkup->task);
    if (!checkup->target)
        add_problem(&checkup->examined, "driver",
                    "reinstall the driver or restart the machine; KJIT_TARGET=cpu runs kernels without the GPU", "%.*s",
                    (int)strcspn(checkup->task->failure.message, "\n"), checkup->task->failure.message);
    bool has_gpu = checkup->target && !equal(checkup->target, "cpu");
    checkup->has_nvidia_gpu = has_gpu && starts_with(checkup->target, "sm_");
    report(checkup, "gpu",
           has_gpu && name && *name ? arena_format(arena, "%s (%s)", name, checkup->target)
           : has_gpu                ? checkup->target
                                    : NULL);
    report(checkup, "driver",
           checkup->driver_cuda ? arena_format(arena, "NVIDIA, for CUDA %s", checkup->driver_cuda) : NULL);
}

static void look_at_toolkit(Checkup *checkup) {
    Arena *arena = checkup->arena;
    Strings roots = cuda_toolkit_roots(checkup->task);
    ADD(arena, &roots, toolkit_among_packages(checkup->task, major_version(checkup->examined.torch_cuda)));
    EACH(root, roots) {
        const char *nvcc = arena_format(arena, "%s/bin/nvcc", *root);
        if (checkup->toolkit_cuda || !is_file(nvcc)) continue;
        checkup->toolkit = *root;
        checkup->toolkit_cuda = text_after(arena, output_of_path(checkup->task, nvcc, "--version"), "release ", ",\n");
    }
    report(checkup, "toolkit",
           checkup->toolkit_cuda ? arena_format(arena, "CUDA %s in %s", checkup->toolkit_cuda, checkup->toolkit)
                                 : NULL);
}

static void look_at_runtime_compilers(Checkup *checkup) {
    CudaToolkit found;
    bool has_nvrtc = find_cuda_toolkit(checkup->task, &found);
    checkup->nvrtc_major = has_nvrtc ? found.major : 0;
    report(checkup, "nvrtc",
           has_nvrtc ? arena_format(checkup->arena, "%d.%d at %s", found.major, found.minor, found.nvrtc) : NULL);
    if (!has_nvrtc && checkup->has_nvidia_gpu)
        add_problem(&checkup->examined, "nvrtc", "install a CUDA build of PyTorch, or a CUDA toolkit and set CUDA_HOME",
                    "there is a GPU, and no NVRTC to compile for it");
    Rocm rocm;
    bool has_hiprtc = find_rocm(checkup->task, &rocm);
    report(checkup, "hiprtc", has_hiprtc ? rocm.hiprtc : NULL);
    if (!has_hiprtc && checkup->target && starts_with(checkup->target, "gfx"))
        add_problem(&checkup->examined, "hiprtc", "install ROCm and set ROCM_PATH, or install a ROCm build of PyTorch",
                    "there is an AMD GPU, and no hiprtc to compile for it");
}

// Builds work without it, so this is no problem.
static void look_at_plugin(Checkup *checkup, const HostCompiler *compiler) {
    Instantiator tried = {0};
    if (!checkup->examined.torch_root || (!compiler->is_clang && !try_instantiator(checkup->task, compiler, &tried)))
        return;
    report(checkup, "templates",
           tried.problem ? arena_format(checkup->arena,
                                        "kjit can't precompile PyTorch's, so each file takes longer; %s", tried.problem)
                         : "PyTorch's are precompiled");
}

static void look_at_host_compiler(Checkup *checkup) {
    Arena *arena = checkup->arena;
    HostCompiler compiler;
    if (!find_host_compiler(checkup->task, (Strings){0}, &compiler)) {
        report(checkup, "host_compiler", NULL);
        add_problem(&checkup->examined, "host_compiler", "install g++, or name a compiler that works in CXX", "%s",
                    checkup->task->failure.message);
        return;
    }
    const char *version = text_after(arena, output_of(checkup->task, compiler.command, "-dumpversion"), "", "\n");
    checkup->gcc_major = compiler.is_clang ? 0 : major_version(version);
    report(checkup, "host_compiler",
           arena_format(arena, "%s %s at %s", compiler.is_clang ? "clang" : "GCC", version ? version : "?",
                        strings_join(arena, compiler.command, " ")));
    look_at_plugin(checkup, &compiler);
}

static void look_at_python(Checkup *checkup) {
    Examined *examined = &checkup->examined;
    Arena *arena = checkup->arena;
    report(checkup, "python",
           examined->python && examined->python_version
               ? arena_format(arena, "%s at %s", examined->python_version, examined->python)
               : NULL);
    const char *device = examined->torch_cuda  ? arena_format(arena, "CUDA %s", examined->torch_cuda)
                         : examined->torch_hip ? arena_format(arena, "ROCm %s", examined->torch_hip)
                                               : "no GPU support";
    report(checkup, "torch",
           examined->torch_root ? arena_format(arena, "%s with %s and the %s ABI", examined->torch_version, device,
                                               examined->has_cxx11_abi ? "C++11" : "pre-C++11")
                                : NULL);
    if (examined->torch_root && examined->python_include_dir &&
        !is_file(arena_format(arena, "%s/Python.h", examined->python_include_dir)))
        add_problem(examined, "python_headers", "install python3-dev, or your system's like",
                    "extensions need Python.h, which is not in %s", examined->python_include_dir);
}

static void compare_with_driver(Checkup *checkup, const char *part, int major) {
    if (!checkup->has_nvidia_gpu || !major_version(checkup->driver_cuda) ||
        major <= major_version(checkup->driver_cuda))
        return;
    add_problem(&checkup->examined, "driver",
                arena_format(checkup->arena, "upgrade the driver, or install %s for CUDA %d", part,
                             major_version(checkup->driver_cuda)),
                "%s is for CUDA %d, and the driver goes only up to CUDA %s", part, major, checkup->driver_cuda);
}

static void compare_torch_with_gpu(Checkup *checkup) {
    Examined *examined = &checkup->examined;
    SharedObject kernels;
    if (!examined->torch_cuda)
        add_problem(examined, "cuda_version", "install a CUDA build of PyTorch",
                    "there is an NVIDIA GPU, and PyTorch %s was built without CUDA", examined->torch_version);
    if (!open_torch_library(examined, "libtorch_cuda.so", &kernels)) return;
    Strings architectures = architectures_in(checkup->arena, gpu_code_of(&kernels.elf));
    if (architectures.count && !can_run_on(architectures, checkup->target))
        add_problem(examined, "gpu_architecture", "install a PyTorch that was built for this GPU",
                    "PyTorch %s has GPU code for %s, and none of that runs on %s", examined->torch_version,
                    strings_join(checkup->arena, architectures, ", "), checkup->target);
}

static void compare_compilers(Checkup *checkup) {
    Examined *examined = &checkup->examined;
    Arena *arena = checkup->arena;
    if (examined->torch_root && checkup->gcc_major && checkup->gcc_major < OLDEST_GCC_FOR_TORCH)
        add_problem(examined, "host_compiler", "install a later g++, and name it in CXX",
                    "PyTorch's headers need GCC %d or later, and this is GCC %d", OLDEST_GCC_FOR_TORCH,
                    checkup->gcc_major);
    if (!checkup->toolkit_cuda) return;
    int torch_major = major_version(examined->torch_cuda);
    if (torch_major && torch_major != major_version(checkup->toolkit_cuda))
        add_problem(examined, "cuda_version", arena_format(arena, "set CUDA_HOME to a CUDA %d toolkit", torch_major),
                    "nvcc is of CUDA %s and PyTorch of CUDA %s, which matters to extensions that need nvcc",
                    checkup->toolkit_cuda, examined->torch_cuda);
    Strings limits = glob_below(arena, checkup->toolkit, "{.,targets/*}/include/crt");
    int latest = limits.count
                     ? major_version(text_in_file(arena, limits.items[0], "host_config.h", "#if __GNUC__ > ", "\n"))
                     : 0;
    if (latest && checkup->gcc_major > latest)
        add_problem(examined, "host_compiler",
                    arena_format(arena, "install g++-%d and name it in CXX, or a later toolkit", latest),
                    "the nvcc of CUDA %s takes GCC up to %d, and this is GCC %d", checkup->toolkit_cuda, latest,
                    checkup->gcc_major);
}

bool examine_machine(Task *task, Frame *reply) {
    Checkup checkup = {.task = task, .arena = task->arena, .parts = arena_json(task->arena, json_object())};
    if (!read_examined(task, &checkup.examined)) return false;
    adopt_pytorchs_rocm(task);
    look_at_gpu(&checkup);
    look_at_toolkit(&checkup);
    look_at_runtime_compilers(&checkup);
    look_at_host_compiler(&checkup);
    look_at_python(&checkup);
    report(&checkup, "cache", task->request->service->cache_folder);
    report(&checkup, "store", examine_store(&checkup.examined));
    int torch_major = major_version(checkup.examined.torch_cuda);
    compare_with_driver(&checkup, "PyTorch", torch_major);
    if (checkup.nvrtc_major != torch_major) compare_with_driver(&checkup, "NVRTC", checkup.nvrtc_major);
    if (checkup.has_nvidia_gpu && checkup.examined.torch_root) compare_torch_with_gpu(&checkup);
    compare_compilers(&checkup);
    reply->header = json_pack("{s:O,s:O}", "parts", checkup.parts, "problems", checkup.examined.problems);
    return true;
}
