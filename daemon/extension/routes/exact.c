#include "daemon/extension/routes/exact.h"

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/extension/spec/device_passes.h"
#include "daemon/extension/spec/host_flags.h"
#include "daemon/extension/spec/installed_dirs.h"
#include "daemon/syntax/names.h"

typedef struct {
    const Extension *extension;
    const Source *source;
    Strings command, roots;
} ExactCompile;

static void key_add_program(Task *task, KeyBuilder *key, const char *name) {
    const char *path = name ? find_program(task, name) : NULL;
    key_add_number(key, path != NULL);
    if (path) key_add_fingerprint(key, path);
}

void key_add_device_compiler(Task *task, const Extension *extension, KeyBuilder *key) {
    static const char *const variables[] = {"PYTORCH_NVCC", "NVCC_PREPEND_FLAGS",         "NVCC_APPEND_FLAGS",
                                            "NVCC_CCBIN",   "HIPCC_COMPILE_FLAGS_APPEND", "CC"};
    for (size_t i = 0; i < COUNT(variables); i++) key_add(key, client_variable(task, variables[i]));
    Strings words = device_compiler_words(task, extension);
    EACH(word, words) key_add_program(task, key, *word);
    key_add_program(task, key, client_variable(task, "CC") ? client_variable(task, "CC") : "gcc");
    const char *home = extension->torch.rocm_home ? extension->torch.rocm_home : extension->cuda_home;
    if (!home) return; // nvcc may be a script that never changes
    key_add_fingerprint(key, arena_format(task->arena, "%s/include/cuda_runtime_api.h", home));
    key_add_fingerprint(key, arena_format(task->arena, "%s/include/hip/hip_version.h", home));
}

static void add_common_flags(Task *task, const Extension *extension, Strings *command) {
    Arena *arena = task->arena;
    strings_extend(arena, command, loader_macros(arena, extension));
    EACH(folder, extension->include_dirs) ADD(arena, command, arena_format(arena, "-I%s", *folder));
    Strings folders = system_include_dirs(task, extension, true);
    EACH(folder, folders) ADD(arena, command, "-isystem", *folder);
}

static bool device_command(Task *task, const Extension *extension, Strings *out) {
    Arena *arena = task->arena;
    bool is_hip = extension->torch.rocm_home;
    *out = device_compiler_words(task, extension);
    const char *program = find_program(task, out->items[0]);
    if (!program)
        return task_fail(task, KJIT_ERROR_REQUEST, "there is no %s: install a %s", out->items[0],
                         is_hip ? "ROCm and set ROCM_HOME"
                                : "CUDA toolkit and set CUDA_HOME, or for CUDA 13 the nvidia-cuda-nvcc wheel, which "
                                  "`pip install 'kjit[cuda13]'` brings");
    out->items[0] = program;
    if (is_hip) ADD(arena, out, "-DWITH_HIP");
    if (!is_hip && client_variable(task, "CC")) ADD(arena, out, "-ccbin", client_variable(task, "CC"));
    add_common_flags(task, extension, out);
    if (is_hip) strings_extend(arena, out, extension->cflags);
    strings_extend(arena, out, extension->torch.device_flags);
    strings_extend(arena, out, extension->architectures.flags);
    if (!is_hip) ADD(arena, out, "--compiler-options", "-fPIC");
    bool names_standard = false;
    EACH(flag, extension->cuda_cflags) names_standard |= starts_with(*flag, "-std=");
    if (!names_standard) ADD(arena, out, extension->torch.standard);
    strings_extend(arena, out, extension->cuda_cflags);
    return true;
}

