// nvcc can't be asked for an expression's mangled name, as NVRTC can. So the expressions initialise an array, the PTX
// spells that out, and the array is taken out again before the PTX is assembled. The kernels' own code is untouched.
#include "daemon/device/nvcc.h"

#include "daemon/build/process.h"
#include "daemon/toolchain/compiler_inputs.h"

enum { MEGABYTES = 600 };

static const char NAMES[] = " kjit_names[";
// Variables that are there only for their mangled names: kjit::fact and kjit::probe.
static const char FACT[] = " _ZN4kjit4factI", PROBE[] = " _ZN4kjit5probeI";

typedef struct {
    const DeviceJob *job;
    const char *folder; // stands for STAGE_FOLDER
    NvccPasses passes;
    const DevicePass *pass;
    Text log;
    bool has_errors;
} NvccRun;

// Each expression has the line of its number.
static Text with_names(Arena *arena, const DeviceJob *job) {
    Text text = text_new(arena);
    text_format(&text, "%s\n\n#line 1 \"" WANTED_FILE "\"\n", job->text.data);
    if (!job->expressions.count) return text;
    text_format(&text, "__device__ const volatile void *%s] = { ", NAMES);
    EACH(expression, job->expressions) text_format(&text, "(const volatile void *)%s,\n", *expression);
    text_add(&text, "};\n");
    return text;
}

// .global .align 8 .u64 kjit_names[2] = {_Z1kPf, generic(weights)};
static Strings read_names(Arena *arena, const char *line) {
    const char *start = strchr(line, '{');
    Strings names = strings_split(arena, start ? arena_copy(arena, start + 1, strcspn(start + 1, "}")) : NULL, ',');
    EACH(name, names) {
        const char *symbol = strchr(*name, '(') ? strchr(*name, '(') + 1 : *name + strspn(*name, " ");
        *name = arena_copy(arena, symbol, strcspn(symbol, ")"));
    }
    return names;
}

static const char *without_names(Arena *arena, const char *ptx, Strings *names) {
    Text rest = text_new(arena);
    for (const char *line = ptx, *end; *line; line = end) {
        end = strchrnul(line, '\n');
        size_t length = (size_t)((end += *end == '\n') - line);
        bool is_variable = *line == '.' && memmem(line, length, ".global ", strlen(".global "));
        if (is_variable && memmem(line, length, NAMES, strlen(NAMES)))
            *names = read_names(arena, line);
        else if (!is_variable ||
                 !(memmem(line, length, FACT, strlen(FACT)) || memmem(line, length, PROBE, strlen(PROBE))))
            text_add_bytes(&rest, line, length);
    }
    return rest.data;
}

static bool ask_for_pass(Task *task, NvccRun *run) {
    Arena *arena = task->arena;
    const DeviceJob *job = run->job;
    Text named = with_names(arena, job);
    OwnText text = {.host_flags = job->nvcc->host_flags,
                    .path = scratch_file(task, run->folder, "text/device.cu", text_bytes(&named)),
                    .lasting_name = "/device.cu",
                    .object = STAGE_FOLDER "/unmade.o"};
    const char *first =
        scratch_file(task, run->folder, "first.h", string_bytes(job->first_lines ? job->first_lines : ""));
    if (!text.path || !first) return false;
    strings_extend(arena, &text.preprocessor_flags, job->nvcc->preprocessor_flags);
    ADD(arena, &text.preprocessor_flags, "-include", first);
    strings_extend(arena, &text.command, job->nvcc->command);
    if (job->only_checks) ADD(arena, &text.command, "-fdevice-syntax-only");
    if (job->parses_templates) ADD(arena, &text.command, "-Xcudafe=--no_defer_parse_function_templates");
    if (!ask_about_own_text(task, &text, &run->passes)) return false;
    run->pass = device_pass_for(&run->passes, job->target);
    return run->pass || task_fail(task, KJIT_ERROR_REQUEST, "nvcc's flags no longer name %s", job->target);
}

static const char *placed(Arena *arena, const NvccRun *run, const char *word) {
    return replace_all(arena, word, STAGE_FOLDER, run->folder);
}

