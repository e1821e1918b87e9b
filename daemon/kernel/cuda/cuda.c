// The `cuda` backend's compiler.
#include "build_id.h"
#include "daemon/kernel/cuda/nvrtc.h"
#include "daemon/kernel/cuda/resources.h"
#include "daemon/kernel/probing.h"
#include "daemon/support/compiler_messages.h"

enum { STO_CUDA_ENTRY = 0x10 };
static const char REPORT[] = "--ptxas-options=-v";

typedef struct {
    Prober prober; // first, so that its pointer leads here
    NvrtcJob job;
    NvrtcResult result;
} Build;

static void *prepare(Task *task, const KernelSource *source, KeyBuilder *key) {
    CudaToolkit *toolkit = NEW(task->arena, CudaToolkit);
    if (!find_cuda_toolkit(task, toolkit)) return NULL;
    key_add(key, toolkit->identity);
    key_add(key, KJIT_NVRTC_HEADERS_ID);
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

static void pre_include(Task *task, NvrtcJob *job, const char *header) {
    ADD(task->arena, &job->options, arena_format(task->arena, "--pre-include=%s", own_headers(task, header)));
}

static void fit_to_source(Task *task, const Preview *preview, NvrtcJob *job) {
    Arena *arena = task->arena;
    job->uses_runtime = !preview->is_complete;
    EACH(token, preview->tokens) {
        if (token->kind == TOKEN_INCLUDE) ADD(arena, &job->headers, token->text);
        job->uses_runtime |= token->kind == TOKEN_NAME && is_runtime_name(token->text, token->length);
    }
    if (!strings_contain(job->headers, "stdint.h") && !strings_contain(job->headers, "cstdint") &&
        defines_own_integers(arena, preview->items))
        ADD(arena, &job->options, "-DKJIT_OWN_INTEGER_TYPES");
    if (preview->names_std) pre_include(task, job, "common/kjit/unasked.h");
    if (counts_on_hip_header(job->text)) pre_include(task, job, "common/hip/hip_runtime.h");
}

static bool asks_for_report(const char *option) {
    return equal(option, REPORT) || equal(option, "--ptxas-options=--verbose");
}

static Strings without_report(Arena *arena, Strings options) {
    Strings rest = {0};
    EACH(option, options) {
        if (!asks_for_report(*option)) ADD(arena, &rest, *option);
    }
    return rest;
}

// NVRTC logs the report of ptxas in place of its errors, so those take a second run.
static bool run_reporting(Task *task, const NvrtcJob *job, Product *product, NvrtcResult *result) {
    if (!run_nvrtc(task, job, product, result)) return false;
    if (result->succeeded || !compiler_says(result->log, SAYS_PTXAS_REPORT)) return true;
    NvccFlags flags = *job->flags;
    NvrtcJob quiet = *job;
    flags.device = without_report(task->arena, flags.device);
    quiet.options = without_report(task->arena, job->options);
    quiet.flags = &flags;
    return run_nvrtc(task, &quiet, product, result);
}

static bool run(Prober *prober, Strings names, Product *product, Probed *out) {
    Build *build = (Build *)prober;
    Arena *arena = prober->task->arena;
    build->job.expressions = (Strings){0};
    EACH(name, names) {
        ADD(arena, &build->job.expressions, *name,
            arena_format(arena, "kjit::probe<decltype(kjit::describe(%s))>", *name));
    }
    if (!run_reporting(prober->task, &build->job, product, &build->result)) return false;
    *out = (Probed){build->result.succeeded, build->result.log, build->result.lowered, build->result.cubin};
    return true;
}

static bool is_entry(const Elf64_Sym *symbol) { return symbol->st_other & STO_CUDA_ENTRY; }

static void add_result(Arena *arena, const KernelSource *source, const NvrtcResult *result, Product *product) {
    describe_cuda_resources(arena, result->log, result->ptx.data, json_object_get(product->meta, "kernels"));
    bool wants_report = without_report(arena, source->flags.device).count < source->flags.device.count;
    json_object_set_new(product->meta, "log",
                        json_string(wants_report ? result->log : without_ptxas_report(arena, result->log)));
    json_object_set_new(product->meta, "ptx_bytes", json_integer((json_int_t)result->ptx.size));
    product->payload = (Bytes){result->cubin.data, result->cubin.size + result->ptx.size};
}

static bool compile(Task *task, const KernelSource *source, void *toolkit, Product *product) {
    Arena *arena = task->arena;
    NvrtcJob job = {.toolkit = toolkit,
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
    fit_to_source(task, &preview, &job);
    ADD(arena, &job.options, REPORT);
    Build build = {{task, source, preview.items, nvrtc_logged_source(task, &job), "__nv_name_map", 2, run, is_entry},
                   job};
    Probed probed;
    if (!compile_with_probes(&build.prober, product, &probed)) return false;
    add_result(arena, source, &build.result, product);
    return true;
}

const Compiler CUDA_COMPILER = {"sm_", prepare, compile};