bool exact_command(Task *task, const Extension *extension, const Source *source, Strings *out) {
    if (source->is_cuda) return device_command(task, extension, out);
    *out = (Strings){0};
    strings_extend(task->arena, out, extension->compiler.command);
    add_common_flags(task, extension, out);
    ADD(task->arena, out, "-fPIC", extension->torch.standard);
    strings_extend(task->arena, out, extension->cflags);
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

static bool may_hide_folders(Task *task, const ExactCompile *job) {
    const char *flags = strings_join(task->arena, job->extension->cuda_cflags, " ");
    return name_contains(flags, strlen(flags), "@ -iquote -idirafter -iprefix -optf --options-file") ||
           job->extension->cu_flags.compiler.added_flag || client_variable(task, "NVCC_PREPEND_FLAGS") ||
           client_variable(task, "NVCC_APPEND_FLAGS");
}

// A new header may appear in any folder that is searched, whichever flag, response file or wrapper names it.
static bool add_searched_dirs(Task *task, const ExactCompile *job, CompilerRun *run) {
    Arena *arena = task->arena;
    strings_extend(arena, &run->user_dirs, job->roots);
    if (job->source->is_cuda && !may_hide_folders(task, job)) return true; // asking nvcc takes a tenth of a second
    bool is_nvcc = job->source->is_cuda && !job->extension->torch.rocm_home;
    const char *empty = scratch_file(task, run->generated_dir, is_nvcc ? "empty.cu" : "empty.cpp", string_bytes(""));
    Command command = {0};
    strings_extend(arena, &command.arguments, job->command);
    ADD(arena, &command.arguments, "-E", empty, "-o", "/dev/null", is_nvcc ? "-Xcompiler=-v" : "-v");
    Output output;
    if (!empty || !run_command(task, &command, &output)) return false;
    Strings folders = listed_search_dirs(task, output.text);
    const Strings *own = &flags_of(job->extension, job->source)->compiler.search_dirs;
    EACH(folder, folders) {
        bool is_compilers = strings_contain(*own, *folder) ||
                            starts_with_any(*folder, "/usr/lib/gcc/ /usr/include/ /usr/local/include/");
        if (!is_compilers && !strings_contain(run->installed_dirs, *folder) &&
            !is_below_any(*folder, run->installed_dirs) && !strings_contain(run->user_dirs, *folder))
            ADD(arena, &run->user_dirs, *folder);
    }
    return true;
}

static bool compile(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const ExactCompile *job = context;
    const Source *source = job->source;
    const HostFlags *flags = flags_of(job->extension, source);
    const char *folder = scratch_folder(task);
    Strings command = command_with_source(task, job, folder, "-c");
    if (!command.items) return false;
    const char *object = arena_format(arena, "%s/object.o", folder),
               *depfile = arena_format(arena, "%s/object.d", folder);
    LoggedSource logged = logged_source(task, job->extension, source);
    CompilerRun run = {depfile, {0}, logged.installed_dirs, folder, source->text, note_compiler_start()};
    ADD(arena, &command, "-MD", "-MF", depfile, "-o", object);
    if (!source->is_cuda && !flags->compiler.is_clang) {
        run.assembler_depfile = arena_format(arena, "%s/assembly.d", folder);
        ADD(arena, &command, "-Xassembler", "--MD", "-Xassembler", run.assembler_depfile);
    }
    send_progress(task, "compiling %s with %s, as PyTorch would", base_name(source->path), base_name(command.items[0]));
    if (!make_output(task, &logged, command, LARGE_JOB_MEGABYTES, object, product) ||
        !add_searched_dirs(task, job, &run))
        return false;
    record_compiler_inputs(task, &run, product);
    const NvccFlags *nvcc = &job->extension->nvcc_flags;
    if (flags->debug || (source->is_cuda && (nvcc->debug || nvcc->line_info)))
        product->is_transient |= !inputs_pin(product->inputs);
    json_object_set_new(product->meta, "flags", strings_to_json(job->command));
    product->source = source->text;
    pass_on_transience(product);
    return true;
}

bool preprocess_exactly(Task *task, const Extension *extension, const Source *source) {
    ExactCompile job = {extension, source, {0}, source_roots(task->arena, extension, source)};
    if (!exact_command(task, extension, source, &job.command)) return false;
    Command command = {command_with_source(task, &job, scratch_folder(task), "-E"), .megabytes = SMALL_JOB_MEGABYTES};
    if (!command.arguments.items) return false;
    ADD(task->arena, &command.arguments, "-o", "/dev/null");
    Output output;
    LoggedSource logged = logged_source(task, extension, source);
    return run_command(task, &command, &output) && (output.succeeded || fail_with_log(task, output.text, &logged));
}

CacheEntry *compile_exactly(Task *task, const Extension *extension, const Source *source) {
    Arena *arena = task->arena;
    ExactCompile job = {extension, source, {0}, source_roots(arena, extension, source)};
    if (!exact_command(task, extension, source, &job.command)) return NULL;
    KeyBuilder key;
    key_start(&key, "exact object " KJIT_EXTENSION_RECIPE_ID);
    key_add_headers(&key, extension, &flags_of(extension, source)->compiler, (Strings){0});
    if (source->is_cuda) key_add_device_compiler(task, extension, &key);
    key_add_relocated(arena, &key, job.command, job.roots);
    key_add_flag_files(task, &key, source->is_cuda ? extension->cuda_cflags : extension->cflags);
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
