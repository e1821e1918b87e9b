#include "daemon/compile/routes/host_object.h"

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/compile/headers/autograd_code.h"
#include "daemon/compile/headers/pybind11_code.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/syntax/lines.h"
#include "daemon/syntax/printer.h"

typedef struct {
    Unit *unit;
    const HostSource *source;
    Text text;
} HostCompile;

// The header's may lack a flag that this source has no use for.
static const HostFlags *flags_for(const Unit *unit, const HostSource *source) {
    return source->precompiled ? source->precompiled->flags : flags_of(unit->project, unit->source);
}

static const char *first_lines(Arena *arena, const Unit *unit, const HostSource *source) {
    Text text = text_new(arena);
    const HostHalf *half = &unit->host;
    if (source->excerpt) text_add(&text, "#include \"excerpt.h\"\n");
    if (!unit->source->is_cuda) return text.data;
    text_add(&text, "#include <kjit/host.h>\n");
    if (half->needs_stubs) text_add(&text, "#include <kjit/stubs.h>\n");
    if (source->has_torch) text_add(&text, "#include <kjit/restrict_pointers.h>\n");
    return text.data;
}

// Of the macros that come before any include, those that configure headers also come before ours.
static void print_source(Arena *arena, const Unit *unit, const HostSource *source, Printer *printer) {
    const Token *begin = source->tokens.items, *end = begin + source->tokens.count;
    const HostHalf *half = &unit->host;
    for (const Token *token = begin; token->kind == TOKEN_DEFINE; token++) {
        const char *name = defined_name(arena, token);
        bool counts = unit->source->is_cuda && is_configuration_macro(name);
        if (counts && (equal(token->file, "<command-line>") || starts_with(name, "__CUDA_NO_")))
            print_lines(printer, token->text);
    }
    print_lines(printer, first_lines(arena, unit, source));
    bool needs_halves = unit->source->is_cuda && source->has_torch; // under nvcc, PyTorch's headers include these
    if (needs_halves && any_name_contains(&half->printed_names, "half")) print_lines(printer, "#include <cuda_fp16.h>");
    if (needs_halves && any_name_contains(&half->printed_names, "bfloat16"))
        print_lines(printer, "#include <cuda_bf16.h>");
    for (const Token *token = begin; token < end; token++) {
        bool is_spent = token->kind == TOKEN_DEFINE && starts_with(token->text, "#define TORCH_EXTENSION_NAME ") &&
                        !table_get(&half->names, "TORCH_EXTENSION_NAME");
        if (!is_spent) print_token(printer, token);
    }
}

bool write_excerpt(Task *task, const char *folder, const char *excerpt) {
    return scratch_file(task, folder, "excerpt.h",
                        string_bytes(arena_format(task->arena, "#pragma GCC system_header\n%s", excerpt)));
}

// `header` may be NULL.
static bool write_excerpt_after(Task *task, const char *folder, const Precompiled *header, const char *excerpt) {
    if (!header) return write_excerpt(task, folder, excerpt);
    const char *pybind11 = pragmas_for_source(task, header);
    const char *autograd = autograd_pragmas_for_source(task->arena, header);
    return pybind11 && write_excerpt(task, folder, arena_format(task->arena, "%s%s%s", pybind11, autograd, excerpt));
}

// A debugger is to find the sources by itself. Python's own flags never reach a .cu file.
static bool names_its_folder(const Unit *unit) {
    return flags_of(unit->project, unit->source)->debug &&
           (unit->source->is_cuda || !unit->project->has_unasked_debugging);
}

// Messages from PyTorch's macros then name a file without its folder, and a copied project can share the object. Of
// two maps for a path, the later counts.
static void add_prefix_maps(Task *task, const Unit *unit, const char *scratch, Strings *command) {
    Arena *arena = task->arena;
    bool has_debugging = flags_of(unit->project, unit->source)->debug;
    if (has_debugging && !names_its_folder(unit) && !strchr(client_folder(task), '='))
        ADD(arena, command, arena_format(arena, "-fdebug-prefix-map=%s=.", client_folder(task)));
    for (size_t i = unit->roots.count; !names_its_folder(unit) && i--;) {
        if (strchr(unit->roots.items[i], '=')) continue;
        ADD(arena, command, arena_format(arena, "-fmacro-prefix-map=%s/=", unit->roots.items[i]));
        if (has_debugging) ADD(arena, command, arena_format(arena, "-fdebug-prefix-map=%s/=", unit->roots.items[i]));
    }
    // The scratch folder has a new name each time, which a recorded flag may hold too.
    if (has_debugging)
        ADD(arena, command, arena_format(arena, "-fdebug-prefix-map=%s=/kjit", scratch), "-gno-record-gcc-switches");
}

