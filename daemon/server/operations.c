#include "daemon/server/operations.h"

#include <unistd.h>

#include "cache/upkeep.h"
#include "daemon/build/admission/queue.h"
#include "daemon/build/background.h"
#include "daemon/build/timeline/explanation.h"
#include "daemon/build/workers.h"
#include "daemon/compile/launcher/operation.h"
#include "daemon/device/disassembly.h"
#include "daemon/doctor/doctor.h"
#include "daemon/extension/operations.h"
#include "daemon/kernel/backend.h"
#include "daemon/lazy/operations.h"
#include "daemon/server/cache_operations.h"
#include "daemon/server/store_operations.h"
#include "daemon/server/trust.h"
#include "daemon/toolchain/target.h"
#include "protocol/error.h"
#include "util/clock.h"

static bool report_status(Task *task, Frame *reply) {
    const Service *service = task->request->service;
    reply->header =
        json_pack("{s:b,s:i,s:s,s:o,s:s,s:f,s:i,s:i,s:o}", "running", true, "pid", (int)getpid(), "socket",
                  service->socket, "cache_dir", json_lossy_string(service->cache_folder, strlen(service->cache_folder)),
                  "version", KJIT_VERSION, "uptime_seconds", wall_seconds() - service->started, "jobs", queue_running(),
                  "background_builds", background_count(false), "idle_workers", workers_idle_pids());
    return true;
}

// The runner itself sends the reply, once it has opened the device.
static bool choose_runner_target(Task *task, Frame *reply) {
    const char *target;
    if (!read_text(task, task->request->frame.header, "target", &target) || !(target = choose_target(task, target)))
        return false;
    reply->header = json_pack("{s:s,s:i}", "target", target, "kernel_timeout", task->request->kernel_timeout_seconds);
    return true;
}

enum { NEEDS_THREAD = 1, IGNORES_CACHE = 2 };

static const struct {
    const char *name;
    bool (*answer)(Task *task, Frame *reply); // gives a new reference as the header
    Sequel sequel;
    int traits;
} OPERATIONS[] = {
    {"compile", compile_kernels},
    {"compiler", run_compiler_command, THEN_NOTHING, NEEDS_THREAD},
    {"load", load_extension, THEN_NOTHING},
    {"restore", restore_extension, THEN_NOTHING, NEEDS_THREAD},
    {"explain", explain_build, THEN_NOTHING, NEEDS_THREAD},
    {"kernels", list_extension_kernels, THEN_NOTHING, NEEDS_THREAD},
    {"kernel_code", show_kernel_code, THEN_NOTHING, NEEDS_THREAD},
    {"first_use", compile_at_first_use, THEN_NOTHING, NEEDS_THREAD},
    {"complete", complete_libraries, THEN_NOTHING, NEEDS_THREAD},
    {"check", check_extension, THEN_NOTHING},
    {"warm", warm_extensions, THEN_NOTHING},
    {"commands", list_extension_commands, THEN_NOTHING},
    {"disassemble", disassemble_kernel},
    {"device", report_device},
    {"runner", choose_runner_target, THEN_START_RUNNER},
    {"status", report_status, THEN_NOTHING, IGNORES_CACHE},
    {"stop", report_status, THEN_STOP, IGNORES_CACHE},
    {"doctor", examine_machine, THEN_NOTHING, NEEDS_THREAD},
    {"doctor_library", examine_library, THEN_NOTHING, NEEDS_THREAD},
    {"cache_list", list_cache, THEN_NOTHING, NEEDS_THREAD},
    {"cache_show", show_entry, THEN_NOTHING, NEEDS_THREAD},
    {"cache_stats", report_cache, THEN_NOTHING, NEEDS_THREAD},
    {"cache_why", explain_misses, THEN_NOTHING, NEEDS_THREAD},
    {"cache_remove", remove_entry, THEN_NOTHING, NEEDS_THREAD},
    {"cache_gc", collect_garbage, THEN_NOTHING, NEEDS_THREAD},
    {"cache_clear", clear_cache, THEN_NOTHING, NEEDS_THREAD},
    {"cache_verify", verify_cache, THEN_NOTHING, NEEDS_THREAD},
    {"cache_export", export_cache, THEN_NOTHING, NEEDS_THREAD},
    {"cache_import", import_cache, THEN_NOTHING, NEEDS_THREAD},
    {"cache_keygen", generate_key, THEN_NOTHING, NEEDS_THREAD | IGNORES_CACHE},
    {"cache_push", push_cache, THEN_NOTHING, NEEDS_THREAD},
    {"tuning_find", find_tuning, THEN_NOTHING, NEEDS_THREAD},
    {"tuning_share", share_tuning, THEN_NOTHING, NEEDS_THREAD},
};

static bool dispatch(Task *task, Answer *answer) {
    if (!read_context(task)) return false;
    const char *name = get_string_or(task->request->frame.header, "op", "");
    for (size_t i = 0; i < COUNT(OPERATIONS); i++) {
        if (!equal(name, OPERATIONS[i].name)) continue;
        if (!(OPERATIONS[i].traits & IGNORES_CACHE) && !check_cache_is_trusted(task)) return false;
        bool names_a_file = get_string(task->request->frame.header, "path"); // which may be on a stalled file server
        if ((names_a_file || (OPERATIONS[i].traits & NEEDS_THREAD)) && !may_wait(task)) return false;
        if (!OPERATIONS[i].answer(task, &answer->frame)) return false;
        answer->sequel = OPERATIONS[i].sequel;
        return answer->frame.header ||
               task_fail(task, KJIT_ERROR_SYSTEM, "the daemon could not put its reply together");
    }
    return task_fail(task, KJIT_ERROR_REQUEST, "unknown operation \"%.100s\"", name);
}

bool answer_request(Task *task, Answer *answer) {
    double start = wall_seconds();
    *answer = (Answer){0};
    bool succeeded = dispatch(task, answer);
    if (task->request->has_stored) cache_trim(task->request->service->cache, task->request->cache_limit, start);
    if (!succeeded) {
        if (task->request->needs_thread) return false;
        *answer = (Answer){.frame.header =
                               allocated(error_reply(task->failure.status, task->failure.message, task->failure.log))};
        if (task->failure.diagnostics)
            json_object_set(json_object_get(answer->frame.header, "error"), "diagnostics", task->failure.diagnostics);
    }
    arena_json(task->arena, answer->frame.header);
    if (task->request->notices) json_object_set(answer->frame.header, "notices", task->request->notices);
    return true;
}
