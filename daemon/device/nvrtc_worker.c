// NVRTC's precompiled headers work only in the process that made them, and don't notice an edited header. So a worker
// keeps one, in a nameless file, together with the user's files that went into it, and checks those before each use.
#include "daemon/device/nvrtc_worker.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/inputs.h"
#include "daemon/device/attributes.h"
#include "daemon/device/file_watch.h"
#include "daemon/device/nvrtc_api.h"
#include "daemon/support/compiler_messages.h"

enum { PRECOMPILED_HEAP_BYTES = 768 << 20, MAX_LOG_BYTES = 2 << 20, KEPT_HEAP_BYTES = 32 << 20 };

#define MEMBER(name, parameters) nvrtcResult(*name) parameters; // NOLINT(bugprone-macro-parentheses)
static struct {
    NVRTC_FUNCTIONS(MEMBER)
    NVRTC_OPTIONAL_FUNCTIONS(MEMBER)
    bool is_open;
} nvrtc;

static struct {
    json_t *key, *inputs;
    int fd;
} precompiled = {.fd = -1};

// From a wheel, NVRTC may not find its builtins beside itself.
static void open_builtins(Arena *arena, const char *library) {
    const char *folder = folder_of(arena, library),
               *start = replace_all(arena, base_name(library), "libnvrtc", "libnvrtc-builtins");
    DIR *listing = opendir(folder);
    if (!listing) return;
    for (struct dirent *file; (file = readdir(listing));)
        if (starts_with(file->d_name, start)) dlopen(arena_format(arena, "%s/%s", folder, file->d_name), RTLD_NOW);
    closedir(listing);
}

static bool open_nvrtc(Arena *arena, const char *path) {
    if (nvrtc.is_open) return true;

    // Each compile would give its memory back and fault it in again, which is a sixth of a small kernel's time.
    mallopt(M_TRIM_THRESHOLD, 2 * KEPT_HEAP_BYTES);
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES);
    open_builtins(arena, path);
    void *library = dlopen(path, RTLD_NOW);
    if (!library) return false;
#define RESOLVE(name, parameters) (*(void **)&nvrtc.name = dlsym(library, #name))
#define TRY_FOR(name, parameters) RESOLVE(name, parameters);
#define REQUIRE(name, parameters) nvrtc.is_open = nvrtc.is_open && RESOLVE(name, parameters);
    NVRTC_OPTIONAL_FUNCTIONS(TRY_FOR)
    nvrtc.is_open = true;
    NVRTC_FUNCTIONS(REQUIRE)
    return nvrtc.is_open;
}

static void forget_precompiled(void) {
    if (precompiled.fd >= 0) close(precompiled.fd);
    json_decref(precompiled.key);
    json_decref(precompiled.inputs);
    precompiled.key = precompiled.inputs = NULL;
    precompiled.fd = -1;
}

static void ask_for_precompiled(const json_t *job, FileWatch *watch, Strings *options) {
    Arena *arena = watch->arena;
    const json_t *key = json_object_get(job, "precompiled");
    if (!key || !nvrtc.nvrtcSetPCHHeapSize) return;
    ADD(arena, options, "--pch-messages=false", "--diag-suppress=20283"); // on a #line past the precompiled part
    if (json_equal(key, precompiled.key) && inputs_hold(precompiled.inputs, json_object_get(job, "roots"), NULL)) {
        watch->incomplete |= !inputs_add_all(watch->inputs, precompiled.inputs);
        ADD(arena, options, arena_format(arena, "--use-pch=/proc/self/fd/%d", precompiled.fd));
        return;
    }
    forget_precompiled();
    nvrtc.nvrtcSetPCHHeapSize(PRECOMPILED_HEAP_BYTES);
    make_folders(get_string(job, "work_folder"), 0700);
    watch->marker = arena_format(arena, "%s/%d.pch", get_string(job, "work_folder"), (int)getpid());
    ADD(arena, options, arena_format(arena, "--create-pch=%s", watch->marker));
}

static void keep_precompiled(const json_t *job, const FileWatch *watch, const char *log) {
    if (compiler_says(log, SAYS_BAD_PRECOMPILED_HEADER)) {
        forget_precompiled();
    } else if (watch->before_marker && !watch->incomplete &&
               (precompiled.fd = open(watch->marker, O_RDONLY | O_CLOEXEC)) >= 0) {
        precompiled.key = json_incref(json_object_get(job, "precompiled"));
        precompiled.inputs = json_incref(watch->before_marker);
    }
    if (watch->marker) unlink(watch->marker);
}

