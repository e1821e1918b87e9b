#include "daemon/device/nvrtc.h"

#include <ctype.h>
#include <stdlib.h>

#include "cache/inputs.h"
#include "daemon/build/workers.h"
#include "daemon/device/resources.h"
#include "daemon/support/compiler_messages.h"
#include "daemon/syntax/token.h"

static const char REPORT[] = "--ptxas-options=-v";

// Headers that take NVRTC a second or more, and so repay a precompiled header.
static const char *const HEAVY_HEADERS[] = {"cub/",          "thrust/", "cuda/",    "cooperative_groups",
                                            "cuda_pipeline", "cute/",   "cutlass/", "complex"};

static bool at_least(const CudaToolkit *toolkit, int major, int minor) {
    return toolkit->major * 100 + toolkit->minor >= major * 100 + minor;
}

bool is_runtime_name(const char *name, size_t length) {
    static const char *const stems[] = {"cuda", "tex", "surf"};
    for (size_t i = 0; i < COUNT(stems); i++) {
        size_t stem = strlen(stems[i]);
        if (length > stem && !memcmp(name, stems[i], stem) &&
            (isupper((unsigned char)name[stem]) || isdigit((unsigned char)name[stem])))
            return true;
    }
    return length > 2 && !memcmp(name, "CU", 2) && (name[2] == '_' || islower((unsigned char)name[2]));
}

const char *nvrtc_macros(Task *task, const CudaToolkit *toolkit, const char *target) {
    char *variant;
    long number = strtol(target + strlen("sm_"), &variant, 10);
    Text text = text_new(task->arena);
    text_format(&text,
                "#define __CUDA_ARCH__ %ld0\n#define __CUDACC__ 1\n#define __CUDACC_VER_MAJOR__ %d\n#define "
                "__CUDACC_VER_MINOR__ %d\n",
                number, toolkit->major, toolkit->minor);
    if (*variant == 'a')
        text_format(&text, "#define __CUDA_ARCH_FEAT_SM%ld_ALL 1\n#define __CUDA_ARCH_SPECIFIC__ %ld0\n", number,
                    number);
    if (*variant) text_format(&text, "#define __CUDA_ARCH_FAMILY_SPECIFIC__ %ld0\n", number);
    return text.data;
}

static bool is_heavy(const char *header) {
    for (size_t i = 0; i < COUNT(HEAVY_HEADERS); i++)
        if (starts_with(header, HEAVY_HEADERS[i])) return true;
    return false;
}

bool has_heavy_header(const DeviceJob *job) {
    EACH(header, job->headers) {
        if (is_heavy(*header)) return true;
    }
    return false;
}

typedef struct {
    const char *end; // of the line of the last include worth precompiling, or NULL
    unsigned next_line;
    Key directives; // up to there
} HeaderPrefix;

// NVRTC precompiles the directives that a source starts with. Stopping after the last heavy include leaves the user's
// own headers and macros below it free to change.
static HeaderPrefix find_header_prefix(Task *task, const DeviceJob *job) {
    bool hides_heavy = has_heavy_header(job), found_heavy = false;
    HeaderPrefix prefix = {0};
    KeyBuilder key;
    key_start(&key, "header prefix");
    Lexer lexer = lexer_start(task->arena, job->text, job->name);
    int depth = 0;
    for (Token token = lexer_next(&lexer); is(&token, "#");) {
        Tokens line = {0};
        const char *end;
        unsigned last_line;
        do {
            PUSH(task->arena, &line, token);
            end = lexer.at, last_line = lexer.line;
        } while (!((token = lexer_next(&lexer)).flags & STARTS_LINE));
        const Token *word = line.items + 1;
        if (is(word, "line")) break;
        key_add(&key, spell(task->arena, line.items, line.items + line.count));
        depth += is_any(word, "if ifdef ifndef") - is(word, "endif");
        if (depth || !is(word, "include") || line.count < 3) continue;
        bool heavy = is_heavy(spell(task->arena, word + 1, line.items + line.count) + 1);
        if (heavy || (hides_heavy && !found_heavy)) prefix = (HeaderPrefix){end, last_line, key_finish(&key)};
        found_heavy |= heavy;
    }
    return prefix;
}

