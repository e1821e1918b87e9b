// The `cuda` backend's compiler.
#include "build_id.h"
#include "daemon/device/nvrtc.h"
#include "daemon/device/resources.h"
#include "daemon/kernel/cuda/nvcc.h"
#include "daemon/kernel/probing.h"
#include "daemon/support/compiler_messages.h"
#include "daemon/toolchain/target.h"

typedef struct {
    Prober prober; // first, so that its pointer leads here
    DeviceJob job;
    DeviceModule result;
} Build;

static void *prepare(Task *task, const KernelSource *source, KeyBuilder *key) {
    CudaToolkit *toolkit = NEW(task->arena, CudaToolkit);
    if (!find_cuda_toolkit(task, toolkit)) return NULL;
    key_add(key, toolkit->identity);
    key_add(key, KJIT_NVRTC_HEADERS_ID);
    if (strstr(source->text.data, "thrust")) key_add_nvcc(task, key);
    return toolkit;
}

// Source written for bare NVRTC often has its own, with long long.
static bool defines_own_integers(Arena *arena, Items items) {
    EACH(item, items) {
        TokenRefs names = (item->marks & MARK_ALIAS) && !*item->scope ? declared_names(arena, item) : (TokenRefs){0};
        EACH(name, names) {
            if (is_any(*name, "int8_t int64_t uint64_t intptr_t uintptr_t ssize_t ulong")) return true;
        }
    }
    return false;
}

static void pre_include(Task *task, DeviceJob *job, const char *header) {
    ADD(task->arena, &job->options, arena_format(task->arena, "--pre-include=%s", own_headers(task, header)));
}

#define KJIT_UNARY(name) #name " "
#define KJIT_BINARY KJIT_UNARY
#define KJIT_TEST KJIT_UNARY
#define KJIT_EXPORT KJIT_UNARY
#define KJIT_SCALING(name, Second) KJIT_UNARY(name)
static const char MATHS_NAMES[] =
#include "kernels/include/nvrtc/kjit/maths_functions.h"
    "pow fma std ##";
static const char HEADERS_WITHOUT_MATHS[] =
    "cuda_runtime cuda cuda_fp16 cuda_bf16 cstdint stdint cstdio stdio cfloat float cmath math";

// Reading kjit/maths.h takes a fifth of a small kernel's time. The text is searched before it is preprocessed, so no
// branch or macro can hide a name.
static bool may_need_maths(Arena *arena, const DeviceJob *job) {
    const char *macros = strings_join(arena, job->flags->macros, " ");
    Tokens tokens = tokenize(arena, string_bytes(arena_format(arena, "%s\n%s", macros, job->text.data)), "");
    EACH(token, tokens) {
        if (is_any(token, MATHS_NAMES)) return true;
        if (!is_any(token, "include include_next")) continue;
        if (job->flags->include_dirs.count || !is(token + 1, "<") || !is_any(token + 2, HEADERS_WITHOUT_MATHS) ||
            !is_any(token + 3, ". >"))
            return true;
    }
    return false;
}

static void fit_to_source(Task *task, const Preview *preview, DeviceJob *job) {
    Arena *arena = task->arena;
    job->uses_runtime = !preview->is_complete;
    EACH(token, preview->tokens) {
        if (token->kind == TOKEN_INCLUDE) ADD(arena, &job->headers, token->text);
        job->uses_runtime |= token->kind == TOKEN_NAME && is_runtime_name(token->text, token->length);
    }
    if (!strings_contain(job->headers, "stdint.h") && !strings_contain(job->headers, "cstdint") &&
        defines_own_integers(arena, preview->items))
        ADD(arena, &job->options, "-DKJIT_OWN_INTEGER_TYPES");
    if (!may_need_maths(arena, job)) ADD(arena, &job->options, "-DKJIT_WITHOUT_MATHS");
    if (preview->names_std) pre_include(task, job, "common/kjit/unasked.h");
    if (counts_on_hip_header(job->text)) pre_include(task, job, "common/hip/hip_runtime.h");
}

