#include "daemon/extension/headers/installed_macros.h"
#include "daemon/extension/headers/precompiled.h"
#include "daemon/extension/link/link.h"
#include "daemon/extension/operations.h"
#include "daemon/extension/routes/helpers.h"

// Headers whose macros sources often need known.
static const char COMMON_HEADERS[] =
    "torch/extension.h algorithm assert.h cassert cfloat cmath cstdint cstdio cstdlib float.h iostream "
    "limits math.h stdexcept stdint.h stdio.h stdlib.h string tuple vector";
static const char CUDA_HEADERS[] = "cuda.h cuda_bf16.h cuda_fp16.h cuda_runtime.h cuda_runtime_api.h";

typedef struct {
    const Extension *extension;
    enum { PRECOMPILE, PRECOMPILE_OPTIMISED, LIST_MACROS, FIRST_HELPER } work;
} WarmItem;

static bool precompile_core(Task *task, const Extension *extension, bool optimised) {
    HostFlags flags = extension->cpp_flags;
    flags.optimised = optimised;
    HeaderIndex index;
    CacheEntry *entry;
    if (!load_index(task, extension, &flags, "", &index)) return false;
    Precompiled core = lean_core(task->arena, extension, &flags, "", &index);
    return precompile(task, &core, &entry);
}

static bool list_macros(Task *task, const Extension *extension) {
    Strings headers = strings_split(task->arena, COMMON_HEADERS, ' ');
    if (!empty_library(task, extension) || !prepare_installed_headers(task, extension, false, headers)) return false;
    strings_extend(task->arena, &headers, strings_split(task->arena, CUDA_HEADERS, ' '));
    return !extension->with_cuda || prepare_installed_headers(task, extension, true, headers);
}

static bool run_job(Task *task, void *item) {
    const WarmItem *job = item;
    if (job->work >= FIRST_HELPER) return build_helper(task, job->extension, (Helper)(job->work - FIRST_HELPER));
    return job->work == LIST_MACROS ? list_macros(task, job->extension)
                                    : precompile_core(task, job->extension, job->work == PRECOMPILE_OPTIMISED);
}

bool warm_extensions(Task *task, Frame *reply) {
    Extension extension;
    if (!may_wait(task) || !read_extension(task, &extension)) return false;
    WarmItem jobs[FIRST_HELPER + HELPER_COUNT];
    for (size_t i = 0; i < COUNT(jobs); i++) jobs[i] = (WarmItem){&extension, i};
    if (!extension.cpp_flags.why_exact && !in_parallel(task, run_job, jobs, COUNT(jobs), sizeof *jobs)) return false;
    reply->header = json_pack("{s:i}", "compiles", (int)task->request->compiles);
    return true;
}
