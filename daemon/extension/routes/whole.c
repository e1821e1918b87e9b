// nvcc runs its own passes over one text, which holds the source as kjit preprocessed it for each of them.
#include "daemon/extension/routes/whole.h"

#include <stdlib.h>

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/extension/routes/exact.h"
#include "daemon/extension/routes/host_object.h"
#include "daemon/extension/routes/lean.h"
#include "daemon/extension/routes/mistakes.h"
#include "daemon/extension/routes/passes.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/extension/spec/device_passes.h"
#include "daemon/extension/spec/host_flags.h"
#include "daemon/syntax/printer.h"

typedef struct {
    const Unit *unit;
    LeanHeaders headers;
    Text text, macros;
    Strings flags;
} WholeCompile;

// Those of the command line's macros that configure headers come before the one that nvcc includes unasked.
static void print_pass(Arena *arena, WholeCompile *job, Tokens tokens) {
    Printer printer;
    printer_start(&printer, arena);
    Tokens code;
    without_torch_includes(arena, job->unit, tokens, &code);
    print_tokens(&printer, code.items, code.items + code.count);
    text_format(&job->text, "%s\n", printer.text.data);
    job->macros = text_new(arena);
    for (const Token *token = tokens.items; token->kind == TOKEN_DEFINE; token++) {
        const char *name = defined_name(arena, token);
        if (is_configuration_macro(name) && (equal(token->file, "<command-line>") || starts_with(name, "__CUDA_NO_")))
            text_format(&job->macros, "%s\n", token->text);
    }
}

static Strings output_flags(Arena *arena, const Extension *extension) {
    Strings flags = gencode_flags(arena, extension);
    EACH(flag, extension->cu_flags.others) ADD(arena, &flags, "-Xcompiler", *flag);
    // The excerpt has lost __device__, so a call of it from a kernel must not pass with a warning.
    ADD(arena, &flags, "-Xcompiler", "-fPIC", "-Werror", "cross-execution-space-call");
    return flags;
}

static bool compile(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const WholeCompile *job = context;
    const Unit *unit = job->unit;
    const char *folder = scratch_folder(task), *path = scratch_file(task, folder, "whole.cu", text_bytes(&job->text));
    const char *macros = scratch_file(task, folder, "macros.h", text_bytes(&job->macros));
    if (!path || !macros || !scratch_file(task, folder, "core.h", string_bytes(job->headers.core.text)) ||
        !write_excerpt(task, folder, job->headers.excerpt))
        return false;
    const char *object = arena_format(arena, "%s/whole.o", folder),
               *depfile = arena_format(arena, "%s/whole.d", folder);
    Strings command = nvcc_command(task, unit->extension, NULL);
    strings_extend(arena, &command, job->flags);
    ADD(arena, &command, "-Xcompiler", arena_format(arena, "-include,%s", macros), "-MD", "-MF", depfile, "-c", path,
        "-o", object);
    LoggedSource logged = logged_source(task, unit->extension, unit->source);
    CompilerRun run = {depfile, {0}, logged.installed_dirs, folder, {0}, note_compiler_start()};
    send_progress(task, "compiling %s with nvcc, on the part of PyTorch's headers that it needs",
                  base_name(unit->source->path));
    if (!make_output(task, &logged, command, LARGE_JOB_MEGABYTES, object, product)) return false;
    record_compiler_inputs(task, &run, product);
    product->source = text_bytes(&job->text);
    pass_on_transience(product);
    return true;
}

Verdict compile_whole(Task *task, Unit *unit) {
    Arena *arena = task->arena;
    const Extension *extension = unit->extension;
    WholeCompile job = {unit, .text = text_new(arena), .flags = output_flags(arena, extension)};
    Tokens all = {0};
    text_add(&job.text, "#include \"core.h\"\n#include \"excerpt.h\"\n#if !defined(__CUDA_ARCH__)\n");
    EACH(token, unit->host_pass.tokens) PUSH(arena, &all, *token);
    Verdict verdict = choose_lean_headers(task, unit, all, &job.headers);
    if (verdict.kind != BUILT) return verdict;
    print_pass(arena, &job, unit->host_pass.tokens);
    EACH(architecture, extension->architectures.list) {
        Pass pass;
        if ((verdict = preprocess_unit(task, unit, architecture, &pass)).kind != BUILT) return verdict;
        char *variant;
        long number = strtol(architecture->target + strlen("sm_"), &variant, 10);
        const char *specific = *variant == 'a' ? "" : "!", *family = *variant ? "" : "!";
        text_format(
            &job.text,
            "#elif __CUDA_ARCH__ == %ld0 && %s(defined(__CUDA_ARCH_SPECIFIC__) || defined(__CUDA_ARCH_FEAT_SM%ld_ALL))",
            number, specific, number);
        if (*variant != 'a') text_format(&job.text, " && %sdefined(__CUDA_ARCH_FAMILY_SPECIFIC__)", family);
        text_add(&job.text, "\n");
        print_pass(arena, &job, pass.tokens);
    }
    text_add(&job.text, "#else\n#error kjit did not foresee this pass\n#endif\n");

    KeyBuilder key;
    key_start(&key, "whole object " KJIT_EXTENSION_RECIPE_ID);
    key_add_headers(&key, extension, &extension->cu_flags.compiler, extension->cu_flags.dialect);
    key_add_device_compiler(task, extension, &key);
    key_add_strings(&key, extension->nvcc_flags.for_nvcc);
    key_add_strings(&key, job.flags);
    key_add(&key, job.headers.core.portable_text);
    key_add(&key, job.headers.excerpt);
    key_add(&key, job.text.data);
    Step step = {.key = key_finish(&key),
                 .kind = "object",
                 .name = base_name(unit->source->path),
                 .make = compile,
                 .context = &job};
    unit->built.object = step_run(task, &step);
    unit->built.is_nvccs = true;
    unit->built.device_compiler = "nvcc";
    return unit->built.object ? built() : judge_host_failure(task, unit);
}