static Strings known_targets(Arena *arena) {
    int count = 0;
    nvrtc.nvrtcGetNumSupportedArchs(&count);
    int *numbers = NEW_ARRAY(arena, int, count);
    nvrtc.nvrtcGetSupportedArchs(numbers);
    Strings targets = {0};
    for (int i = 0; i < count; i++) ADD(arena, &targets, arena_format(arena, "sm_%d", numbers[i]));
    return targets;
}

static const char *read_log(Arena *arena, nvrtcProgram program, nvrtcResult result, Strings options) {
    size_t size = 0;
    nvrtc.nvrtcGetProgramLogSize(program, &size);
    char *log = arena_alloc(arena, size + 1);
    if (size) nvrtc.nvrtcGetProgramLog(program, log);
    if (size > MAX_LOG_BYTES) log[MAX_LOG_BYTES] = '\0';
    if (result != NVRTC_ERROR_INVALID_OPTION || !compiler_says(log, SAYS_BAD_ARCHITECTURE)) return log;
    return arena_format(arena, "error: this NVRTC can't build for %s; it knows %s\n", strchr(options.items[0], '=') + 1,
                        strings_join(arena, known_targets(arena), ", "));
}

// The payload is the cubin, then the PTX.
static void collect(Arena *arena, nvrtcProgram program, Strings expressions, Frame *reply) {
    json_t *names = json_array();
    EACH(expression, expressions) {
        const char *name = "";
        nvrtc.nvrtcGetLoweredName(program, *expression, &name);
        json_array_append_new(names, json_lossy_string(name, strlen(name)));
    }
    size_t cubin_size = 0, ptx_size = 0;
    nvrtc.nvrtcGetCUBINSize(program, &cubin_size);
    nvrtc.nvrtcGetPTXSize(program, &ptx_size);
    char *both = arena_alloc(arena, cubin_size + ptx_size + 1);
    if (cubin_size) nvrtc.nvrtcGetCUBIN(program, both);
    if (ptx_size) nvrtc.nvrtcGetPTX(program, both + cubin_size);
    reply->payload = (Bytes){both, cubin_size + strlen(both + cubin_size)};
    json_object_set_new(reply->header, "lowered", names);
    json_object_set_new(reply->header, "binary_bytes", json_integer((json_int_t)cubin_size));
}

void nvrtc_worker_compile(Arena *arena, const Frame *frame, Frame *reply) {
    const json_t *job = frame->header;
    reply->header = arena_json(arena, json_object());
    nvrtcProgram program;
    if (!open_nvrtc(arena, get_string(job, "library")) ||
        nvrtc.nvrtcCreateProgram(&program, frame->payload.data, get_string(job, "name"), 0, NULL, NULL)) {
        const char *cause = dlerror();
        json_object_set_new(reply->header, "problem",
                            json_sprintf("can't use NVRTC: %s", cause ? cause : "it refused a new program"));
        return;
    }
    Strings options = strings_from_json(arena, json_object_get(job, "options"));
    Strings expressions = strings_from_json(arena, json_object_get(job, "expressions"));
    EACH(expression, expressions) nvrtc.nvrtcAddNameExpression(program, *expression);
    FileWatch watch = {.arena = arena,
                       .folder = get_string(job, "folder"),
                       .installed_dirs = strings_from_json(arena, json_object_get(job, "installed_dirs")),
                       .inputs = arena_json(arena, inputs_create(json_object_get(job, "roots")))};
    if (json_object_get(job, "attribute_macros")) watch.edit = respell;
    watch.edit_context = strings_from_json(arena, json_object_get(job, "attribute_macros"));
    watch.incomplete = chdir(watch.folder) != 0; // NVRTC also looks at relative paths with stat
    ask_for_precompiled(job, &watch, &options);
    watch_files(&watch);
    nvrtcResult result = nvrtc.nvrtcCompileProgram(program, (int)options.count, options.items);
    watch_files(NULL);
    watch.incomplete |= chdir("/") != 0;

    const char *log = read_log(arena, program, result, options);
    if (json_object_get(job, "precompiled")) keep_precompiled(job, &watch, log);
    json_object_set_new(reply->header, "log", json_lossy_string(log, strlen(log)));
    json_object_set_new(reply->header, "succeeded", json_boolean(!result));
    if (result == NVRTC_ERROR_INVALID_OPTION)
        json_object_set_new(reply->header, "known_targets", strings_to_json(known_targets(arena)));
    if (watch.saw_any && !watch.incomplete) json_object_set(reply->header, "inputs", watch.inputs);
    if (!result) collect(arena, program, expressions, reply);
    nvrtc.nvrtcDestroyProgram(&program);
}