// False too when the tool reports errors, which the run then notes.
static bool run_stage(Task *task, NvccRun *run, const Stage *stage, Strings more) {
    Arena *arena = task->arena;
    Command command = {.megabytes = MEGABYTES, .variables = run->passes.stages.variables};
    const char *program = stage_program(task, &run->passes.stages, stage);
    if (!program) return task_fail(task, KJIT_ERROR_SYSTEM, "nvcc runs %s, which is missing", stage->command.items[0]);
    ADD(arena, &command.arguments, program);
    for (const char **word = stage->command.items + 1; *word; word++)
        ADD(arena, &command.arguments, placed(arena, run, *word));
    strings_extend(arena, &command.arguments, more);
    log_command(task, command.arguments);
    Output output;
    if (!run_command(task, &command, &output)) return false;
    text_add(&run->log, output.text);
    run->has_errors = !output.succeeded;
    return output.succeeded;
}

static bool make_ptx(Task *task, NvccRun *run, Product *product) {
    Arena *arena = task->arena;
    CompilerRun reading = {.depfile = arena_format(arena, "%s/device.d", run->folder),
                           .user_dirs = run->job->user_dirs,
                           .installed_dirs = run->job->logged.installed_dirs,
                           .generated_dir = run->folder,
                           .source = run->job->text,
                           .started = note_compiler_start()};
    Strings depfile = {0}, module_id = {0};
    ADD(arena, &depfile, "-MD", "-MF", reading.depfile);
    if (!strings_contain(run->pass->cicc->command, "--gen_module_id_file")) // as under nvcc -ptx, with no cudafe++
        ADD(arena, &module_id, "--gen_module_id_file");
    if (!run_stage(task, run, run->pass->preprocess, depfile) || !run_stage(task, run, run->pass->cicc, module_id))
        return false;
    record_compiler_inputs(task, &reading, product);
    return true;
}

// Where only PTX is packed, nvcc checks it or does nothing. A cubin is made all the same, as NVRTC makes one.
static bool assemble(Task *task, NvccRun *run, const char *ptx, Bytes *cubin) {
    Arena *arena = task->arena;
    const char *input = scratch_file(task, run->folder, "assembled.ptx", string_bytes(ptx));
    const char *output = arena_format(arena, "%s/assembled.cubin", run->folder);
    const Stage *given = run->pass->ptxas;
    Stage stage = {.kind = STAGE_PTXAS};
    ADD(arena, &stage.command, given ? given->command.items[0] : "ptxas",
        arena_format(arena, "-arch=%s", run->job->target));
    for (size_t i = 0; given && i < given->options.count; i++)
        if (!starts_with(given->options.items[i], "-arch=")) ADD(arena, &stage.command, given->options.items[i]);
    Strings files = {0};
    ADD(arena, &files, input, "-o", output);
    return input && run_stage(task, run, &stage, files) && map_output(task, output, cubin);
}

static bool make_code(Task *task, NvccRun *run, DeviceModule *out) {
    Arena *arena = task->arena;
    Bytes file, cubin;
    if (!map_output(task, placed(arena, run, run->pass->cicc->output), &file)) return false;
    const char *named = arena_copy(arena, file.data, file.size), *ptx = without_names(arena, named, &out->lowered);
    if (run->job->flags->debug) ptx = named; // its debug sections refer to all of it
    if (out->lowered.count != run->job->expressions.count) {
        text_add(&run->log, WANTED_FILE ":1: error: this nvcc's PTX does not list the kernels\n");
        run->has_errors = true;
    }
    if (run->has_errors || !assemble(task, run, ptx, &cubin)) return false;
    Text both = text_new(arena);
    text_add_bytes(&both, cubin.data, cubin.size);
    text_add(&both, ptx);
    out->cubin = (Bytes){both.data, cubin.size};
    out->ptx = string_bytes(both.data + cubin.size);
    return true;
}

bool run_nvcc_tools(Task *task, const DeviceJob *job, Product *product, DeviceModule *out) {
    NvccRun run = {.job = job, .folder = scratch_folder(task), .log = text_new(task->arena)};
    *out = (DeviceModule){0};
    out->succeeded =
        ask_for_pass(task, &run) && make_ptx(task, &run, product) && (job->only_checks || make_code(task, &run, out));
    out->log = run.log.data;
    out->pass = run.pass;
    return out->succeeded || run.has_errors;
}
