#include "daemon/device/hiprtc_worker.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "daemon/device/hiprtc_api.h"
#include "daemon/support/text.h"

enum { MAX_LOG_BYTES = 2 << 20 };

// NOLINTBEGIN(bugprone-macro-parentheses)
#define HIPRTC_MEMBER(name, parameters) hiprtcResult(*name) parameters;
#define COMGR_MEMBER(name, parameters) amd_comgr_status_t(*name) parameters;
// NOLINTEND(bugprone-macro-parentheses)
static struct {
    HIPRTC_FUNCTIONS(HIPRTC_MEMBER)
    COMGR_FUNCTIONS(COMGR_MEMBER)
    bool is_open, has_comgr;
} rocm;

// A ROCm that brings its own C++ runtime, as conda's does, can't share this process's older one.
static bool open_rocm(Arena *arena, const json_t *job) {
    if (rocm.is_open) return true;
    setenv("TMPDIR", get_string(job, "work_folder"), true);
    setenv("AMD_COMGR_CACHE", "0", true); // a hit there would write no depfile
    const char *path = get_string(job, "hiprtc"), *comgr = get_string(job, "comgr");
    Lmid_t space = is_file(arena_format(arena, "%s/libstdc++.so.6", folder_of(arena, path))) ? LM_ID_NEWLM : LM_ID_BASE;
    void *library = dlmopen(space, path, RTLD_NOW);
    bool complete = library && dlinfo(library, RTLD_DI_LMID, &space) == 0;
#define RESOLVE(name, parameters) complete = complete && (*(void **)&rocm.name = dlsym(library, #name));
    HIPRTC_FUNCTIONS(RESOLVE)
    rocm.is_open = complete;
    complete = complete && comgr && (library = dlmopen(space, comgr, RTLD_NOW));
    COMGR_FUNCTIONS(RESOLVE)
    rocm.has_comgr = complete;
    return rocm.is_open;
}

// hiprtc crashes on an architecture that it doesn't know, so that is settled first.
static const char *objection_to(Arena *arena, const char *target) {
    size_t count = 0;
    if (!rocm.has_comgr || rocm.amd_comgr_get_isa_count(&count)) return NULL;
    Strings known = {0};
    for (size_t i = 0; i < count; i++) {
        const char *name = "";
        rocm.amd_comgr_get_isa_name(i, &name);
        if (strstr(name, "gfx")) ADD(arena, &known, strstr(name, "gfx"));
    }
    if (strings_contain(known, arena_copy(arena, target, strcspn(target, ":")))) return NULL;
    return arena_format(arena, "this hiprtc can't build for %s; it knows %s", target, strings_join(arena, known, ", "));
}

static json_t *read_log(Arena *arena, hiprtcProgram program) {
    size_t size = 0;
    rocm.hiprtcGetProgramLogSize(program, &size);
    char *log = arena_alloc(arena, size + 1);
    if (size) rocm.hiprtcGetProgramLog(program, log);
    return json_lossy_string(log, strnlen(log, MAX_LOG_BYTES));
}

void hiprtc_worker_compile(Arena *arena, const Frame *frame, Frame *reply) {
    const json_t *job = frame->header;
    reply->header = arena_json(arena, json_object());
    if (!open_rocm(arena, job)) {
        json_object_set_new(reply->header, "problem", json_sprintf("can't use hiprtc: %s", dlerror()));
        return;
    }
    const char *reason = objection_to(arena, get_string(job, "target"));
    hiprtcProgram program;
    if (reason || rocm.hiprtcCreateProgram(&program, frame->payload.data, "kernel.hip", 0, NULL, NULL)) {
        json_object_set_new(reply->header, "refusal", json_string(reason ? reason : "hiprtc refused the source"));
        return;
    }
    Strings options = strings_from_json(arena, json_object_get(job, "options"));
    bool succeeded = !rocm.hiprtcCompileProgram(program, (int)options.count, options.items);
    json_object_set_new(reply->header, "log", read_log(arena, program));
    json_object_set_new(reply->header, "succeeded", json_boolean(succeeded));
    if (succeeded && !rocm.hiprtcGetCodeSize(program, &reply->payload.size)) {
        reply->payload.data = arena_alloc(arena, reply->payload.size + 1);
        rocm.hiprtcGetCode(program, reply->payload.data);
    }
    rocm.hiprtcDestroyProgram(&program);
}
