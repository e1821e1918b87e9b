// nvcc can't be asked for an expression's mangled name, as NVRTC can. So the expressions initialise an array, the PTX
// spells that out, and the array is taken out again before the PTX is assembled. The kernels' own code is untouched.
#include "daemon/compile/routes/device/run.h"
#include "daemon/compile/routes/replay.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/device/kept_code.h"

static const char NAMES[] = " kjit_names[", FACT[] = " _ZN4kjit4factI";

static Text with_names(Arena *arena, const Run *run) {
    Text text = text_new(arena);
    text_format(&text, "%s\n#line 1 \"<kernels>\"\n", run->source.text.data);
    if (!run->expressions.count) return text;
    text_format(&text, "__device__ const volatile void *%s] = {\n", NAMES);
    EACH(expression, run->expressions) text_format(&text, "(const volatile void *)%s,\n", *expression);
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
        else if (!is_variable || !memmem(line, length, FACT, strlen(FACT)))
            text_add_bytes(&rest, line, length);
    }
    return rest.data;
}

static bool start_run(Task *task, const Run *run, Replay *replay) {
    Arena *arena = task->arena;
    Text text = with_names(arena, run);
    *replay = (Replay){.project = run->unit->project,
                       .source = run->unit->source,
                       .folder = scratch_folder(task),
                       .module_name = "/device.cu",
                       .megabytes = SMALL_JOB_MEGABYTES};
    replay->path = scratch_file(task, replay->folder, "device.cu", text_bytes(&text));
    const char *macros = scratch_file(task, replay->folder, "macros.h", string_bytes(run->source.command_line));
    if (!replay->path || !macros) return false;
    ADD(arena, &replay->preprocessor_flags, "-I", own_headers(task, "extension/subsets"), "-include", macros);
    Strings flags = {0};
    // 114, 177, 550 and 821 are about what has become unused or undefined with the host code gone.
    ADD(arena, &flags, "-diag-suppress=114,177,550,821", run->only_checks ? "-fdevice-syntax-only" : NULL);
    if (run->parses_templates) ADD(arena, &flags, "-Xcudafe=--no_defer_parse_function_templates");
    return start_replay(task, replay, flags);
}

bool make_with_nvcc(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Run *run = context;
    const Project *project = run->unit->project;
    Replay replay;
    if (!start_run(task, run, &replay) || !replay_to_ptx(task, &replay, run->target, product)) return false;
    pass_on_transience(product);
    if (run->only_checks) return true;
    char *named = arena_copy(arena, product->payload.data, product->payload.size);
    Strings names = {0};
    const char *ptx = without_names(arena, named, &names);
    if (project->nvcc_flags.debug) ptx = named; // its debug sections refer to all of it
    LoggedSource logged = logged_source(task, project, run->unit->source);
    if (names.count != run->expressions.count)
        return fail_with_log(task, "<kernels>:1: error: this nvcc's PTX does not list the kernels\n", &logged);

    if (!replay_to_cubin(task, &replay, run->target, string_bytes(ptx), product)) return false;
    Text both = text_new(arena);
    text_add_bytes(&both, product->payload.data, product->payload.size);
    text_add(&both, ptx);
    json_object_set_new(product->meta, "lowered", strings_to_json(names));
    json_object_set_new(product->meta, "ptx_bytes", json_integer((json_int_t)strlen(ptx)));
    json_object_set_new(product->meta, "flags",
                        strings_to_json(device_pass_for(&replay.passes, run->target)->cicc->options));
    product->payload = text_bytes(&both);
    note_nvcc_code(product, run->target, strlen(ptx), device_pass_for(&replay.passes, run->target)->ptxas);
    return true;
}