static bool run(Prober *prober, Strings names, Product *product, Probed *out) {
    Build *build = (Build *)prober;
    Arena *arena = prober->task->arena;
    build->job.expressions = (Strings){0};
    EACH(name, names) { // nvcc's are cast to void *, which takes no overloaded name and no bare variable
        const char *probe = arena_format(arena, "kjit::probe<decltype(kjit::describe(%s))>", *name);
        if (build->job.nvcc)
            ADD(arena, &build->job.expressions, arena_format(arena, "kjit::address(%s)", *name),
                arena_format(arena, "&%s", probe));
        else
            ADD(arena, &build->job.expressions, *name, probe);
    }
    if (!compile_device_job(prober->task, &build->job, product, &build->result)) return false;
    *out = (Probed){build->result.succeeded, build->result.log, build->result.lowered, build->result.cubin};
    return true;
}

static void add_result(Arena *arena, const KernelSource *source, const DeviceModule *result, Product *product) {
    describe_cuda_resources(arena, result->log, result->ptx.data, json_object_get(product->meta, "kernels"));
    mark_cooperative_kernels(arena, result->ptx.data, json_object_get(product->meta, "kernels"));
    json_object_set_new(product->meta, "log", json_string(log_as_asked(arena, &source->flags, result->log)));
    json_object_set_new(product->meta, "ptx_bytes", json_integer((json_int_t)result->ptx.size));
    product->payload = (Bytes){result->cubin.data, result->cubin.size + result->ptx.size};
}

static bool declares_more_than_kernels(Items items) {
    EACH(item, items) {
        if (item->kind <= ITEM_OTHER && !is_kernel(item)) return true;
    }
    return false;
}

// Source written for bare NVRTC may define what the prelude gives, such as M_PI. If it fails without the prelude too,
// the first errors stand.
static bool try_bare(Build *build, Product *product) {
    Task *task = build->prober.task;
    if (task->failure.status != KJIT_ERROR_COMPILE || build->result.known_targets.count ||
        has_heavy_header(&build->job) || !declares_more_than_kernels(build->prober.items))
        return false;
    Failure first = task->failure;
    Probed probed;
    task->failure = (Failure){0};
    build->job.is_bare = true;
    Strings options = build->job.options;
    build->job.options = (Strings){0};
    EACH(option, options) {
        if (!starts_with(*option, "--pre-include")) ADD(task->arena, &build->job.options, *option);
    }
    if (compile_with_probes(&build->prober, product, &probed)) return true;
    task->failure = first;
    return false;
}

static bool build_with_nvcc(Build *build, Product *product, DeviceModule *result) {
    Prober *prober = &build->prober;
    Probed probed;
    if (!job_for_nvcc(prober->task, prober->source, &build->job)) return false;
    prober->logged = build->job.logged;
    prober->names_file = WANTED_FILE;
    bool is_built = compile_with_probes(prober, product, &probed);
    *result = build->result;
    return is_built;
}

static bool includes_thrust(const Preview *preview, const Token **include) {
    EACH(token, preview->tokens) {
        *include = token;
        if (token->kind == TOKEN_INCLUDE && starts_with(token->text, "thrust/") &&
            !equal(token->text, "thrust/version.h"))
            return true;
    }
    return false;
}