static Strings installed_dirs(Task *task, const DeviceJob *job) {
    Strings folders = {0};
    ADD(task->arena, &folders, own_headers(task, "nvrtc"), own_headers(task, "common"));
    strings_extend(task->arena, &folders, job->toolkit->include_dirs);
    ADD(task->arena, &folders, own_headers(task, "nvrtc/fallback"));
    return folders;
}

static const char *remedy_for(const char *header) {
    if (is_cccl_header(header))
        return "it belongs to CCCL, which PyTorch's wheels leave out: pip install nvidia-cuda-cccl (for CUDA 12, "
               "nvidia-cuda-cccl-cu12), or set CUDA_HOME to a toolkit of the same major version";
    if (starts_with(header, "crt/"))
        return "PyTorch's wheels leave it out: pip install nvidia-cuda-crt (for CUDA 12, nvidia-cuda-nvcc-cu12), or "
               "set CUDA_HOME to a toolkit of the same major version";
    return remedy_for_host_header(header);
}

LoggedSource nvrtc_logged_source(Task *task, const DeviceJob *job) {
    LoggedSource source = {job->name, job->text, installed_dirs(task, job), remedy_for};
    ADD(task->arena, &source.installed_dirs, task->request->service->headers);
    return source;
}

static Strings options_for(Task *task, const DeviceJob *job, bool minimal) {
    Arena *arena = task->arena;
    Strings options = {0}, folders = {0}, installed = installed_dirs(task, job);
    ADD(arena, &options, arena_format(arena, "--gpu-architecture=%s", job->target),
        arena_format(arena, "--std=%s", job->flags->standard ? job->flags->standard : "c++17"),
        "--device-as-default-execution-space", "--device-int128",
        arena_format(arena, "--pre-include=%s/kjit/%s.h", installed.items[0], job->is_bare ? "probes" : "prelude"));
    if (at_least(job->toolkit, 12, 9)) ADD(arena, &options, "--no-cache");
    if (job->only_checks) ADD(arena, &options, "--fdevice-syntax-only");
    if (minimal) ADD(arena, &options, "--minimal");
    if (has_heavy_header(job))
        ADD(arena, &options, arena_format(arena, "--pre-include=%s/kjit/before_cccl.h", installed.items[0]));
    strings_extend(arena, &options, job->flags->device);
    EACH(flag, job->flags->macros) { // see the end of nvrtc/kjit/probes.h
        bool is_t = (*flag)[2] == 'T' && strchr("=", (*flag)[3]);
        ADD(arena, &options, is_t ? arena_format(arena, "%.2sKJIT_DEFERRED_%s", *flag, *flag + 2) : *flag);
    }
    strings_extend(arena, &options, job->options);
    EACH(folder, job->flags->include_dirs) { // a toolkit's folder among the user's would hide our stand-ins
        const char *real = real_path(arena, *folder);
        if (!real || !strings_contain(installed, real)) ADD(arena, &folders, *folder);
    }
    strings_extend(arena, &folders, installed);
    EACH(folder, folders) ADD(arena, &options, arena_format(arena, "--include-path=%s", *folder));
    return options;
}

