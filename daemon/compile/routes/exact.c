#include "daemon/compile/routes/exact.h"

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/build/process.h"
#include "daemon/compile/command_line.h"
#include "daemon/compile/lazy/envelope.h"
#include "daemon/compile/routes/staged.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/stages/plan.h"
#include "daemon/device/own_text.h"

typedef struct {
    const Project *project;
    const Source *source;
    Strings command, roots;
    bool expects_error;
} ExactCompile;

bool exact_command(Task *task, const Project *project, const Source *source, Strings *out) {
    *out = (Strings){0};
    strings_extend(task->arena, out, flags_of(project, source)->command);
    const char *program = find_program(task, out->items[0]);
    if (!program)
        return task_fail(task, KJIT_ERROR_REQUEST, "there is no %s: install a %s", out->items[0],
                         project->torch.rocm_home
                             ? "ROCm and set ROCM_HOME"
                             : "CUDA toolkit and set CUDA_HOME, or for CUDA 13 the nvidia-cuda-nvcc wheel, which "
                               "`pip install 'kjit[cuda13]'` brings");
    out->items[0] = program;
    return true;
}

// Another process may be writing other text to the file of an inline source.
static const char *write_inline_source(Task *task, const Source *source, const char *folder) {
    Text text = text_new(task->arena);
    text_format(&text, "%s\n#line 1 ", source->preamble);
    text_add_c_string(&text, source->path);
    text_format(&text, "\n%s\n", source->text.data);
    return scratch_file(task, folder, base_name(source->path), text_bytes(&text));
}

// The command up to its output. NULL items mean that it failed.
static Strings command_with_source(Task *task, const ExactCompile *job, const char *folder, const char *mode) {
    const Source *source = job->source;
    const char *path = source->preamble ? write_inline_source(task, source, folder) : source->path;
    Strings command = {0};
    if (!folder || !path) return command;
    strings_extend(task->arena, &command, job->command);
    if (source->preamble) ADD(task->arena, &command, "-I", job->roots.items[0]);
    ADD(task->arena, &command, mode, path);
    return command;
}

// A new header may appear in any folder that is searched, whichever flag, response file or wrapper names it.
static bool add_searched_dirs(Task *task, const ExactCompile *job, CompilerRun *run) {
    Arena *arena = task->arena;
    strings_extend(arena, &run->user_dirs, job->roots);
    if (job->source->is_cuda && !job->project->cu_flags.why_exact) return true; // its stages have named them all
    bool is_nvcc = job->source->is_cuda && !job->project->torch.rocm_home;
    const char *empty = scratch_file(task, run->generated_dir, is_nvcc ? "empty.cu" : "empty.cpp", string_bytes(""));
    Command command = {0};
    strings_extend(arena, &command.arguments, job->command);
    ADD(arena, &command.arguments, "-E", empty, "-o", "/dev/null", is_nvcc ? "-Xcompiler=-v" : "-v");
    Output output;
    if (!empty || !run_command(task, &command, &output)) return false;
    Strings folders = listed_search_dirs(task, output.text);
    const Strings *own = &flags_of(job->project, job->source)->compiler.search_dirs;
    EACH(folder, folders) {
        bool is_compilers = strings_contain(*own, *folder) ||
                            starts_with_any(*folder, "/usr/lib/gcc/ /usr/include/ /usr/local/include/");
        if (!is_compilers && !strings_contain(run->installed_dirs, *folder) &&
            !is_below_any(*folder, run->installed_dirs) && !strings_contain(run->user_dirs, *folder))
            ADD(arena, &run->user_dirs, *folder);
    }
    return true;
}

// False for hipcc, and where the stages would not do all that nvcc does, as when it is to keep its files.
static bool find_stages(Task *task, const ExactCompile *job, Strings command, Compilation *out) {
    const Project *project = job->project;
    CompilerCommand read;
    if (!job->source->is_cuda || project->is_reference || !project->nvcc_passes.preprocess ||
        !read_compiler_command(task, command, NULL, &read) || read.link.count)
        return false;
    *out = read.compilations.items[0];
    out->depfile = (Depfile){0};
    out->toolkit = project->nvcc_passes.stages;
    out->host = project->cu_flags.compiler;
    out->is_lazy = project->has_lazy_stages;
    if (!out->is_nvcc || !ask_for_stages(task, out)) return false;
    if (job->source->preamble) rename_source(task->arena, &out->stages, job->source->path);
    return true;
}

