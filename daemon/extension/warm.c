#include "daemon/build/timeline/explanation.h"
#include "daemon/compile/headers/autograd_code.h"
#include "daemon/compile/headers/header_survey.h"
#include "daemon/compile/headers/precompiled.h"
#include "daemon/compile/routes/helpers.h"
#include "daemon/compile/routes/passes.h"
#include "daemon/extension/link/link.h"
#include "daemon/extension/loader/architectures.h"
#include "daemon/extension/loader/device_passes.h"
#include "daemon/extension/operations.h"
#include "daemon/toolchain/target.h"

// The larger ones that public extensions often include.
static const char POPULAR_HEADERS[] =
    "torch/torch.h torch/all.h torch/script.h torch/library.h torch/python.h ATen/ATen.h ATen/AccumulateType.h "
    "ATen/cuda/Exceptions.h c10/cuda/CUDAStream.h c10/cuda/CUDAException.h cuda_bf16.h cub/cub.cuh "
    "cooperative_groups.h ATen/core/Tensor.h ATen/Functions.h ATen/Dispatch.h ATen/cuda/Atomic.cuh";

// Python's own flags hold -DNDEBUG, and many a setup.py adds -fopenmp. These get an index, but no precompiled header.
typedef struct {
    Core core;
    bool has_openmp;
} Variant;
static const Variant VARIANTS[] = {
    {{NDEBUG_MACRO, "", true}, false},
    {{NDEBUG_MACRO, REAL_BINDINGS_INCLUDE, false}, false},
    {{"", "", true}, true},
    {{"", REAL_BINDINGS_INCLUDE, false}, true},
};

typedef struct {
    const Project *project;
    enum {
        AUTOGRAD_CORE,
        BINDING_CORE,
        OPTIMISED_BINDING_CORE,
        CORE,
        OPTIMISED_CORE,
        CU_CORE,
        OPTIMISED_CU_CORE,
        PRECOMPILE_FULL,
        LIST_MACROS,
        SURVEY,
        FIRST_VARIANT,
        FIRST_HELPER = FIRST_VARIANT + COUNT(VARIANTS)
    } work;
} WarmItem;

static bool can_split_cu_files(const Project *project) { return project->with_cuda && !project->cu_flags.why_exact; }

// Host code in .cu files goes to nvcc's host compiler, which needn't be CXX.
static bool has_second_compiler(const Project *project) {
    return can_split_cu_files(project) && !equal(project->cu_flags.compiler.proper, project->cpp_flags.compiler.proper);
}

static bool precompile_core(Task *task, const Project *project, HostFlags flags, const Core *core, bool optimised) {
    flags.optimised = optimised;
    HeaderIndex index;
    if (!load_index(task, project, &flags, core, &index)) return false;
    Precompiled header = lean_core(task->arena, project, &flags, core, &index);
    return precompile(task, &header) &&
           (!leaves_out_autograd(task->arena, &header) || build_autograd_code(task, &header));
}

static bool list_macros(Task *task, const Project *project) {
    return empty_library(task, project) && prepare_common_macros(task, project, false) &&
           (!can_split_cu_files(project) || prepare_common_macros(task, project, true));
}

static bool survey_popular_headers(Task *task, const Project *project) {
    Strings headers = strings_split(task->arena, POPULAR_HEADERS, ' ');
    HeaderSurvey survey;
    EACH(header, headers) {
        if (!survey_header(task, project, &project->cpp_flags, *header, NULL, &survey)) return false;
    }
    return true;
}

// A compiler may lack OpenMP, as clang does without libomp.
static bool index_variant(Task *task, const Project *project, const Variant *variant) {
    HostFlags flags = project->cpp_flags;
    flags.dialect = (Strings){0};
    strings_extend(task->arena, &flags.dialect, project->cpp_flags.dialect);
    if (variant->has_openmp) ADD(task->arena, &flags.dialect, "-fopenmp");
    HeaderIndex index;
    if (load_index(task, project, &flags, &variant->core, &index)) return true;
    if (!variant->has_openmp || task->failure.status != KJIT_ERROR_COMPILE) return false;
    task->failure = (Failure){0};
    return true;
}

static bool precompile_full(Task *task, const Project *project) {
    Precompiled headers = full_headers(task->arena, project, &project->cpp_flags, "");
    return !get_flag(task->request->frame.header, "full") || precompile(task, &headers);
}

static bool run_job(Task *task, void *item) {
    const WarmItem *job = item;
    if (job->work >= FIRST_HELPER && is_pybind11s((Helper)(job->work - FIRST_HELPER)) &&
        job->project->compiler.is_clang)
        return true;
    if (job->work >= FIRST_HELPER) return build_helper(task, job->project, (Helper)(job->work - FIRST_HELPER));
    if (job->work >= FIRST_VARIANT) return index_variant(task, job->project, &VARIANTS[job->work - FIRST_VARIANT]);
    if (job->work == PRECOMPILE_FULL) return precompile_full(task, job->project);
    if (job->work == SURVEY) return survey_popular_headers(task, job->project);
    if (job->work == LIST_MACROS) return list_macros(task, job->project);
    if (job->work <= OPTIMISED_BINDING_CORE) {
        Core core = {.macros = "", .includes = REAL_BINDINGS_INCLUDE, .has_autograd = job->work == AUTOGRAD_CORE};
        return precompile_core(task, job->project, job->project->cpp_flags, &core, job->work == OPTIMISED_BINDING_CORE);
    }
    if (job->work == CORE || job->work == OPTIMISED_CORE)
        return precompile_core(task, job->project, job->project->cpp_flags, &COMMON_CORE, job->work == OPTIMISED_CORE);
    return !has_second_compiler(job->project) ||
           precompile_core(task, job->project, job->project->cu_flags, &COMMON_CORE, job->work == OPTIMISED_CU_CORE);
}

static bool run_counted_job(Task *task, void *item) {
    bool is_done = run_job(task, item);
    mark_part_done(task);
    return is_done;
}

// nvcc's macros depend on the target. With neither a GPU nor a list, there is none to prepare for.
static bool foresee_architectures(Task *task, Extension *extension) {
    if (!can_split_cu_files(&extension->project)) return true;
    const char *target = client_variable(task, "TORCH_CUDA_ARCH_LIST") ? "sm_" : detected_target(task);
    return !target || !starts_with(target, "sm_") ||
           choose_architectures(task, extension, &extension->project.architectures);
}

bool warm_extensions(Task *task, Frame *reply) {
    Extension extension;
    WarmItem jobs[FIRST_HELPER + HELPER_COUNT];
    if (!may_wait(task)) return false;
    start_timeline(task, BUILD_WARM, "warm", COUNT(jobs));
    if (!read_extension(task, &extension) || !foresee_architectures(task, &extension) || !study_nvcc(task, &extension))
        return false;
    for (size_t i = 0; i < COUNT(jobs); i++) jobs[i] = (WarmItem){&extension.project, i};
    bool is_done =
        extension.project.cpp_flags.why_exact || in_parallel(task, run_counted_job, jobs, COUNT(jobs), sizeof *jobs);
    if (task->request->compiles) keep_explanation(task, explain_timeline(task, !is_done));
    if (!is_done) return false;
    reply->header = json_pack("{s:i}", "compiles", (int)task->request->compiles);
    return true;
}