static bool run_once(Task *task, const DeviceJob *job, bool minimal, HeaderPrefix prefix, Product *product,
                     DeviceModule *result) {
    Arena *arena = task->arena;
    Strings options = options_for(task, job, minimal);
    WorkerJob work = {
        .flavour = arena_format(arena, "%s %s %d", job->toolkit->nvrtc, job->toolkit->identity, job->flags->debug),
        .payload = job->text};
    if (prefix.end) {
        KeyBuilder key;
        key_start(&key, prefix.directives.hex);
        key_add_strings(&key, options);
        key_add_number(&key, job->respelling.is_needed);
        key_add_strings(&key, job->respelling.macros);
        key_add(&key, job->name);
        key_add(&key, job->folder);
        work.affinity = arena_format(arena, "%s", key_finish(&key).hex);
        work.payload = string_bytes(arena_format(arena, "%.*s\n#pragma nv_hdrstop\n#line %u\n%s",
                                                 (int)(prefix.end - job->text.data), job->text.data, prefix.next_line,
                                                 prefix.end));
    }
    work.header = arena_json(
        arena, allocated(json_pack("{s:s,s:s,s:s,s:s,s:o,s:o,s:o,s:O,s:s*,s:s}", "compiler", "nvrtc", "library",
                                   job->toolkit->nvrtc, "name", job->name, "folder", job->folder, "options",
                                   strings_to_json(options), "expressions", strings_to_json(job->expressions),
                                   "installed_dirs", strings_to_json(nvrtc_logged_source(task, job).installed_dirs),
                                   "roots", json_object_get(product->inputs, "roots"), "precompiled", work.affinity,
                                   "work_folder", task->request->service->work_folder)));
    if (job->respelling.is_needed) {
        work.payload = respell(arena, work.payload, job->respelling.macros);
        json_object_set_new(work.header, "attribute_macros", strings_to_json(job->respelling.macros));
    }
    Frame reply;
    if (!workers_run(task, &work, &reply)) return false;
    if (get_string(reply.header, "problem"))
        return task_fail(task, KJIT_ERROR_SYSTEM, "%s", get_string(reply.header, "problem"));
    size_t cubin_size = (size_t)get_integer(reply.header, "binary_bytes");
    *result = (DeviceModule){.succeeded = get_flag(reply.header, "succeeded"),
                             .log = get_string_or(reply.header, "log", ""),
                             .lowered = strings_from_json(arena, json_object_get(reply.header, "lowered")),
                             .cubin = {reply.payload.data, cubin_size},
                             .ptx = {reply.payload.data + cubin_size, reply.payload.size - cubin_size},
                             .known_targets = strings_from_json(arena, json_object_get(reply.header, "known_targets"))};
    const json_t *inputs = json_object_get(reply.header, "inputs");
    if (result->succeeded && (!inputs || !inputs_add_all(product->inputs, inputs))) product->is_transient = true;
    return true;
}

static bool run_nvrtc(Task *task, const DeviceJob *job, Product *product, DeviceModule *result) {
    bool has_paths = job->flags->debug || job->flags->line_info;
    HeaderPrefix prefix =
        at_least(job->toolkit, 12, 8) && !has_paths ? find_header_prefix(task, job) : (HeaderPrefix){0};
    bool minimal = at_least(job->toolkit, 12, 4) && !job->uses_runtime && !prefix.end;
    EACH(header, job->headers) minimal &= !is_heavy(*header) && !equal(*header, "curand_kernel.h");
    if (!run_once(task, job, minimal, prefix, product, result)) return false;
    bool shortcut_failed =
        minimal ? !result->succeeded : prefix.end && compiler_says(result->log, SAYS_BAD_PRECOMPILED_HEADER);
    return !shortcut_failed || run_once(task, job, false, (HeaderPrefix){0}, product, result);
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
bool run_nvrtc_with_report(Task *task, const DeviceJob *job, Product *product, DeviceModule *result) {
    DeviceJob reporting = *job;
    reporting.options = without_report(task->arena, job->options);
    ADD(task->arena, &reporting.options, REPORT);
    if (!run_nvrtc(task, &reporting, product, result)) return false;
    if (result->succeeded || !compiler_says(result->log, SAYS_PTXAS_REPORT)) return true;
    NvccFlags flags = *job->flags;
    DeviceJob quiet = *job;
    flags.device = without_report(task->arena, flags.device);
    quiet.flags = &flags;
    return run_nvrtc(task, &quiet, product, result);
}

const char *log_as_asked(Arena *arena, const NvccFlags *flags, const char *log) {
    return without_report(arena, flags->device).count < flags->device.count ? log : without_ptxas_report(arena, log);
}
