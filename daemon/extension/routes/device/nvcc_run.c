// nvcc can't be asked for an expression's mangled name, as NVRTC can. So the expressions initialise an array, the PTX
// spells that out, and the array is taken out again before the PTX is assembled. The kernels' own code is untouched.
#include "daemon/extension/routes/device/run.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/extension/spec/device_passes.h"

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

// What is private to a file is named after a hash of its path, which is a new one each time.
static void forget_path(char *ptx) {
    static const char *const marks[] = {"_GLOBAL__N__", "_INTERNAL_"};
    enum { DIGITS = 8 };
    for (size_t i = 0; i < COUNT(marks); i++) {
        for (char *at = ptx; (at = strstr(at, marks[i]));) {
            at += strlen(marks[i]);
            if (strspn(at, "0123456789abcdef") == DIGITS && at[DIGITS] == '_') memset(at, '0', DIGITS);
        }
    }
}

static bool make_ptx(Task *task, const Run *run, const char *folder, Product *product) {
    Arena *arena = task->arena;
    const Extension *extension = run->unit->extension;
    Text text = with_names(arena, run);
    const char *path = scratch_file(task, folder, "device.cu", text_bytes(&text));
    const char *macros = scratch_file(task, folder, "macros.h", string_bytes(run->source.command_line));
    if (!path || !macros) return false;
    const char *output = arena_format(arena, "%s/named.ptx", folder),
               *depfile = arena_format(arena, "%s/device.d", folder);
    Strings command = nvcc_command(task, extension, run->target);
    // 114, 177, 550 and 821 are about what has become unused or undefined with the host code gone.
    ADD(arena, &command, "-I", own_headers(task, "extension/subsets"), "-Xcompiler",
        arena_format(arena, "-include,%s", macros), "-diag-suppress=114,177,550,821", "-MD", "-MF", depfile, "-ptx",
        path, "-o", output, run->only_checks ? "-fdevice-syntax-only" : NULL);
    if (run->parses_templates) ADD(arena, &command, "-Xcudafe=--no_defer_parse_function_templates");
    LoggedSource logged = logged_source(task, extension, run->unit->source);
    CompilerRun ran = {depfile, {0}, logged.installed_dirs, folder, {0}, note_compiler_start()};
    if (!make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product)) return false;
    record_compiler_inputs(task, &ran, product);
    return true;
}

bool make_with_nvcc(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Run *run = context;
    const Extension *extension = run->unit->extension;
    const char *folder = scratch_folder(task);
    if (!folder || !make_ptx(task, run, folder, product)) return false;
    pass_on_transience(product);
    if (run->only_checks) return true;
    const char *log = arena_format(arena, "%s", get_string(product->meta, "log"));
    char *named = arena_copy(arena, product->payload.data, product->payload.size);
    bool is_debugged = extension->nvcc_flags.debug; // its debug sections refer to all of it
    if (!is_debugged) forget_path(named);
    Strings names = {0};
    const char *ptx = without_names(arena, named, &names);
    if (is_debugged) ptx = named;
    LoggedSource logged = logged_source(task, extension, run->unit->source);
    if (names.count != run->expressions.count)
        return fail_with_log(task, "<kernels>:1: error: this nvcc's PTX does not list the kernels\n", &logged);

    const char *path = scratch_file(task, folder, "device.ptx", string_bytes(ptx)),
               *output = arena_format(arena, "%s/device.cubin", folder);
    Strings command = nvcc_command(task, extension, run->target);
    ADD(arena, &command, "-cubin", path, "-o", output);
    if (!path || !make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product)) return false;
    Text both = text_new(arena);
    text_add_bytes(&both, product->payload.data, product->payload.size);
    text_add(&both, ptx);
    json_object_set_new(product->meta, "log", json_sprintf("%s%s", log, get_string(product->meta, "log")));
    json_object_set_new(product->meta, "lowered", strings_to_json(names));
    json_object_set_new(product->meta, "ptx_bytes", json_integer((json_int_t)strlen(ptx)));
    json_object_set_new(product->meta, "flags", strings_to_json(extension->nvcc_flags.for_nvcc));
    product->payload = text_bytes(&both);
    product->source = text_bytes(&run->source.text);
    return true;
}
