#include "daemon/compile/routes/helpers.h"

#include "daemon/compile/headers/pybind11_code.h"
#include "daemon/compile/lazy/lazy_object.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"

static const char *const SOURCES[HELPER_COUNT] = {[HELPER_PYBIND11_NDEBUG] = "pybind11.cpp",
                                                  [HELPER_MODULES] = "modules.cpp",
                                                  [HELPER_OPERATORS] = "operators.cpp",
                                                  [HELPER_VARIABLES] = "variables.cpp",
                                                  [HELPER_PYBIND11] = "pybind11.cpp"};

typedef struct {
    const Project *project;
    const char *source;
    const char *pragmas; // to come before it, or NULL
} HelperCompile;

// What stands in for the sources' own code keeps the visibility that it would have there.
static Strings dialect(Arena *arena, const HelperCompile *job) {
    Strings flags = {0};
    ADD(arena, &flags, job->project->torch.standard, "-O1", "-w");
    if (!job->pragmas) ADD(arena, &flags, "-fvisibility=hidden", "-fno-access-control");
    return flags;
}

static bool compile(Task *task, void *context, Product *product) {
    const HelperCompile *job = context;
    const char *folder = scratch_folder(task);
    if (!folder) return false;
    const char *output = arena_format(task->arena, "%s/helper.o", folder);
    Strings command = header_command(task, job->project, &job->project->compiler, dialect(task->arena, job));
    if (job->pragmas) {
        const char *pragmas = scratch_file(task, folder, "pragmas.h", string_bytes(job->pragmas));
        if (!pragmas) return false;
        ADD(task->arena, &command, "-include", pragmas);
    }
    ADD(task->arena, &command, "-c", own_headers(task, arena_format(task->arena, "extension/helpers/%s", job->source)),
        "-o", output);
    LoggedSource logged = logged_source(task, job->project, NULL);
    return make_output(task, &logged, command, LARGE_JOB_MEGABYTES, output, product);
}

CacheEntry *build_helper(Task *task, const Project *project, Helper helper) {
    if (helper == HELPER_LAZY) return build_lazy_runtime(task, &project->compiler);
    HelperCompile job = {.project = project, .source = SOURCES[helper]};
    if (is_pybind11s(helper) && !(job.pragmas = pragmas_for_helper(task, project))) return NULL;
    if (helper == HELPER_PYBIND11_NDEBUG) job.pragmas = arena_format(task->arena, "%s%s", NDEBUG_MACRO, job.pragmas);
    KeyBuilder key;
    key_start(&key, job.source);
    key_add_headers(&key, project, &project->compiler, dialect(task->arena, &job));
    key_add(&key, job.pragmas);
    Step step = {.key = key_finish(&key), .kind = "helper", .name = job.source, .make = compile, .context = &job};
    return run_lasting_step(task, &step);
}