static bool build_for_target(Task *task, const KernelSource *source, const CudaToolkit *toolkit, Product *product,
                             DeviceModule *result) {
    Arena *arena = task->arena;
    DeviceJob job = {.toolkit = toolkit,
                     .name = source->name,
                     .folder = source->folder,
                     .target = source->target,
                     .text = source->text,
                     .flags = &source->flags};
    // NVRTC looks for quoted includes beside the program's name, so a name that points elsewhere goes in a #line.
    if (strchr(source->name, '/') && !equal(folder_of(arena, source->name), source->folder)) {
        job.name = "kernel.cu";
        Text text = under_its_name(arena, source);
        job.text = text_bytes(&text);
    }
    Preview preview = preview_source(
        task, source, arena_format(arena, "%s#define __CUDACC_RTC__ 1\n", nvrtc_macros(task, toolkit, source->target)));
    LoggedSource logged = nvrtc_logged_source(task, &job);
    bool is_cpp20 = source->flags.standard && starts_with(source->flags.standard, "c++2");
    Reason reason = plan_respelling(arena, preview.tokens, is_cpp20, &job.respelling);
    if (reason.why) fail_at(task, &logged, reason.file, reason.line, 0, reason.why);

    fit_to_source(task, &preview, &job);
    if (!preview.is_complete) ADD(arena, &job.options, "--diag-error=1866"); // an attribute that the plan never saw
    Build build = {{task, source, preview.items, logged, "__nv_name_map", 2, run, is_cubin_entry}, job};
    Probed probed;
    bool built = !reason.why && (compile_with_probes(&build.prober, product, &probed) || try_bare(&build, product));
    *result = build.result;
    const Token *include;
    if (built || task->failure.status != KJIT_ERROR_COMPILE || result->known_targets.count ||
        !includes_thrust(&preview, &include))
        return built;

    // Most of Thrust's headers hold host code, which NVRTC refuses.
    task->failure = (Failure){0};
    if (find_nvcc(task)) return build_with_nvcc(&build, product, result);
    return fail_at(task, &logged, include->file, include->line, 0,
                   "Thrust needs nvcc, which was not found: set CUDA_HOME to a toolkit, or use libcu++ "
                   "(<cuda/std/complex>, <cuda/std/algorithm>) or CUB's block and warp levels");
}

// Only one of the same major version is sure to suit the driver. Where it fails, the first failure stands.
static bool build_with_newer_nvrtc(Task *task, const KernelSource *source, const CudaToolkit *first, Product *product,
                                   DeviceModule *result) {
    Failure before = task->failure;
    CudaToolkit newest;
    task->failure = (Failure){0};
    if (find_newest_cuda_toolkit(task, &newest) && newest.major == first->major && newest.minor > first->minor &&
        build_for_target(task, source, &newest, product, result))
        return true;
    task->failure = before;
    return false;
}

// A cubin runs on later GPUs of its major version, and PTX on any later GPU.
static bool build_for_older_target(Task *task, const KernelSource *source, const CudaToolkit *toolkit, Strings known,
                                   Product *product) {
    KernelSource older = *source;
    long wanted = number_of_target(source->target), best = 0;
    EACH(target, known) {
        long number = number_of_target(*target);
        if (number > wanted || number <= best) continue;
        best = number;
        older.target = *target;
    }
    if (!best || best == wanted || !is_real_gpu(task, source->target)) return false;
    task->failure = (Failure){0};
    DeviceModule result;
    if (!build_for_target(task, &older, toolkit, product, &result)) return false;
    add_result(task->arena, source, &result, product);
    bool from_ptx = best / 10 != wanted / 10;
    if (from_ptx) { // once as the binary, with the NUL that the driver needs, and once to be shown
        Text both = text_new(task->arena);
        text_add_bytes(&both, result.ptx.data, result.ptx.size);
        text_add_bytes(&both, "", 1);
        text_add_bytes(&both, result.ptx.data, result.ptx.size);
        product->payload = text_bytes(&both);
    }
    json_object_set_new(product->meta, "notice",
                        json_sprintf("NVRTC %d.%d is older than %s, so kernels are built %s %s, which runs there; a "
                                     "newer NVRTC may make faster code",
                                     toolkit->major, toolkit->minor, source->target, from_ptx ? "as PTX for" : "for",
                                     older.target));
    return true;
}

static bool compile(Task *task, const KernelSource *source, void *toolkit, Product *product) {
    DeviceModule result;
    bool built = build_for_target(task, source, toolkit, product, &result);
    Strings known = result.known_targets;
    if (!built && known.count && !build_with_newer_nvrtc(task, source, toolkit, product, &result))
        return build_for_older_target(task, source, toolkit, known, product);
    if (!built && !known.count) return false;
    add_result(task->arena, source, &result, product);
    return true;
}

const Compiler CUDA_COMPILER = {"sm_", prepare, compile};