static bool run_whole_command(Task *task, const ExactCompile *job, Strings command, const LoggedSource *logged,
                              CompilerRun run, Product *product) {
    Arena *arena = task->arena;
    const Source *source = job->source;
    const char *object = arena_format(arena, "%s/object.o", run.generated_dir);
    run.depfile = arena_format(arena, "%s/object.d", run.generated_dir);
    ADD(arena, &command, "-MD", "-MF", run.depfile, "-o", object);
    // Otherwise the object names a temporary file, after nvcc's process id.
    if (source->is_cuda && job->project->nvcc_passes.cudafe) ADD(arena, &command, "--objdir-as-tempdir");
    // A .s file is not preprocessed, so nothing else writes its depfile.
    if (ends_with(source->path, ".s") &&
        !scratch_file(task, run.generated_dir, base_name(run.depfile), string_bytes("\n")))
        return false;
    if (!source->is_cuda && !flags_of(job->project, source)->compiler.is_clang) {
        run.assembler_depfile = arena_format(arena, "%s/assembly.d", run.generated_dir);
        ADD(arena, &command, "-Xassembler", "--MD", "-Xassembler", run.assembler_depfile);
    }
    run.started = note_compiler_start();
    if (!make_output(task, logged, command, LARGE_JOB_MEGABYTES, object, product)) return false;
    record_compiler_inputs(task, &run, product);
    return true;
}

static bool run_compiler(Task *task, const ExactCompile *job, Strings command, CompilerRun run, Product *product) {
    LoggedSource logged = logged_source(task, job->project, job->source);
    run.installed_dirs = logged.installed_dirs;
    if (!add_searched_dirs(task, job, &run)) return false;
    Compilation compilation;
    if (find_stages(task, job, command, &compilation)) {
        if (make_by_stages(task, job->project, &compilation, &logged, run, product)) return true;
        if (task->failure.status != KJIT_ERROR_REQUEST) return false;
    }
    task->failure = (Failure){0};
    return !is_cancelled(task) && run_whole_command(task, job, command, &logged, run, product);
}

static bool compile(Task *task, void *context, Product *product) {
    const ExactCompile *job = context;
    const Source *source = job->source;
    const HostFlags *flags = flags_of(job->project, source);
    CompilerRun run = {.generated_dir = scratch_folder(task), .source = source->text};
    Strings command = command_with_source(task, job, run.generated_dir, "-c");
    if (!command.items) return false;
    if (job->expects_error) ADD(task->arena, &command, source->is_cuda ? "-Xcudafe=--error_limit=1" : "-Wfatal-errors");
    send_progress(task,
                  job->expects_error ? "confirming an error in %s with %s" : "compiling %s with %s, as PyTorch would",
                  base_name(source->path), base_name(command.items[0]));
    if (!run_compiler(task, job, command, run, product)) return false;
    const NvccFlags *nvcc = &job->project->nvcc_flags;
    if (flags->debug || (source->is_cuda && (nvcc->debug || nvcc->line_info)))
        product->is_transient |= !inputs_pin(product->inputs);
    json_object_set_new(product->meta, "flags", strings_to_json(job->command));
    product->source = source->text;
    return true;
}

bool preprocess_exactly(Task *task, const Project *project, const Source *source) {
    ExactCompile job = {project, source, {0}, source_roots(task->arena, project, source)};
    if (!exact_command(task, project, source, &job.command)) return false;
    Command command = {command_with_source(task, &job, scratch_folder(task), "-E"), .megabytes = SMALL_JOB_MEGABYTES};
    if (!command.arguments.items) return false;
    ADD(task->arena, &command.arguments, "-o", "/dev/null");
    Output output;
    LoggedSource logged = logged_source(task, project, source);
    return run_command(task, &command, &output) && (output.succeeded || fail_with_log(task, output.text, &logged));
}

CacheEntry *compile_exactly(Task *task, const Project *project, const Source *source, bool expects_error) {
    Arena *arena = task->arena;
    ExactCompile job = {project, source, {0}, source_roots(arena, project, source), expects_error};
    if (!exact_command(task, project, source, &job.command)) return NULL;
    KeyBuilder key;
    key_start(&key, "exact object " KJIT_EXTENSION_RECIPE_ID);
    key_add_headers(&key, project, &flags_of(project, source)->compiler, (Strings){0});
    if (source->is_cuda) key_add(&key, project->device_identity.hex);
    key_add_number(&key, source->is_cuda && project->is_reference);
    key_add_laziness(task, &key, source->is_cuda && project->has_lazy_stages);
    key_add_relocated(arena, &key, job.command, job.roots);
    key_add_sorted_flags(&key, flags_of(project, source));
    key_add_flag_files(task, &key, flags_of(project, source)->given);
    key_add(&key, base_name(source->path));
    key_add(&key, source->preamble);
    key_add(&key, source->text.data);
    Step step = {.key = key_finish(&key),
                 .roots = arena_json(arena, strings_to_json(job.roots)),
                 .kind = "object",
                 .name = base_name(source->path),
                 .make = compile,
                 .context = &job};
    return step_run(task, &step);
}