static bool compile(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const HostCompile *job = context;
    const Unit *unit = job->unit;
    const HostFlags *flags = flags_for(unit, job->source);
    const char *folder = scratch_folder(task), *path = scratch_file(task, folder, "host.cpp", text_bytes(&job->text));
    bool is_large = unit->plan.headers == REAL_HEADERS && unit->reaches_tensor;
    const char *excerpt = job->source->excerpt;
    const Precompiled *header = job->source->precompiled;
    if (!path || (excerpt && !write_excerpt_after(task, folder, header, excerpt))) return false;
    const char *object = arena_format(arena, "%s/host.o", folder), *depfile = arena_format(arena, "%s/host.d", folder);
    Strings command = header_command(task, unit->project, &flags->compiler, flags->others);
    strings_extend(arena, &command, flags->dialect);
    if (header && !add_precompiled(task, header, folder, &command)) return false;
    add_prefix_maps(task, unit, folder, &command);
    ADD(arena, &command, arena_format(arena, "-DKJIT_UNIT=\"%s\"", unit->built.id.hex), "-Wno-invalid-offsetof",
        "-pipe", "-MD", "-MF", depfile, "-c", path, "-o", object);
    LoggedSource logged = logged_source(task, unit->project, unit->source);
    CompilerRun run = {depfile, {0}, logged.installed_dirs, folder, {0}, note_compiler_start()};
    if (is_large) send_progress(task, "compiling %s with all of PyTorch's headers", base_name(unit->source->path));
    if (!make_output(task, &logged, command, is_large ? LARGE_JOB_MEGABYTES : SMALL_JOB_MEGABYTES, object, product))
        return false;
    if (header && leaves_out_autograd(arena, header) &&
        !add_autograds_code(task, header, folder, object, &product->payload))
        return false;
    record_compiler_inputs(task, &run, product);
    if (names_its_folder(unit)) product->is_transient |= !inputs_pin(product->inputs);
    json_object_set_new(product->meta, "flags", strings_to_json(flags->others));
    product->source = text_bytes(&job->text);
    return true;
}

bool compile_host_object(Task *task, Unit *unit, const HostSource *source) {
    Arena *arena = task->arena;
    const HostFlags *flags = flags_for(unit, source);
    Printer printer;
    printer_start(&printer, arena);
    printer.roots = unit->roots;
    printer.hashes_places = flags->debug || can_tell_lines(unit->host.tokens, unit->host_pass.installed);
    print_source(arena, unit, source, &printer);
    HostCompile job = {unit, source, printer.text};

    KeyBuilder key;
    key_start(&key, "host object " KJIT_EXTENSION_RECIPE_ID);
    key_add_headers(&key, unit->project, &flags->compiler, flags->dialect);
    key_add_strings(&key, flags->others);
    key_add(&key, names_its_folder(unit) ? printer.text.data : key_finish(&printer.shape).hex);
    key_add(&key, source->excerpt ? replace_all(arena, source->excerpt, unit->project->torch.root, "") : NULL);
    key_add_number(&key, unit->plan.headers);
    key_add(&key, source->precompiled ? source->precompiled->portable_text : NULL);
    key_add_number(&key, source->precompiled && source->precompiled->instantiates);
    key_add_number(&key, source->precompiled && leaves_out_pybind11(source->precompiled));
    key_add_number(&key, (long long)unit->namesakes);
    unit->built.id = key_finish(&key);
    Step step = {.key = unit->built.id,
                 .roots = arena_json(arena, strings_to_json(unit->roots)),
                 .kind = "object",
                 .name = base_name(unit->source->path),
                 .make = compile,
                 .context = &job};
    unit->built.object = step_run(task, &step);
    return unit->built.object;
}
