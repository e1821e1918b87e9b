#include "daemon/compile/stages/passes.h"

#include "daemon/compile/flags.h"
#include "daemon/compile/stages/plan.h"

// With these, other files' code can reach the kernels, or the object holds more than its sections show.
static const char UNFOLLOWED_OPTIONS[] = "--device-c -lto -flto -emit-llvm --emit-optix-ir";

const char *value_in_command(const Stage *stage, const char *option) {
    for (const char **word = stage->command.items; *word; word++) {
        if (equal(*word, option)) return word[1];
        if (starts_with(*word, option) && (*word)[strlen(option)] == '=') return *word + strlen(option) + 1;
    }
    return NULL;
}

static const char *name_in_command(const Job *job, const char *option) {
    const char *path = job ? value_in_command(job->run.stage, option) : NULL;
    return path ? base_name(path) : NULL;
}

bool read_stage_file(Task *task, const FilePasses *passes, const char *name, Bytes *out) {
    return arena_read_file(task->arena, absolute_path(task->arena, passes->folder, name), MAX_PAYLOAD_BYTES, out) ||
           decline(task, "nvcc's %s can't be read", name);
}

static bool find_parts(Arena *arena, FilePasses *out) {
    EACH(job, out->jobs) {
        const Stage *stage = job->run.stage;
        EACH(option, stage->options) {
            if (starts_with_any(*option, UNFOLLOWED_OPTIONS)) return false;
        }
        if ((stage->kind == STAGE_CUDAFE || stage->kind == STAGE_CICC) && !stage->input) return false;
        if (stage->kind == STAGE_CUDAFE) out->host.job = job;
        if (stage->kind == STAGE_CICC) PUSH(arena, &out->devices, (TextPass){.job = job});
        if (stage->kind == STAGE_FATBINARY) out->fatbinary = job;
        if (stage->kind == STAGE_HOST_COMPILE) out->host_compile = job;
    }
    out->module_id = name_in_command(out->host.job, "--module_id_file_name");
    out->stubs = name_in_command(out->host.job, "--stub_file_name");
    out->fatbin = name_in_command(out->fatbinary, "--embedded-fatbin");
    EACH(pass, out->devices) {
        const char *stubs = name_in_command(pass->job, "--stub_file_name");
        if (!pass->job->run.stage->output) return false;
        if (stubs && out->stubs && equal(stubs, out->stubs)) out->with_stubs = pass;
    }
    return out->host_compile && out->module_id && out->fatbin && out->with_stubs;
}

typedef struct {
    const FilePasses *passes;
    TextPass *pass;
} PassToRead;

// The stubs have lines too, for the host compiler's debugging information.
static bool read_pass(Task *task, void *item) {
    const FilePasses *passes = ((PassToRead *)item)->passes;
    TextPass *pass = ((PassToRead *)item)->pass;
    const Stage *stage = pass->job->run.stage;
    if (!read_stage_file(task, passes, base_name(stage->input), &pass->text)) return false;
    bool has_line_info = hides_paths_in_output(passes->host_compile->run.stage->options) ||
                         (stage->kind == STAGE_CICC && hides_paths_in_output(stage->options));
    pass->parts = read_kernel_text(task->arena, pass->text, has_line_info);
    return true;
}

bool read_file_passes(Task *task, const Compilation *compilation, Jobs jobs, FilePasses *out) {
    *out = (FilePasses){.compilation = compilation, .folder = jobs.items->run.folder, .jobs = jobs};
    if (has_failed(jobs) || !find_parts(task->arena, out)) return false;
    LIST(PassToRead) all = {0};
    PUSH(task->arena, &all, (PassToRead){out, &out->host});
    EACH(pass, out->devices) PUSH(task->arena, &all, (PassToRead){out, pass});
    return in_parallel(task, read_pass, all.items, all.count, sizeof(PassToRead));
}

static Strings with_replaced(Arena *arena, Strings words, const char *old, const char *new) {
    Strings out = {0};
    EACH(word, words) ADD(arena, &out, equal(*word, old) ? new : *word);
    return out;
}

// The job reads a guarded copy, as others have yet to study the text itself.
static bool guard_job(Task *task, const FilePasses *passes, const TextPass *pass, Job *job) {
    Arena *arena = task->arena;
    Stage *stage = NEW(arena, Stage);
    *stage = *job->run.stage;
    const char *old_name = base_name(stage->input), *name = arena_format(arena, "guarded.%s", old_name);
    const char *input = arena_format(arena, STAGE_FOLDER "/%s", name);
    stage->command = with_replaced(arena, stage->command, stage->input, input);
    stage->input = input;
    job->run.stage = stage;
    job->run.is_lazy = passes->compilation->is_lazy;
    job->run.reads = with_replaced(arena, job->run.reads, old_name, name);
    return scratch_file(task, passes->folder, name,
                        guard_text(arena, pass->text, pass->parts.kernels, (KernelInstances){0}));
}

static bool run_guarded(Task *task, FilePasses *passes, bool guards_host, Bytes *ptx) {
    Jobs guarded = {0};
    LIST(Job *) originals = {0};
    EACH(job, passes->jobs) {
        const TextPass *pass = job == passes->host.job ? &passes->host : NULL;
        EACH(device, passes->devices) { // before CUDA 13, the first cicc may be the one to write the module id
            bool is_needed = device == passes->with_stubs || strings_contain(job->run.writes, passes->module_id);
            if (job == device->job && is_needed) pass = device;
        }
        if (!pass || job->state != JOB_PENDING) continue;
        PUSH(task->arena, &originals, job);
        PUSH(task->arena, &guarded, *job);
        if (pass == &passes->host && !guards_host) continue;
        if (!guard_job(task, passes, pass, &guarded.items[guarded.count - 1])) return false;
    }
    if (!run_jobs(task, guarded, EVERY_STAGE) || has_failed(guarded)) return false;
    for (size_t i = 0; i < guarded.count; i++) {
        originals.items[i]->state = JOB_DONE;
        originals.items[i]->run.outcome = guarded.items[i].run.outcome;
    }
    return read_stage_file(task, passes, base_name(passes->with_stubs->job->run.stage->output), ptx);
}

bool run_skeleton(Task *task, FilePasses *passes, Bytes *ptx) { return run_guarded(task, passes, true, ptx); }
bool run_device_skeleton(Task *task, FilePasses *passes, Bytes *ptx) { return run_guarded(task, passes, false, ptx); }

bool registers_only_kernels_and_variables(Task *task, const FilePasses *passes) {
    Bytes stubs;
    return read_stage_file(task, passes, passes->stubs, &stubs) &&
           !strstr(stubs.data, "__cudaRegisterManagedVariable(") && !strstr(stubs.data, "__cudaRegisterGlobal");
}

bool has_device_debugging(const FilePasses *passes) {
    return strings_contain(passes->with_stubs->job->run.stage->options, "-g");
}

void start_again(Task *task, FilePasses *passes, const char *host_depfile) {
    passes->host_compile->run.depfile = host_depfile;
    EACH(job, passes->jobs) {
        if (job->run.stage->kind != STAGE_PREPROCESS) reset_job(task->arena, job);
    }
}
