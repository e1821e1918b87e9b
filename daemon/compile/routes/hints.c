#include "daemon/compile/routes/hints.h"

#include "cache/inputs.h"
#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/routes/evidence.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/support/compiler_messages.h"

static const char INSTALL_CCCL[] = "PyTorch's wheels leave CCCL out: pip install nvidia-cuda-cccl";

static const struct {
    Sign sign;
    const char *hint;
} HINTS[] = {
    {SAYS_OLD_DISPATCH, "this PyTorch's dispatch macros take x.scalar_type(), not x.type()"},
    {SAYS_AT_CHECK, "PyTorch no longer has AT_CHECK; write TORCH_CHECK"},
    {SAYS_THC_HEADER, "PyTorch no longer has THC/THC.h; include <ATen/cuda/CUDAContext.h>"},
    {SAYS_THC_CHECK, "PyTorch no longer has THCudaCheck; write C10_CUDA_CHECK"},
    {SAYS_THC_CEIL_DIV, "PyTorch no longer has THCCeilDiv; write at::ceil_div, from <ATen/ceil_div.h>"},
    {SAYS_THC_STATE, "PyTorch no longer has THCState; its allocator and streams are in c10::cuda"},
    {SAYS_NO_CCCL, INSTALL_CCCL},
    {SAYS_NO_PYTHON_HEADER, "install Python's headers, such as the python3-dev package"},
};

// The error comes from deep in PyTorch's headers, so it is shown at the user's include.
static const char *blame_standard(Task *task, const Unit *unit) {
    const char *log = task->failure.log;
    LoggedSource logged = logged_source(task, unit->project, unit->source);
    const char *standard = flags_of(unit->project, unit->source)->dialect.items[0];
    EACH(token, unit->host_pass.tokens) {
        if (token->kind != TOKEN_INCLUDE || !is_torch_header(task->arena, unit->project, token->text)) continue;
        fail_at(task, &logged, token->file, token->line, 1,
                arena_format(task->arena, "<%s> does not compile with %s", token->text, standard));
        break;
    }
    task->failure.log = log;
    return arena_format(task->arena, "PyTorch %s needs %s or later; take %s out of the flags",
                        unit->project->torch.version, unit->project->torch.standard, standard);
}

static bool line_has_name(Arena *arena, const Diagnostic *place, const char *name) {
    Bytes text;
    if (!place->file || *place->file != '/' || !arena_read_file(arena, place->file, MAX_INPUT_BYTES, &text))
        return false;
    Tokens tokens = tokenize(arena, text, place->file);
    EACH(token, tokens) {
        if (token->line == place->line && is(token, name)) return true;
    }
    return false;
}

// -DN=3 breaks a header's `template <int N>`. A compiler may not say whose expansion an error is in, and g++ places it
// on the command line, so the lines of the next errors are read too.
static const char *find_clashing_macro(Task *task, const Unit *unit) {
    enum { ERRORS_READ = 3 };
    Arena *arena = task->arena;
    const char *log = task->failure.log;
    if (!first_error(task, unit).is_elsewhere) return NULL;
    Diagnostics errors = parse_errors(arena, log, &(LoggedSource){.name = "<command-line>"});
    EACH(flag, flags_of(unit->project, unit->source)->macros) {
        if (!starts_with(*flag, "-D") || starts_with(*flag, "-DTORCH_")) continue;
        const char *name = arena_copy(arena, *flag + 2, strcspn(*flag + 2, "=("));
        bool clashes = strstr(log, arena_format(arena, "macro '%s'", name));
        for (size_t i = 0; i < errors.count && i < ERRORS_READ; i++)
            clashes |= line_has_name(arena, &errors.items[i], name);
        if (clashes)
            return arena_format(arena, "%s reaches the headers too, and they use the name %s: rename the macro", *flag,
                                name);
    }
    if (!equal(errors.items->file, "<command-line>")) return NULL;
    return "a macro from the command line has a name that the headers use: rename it";
}

static const char *find_hint(Task *task, const Unit *unit) {
    if (task->failure.log && compiler_says(task->failure.log, SAYS_OLD_STANDARD)) return blame_standard(task, unit);
    const char *message = first_error(task, unit).message;
    for (size_t i = 0; i < COUNT(HINTS); i++)
        if (compiler_says(task->failure.log, HINTS[i].sign)) return HINTS[i].hint;
    const char *clash = find_clashing_macro(task, unit);
    if (clash || !compiler_says(message, SAYS_UNKNOWN_NAME)) return clash;
    const char *name = unknown_name(task->arena, message);
    if (unit->source->preamble && compiler_says(message, SAYS_UNKNOWN_BARE_NAME) &&
        strstr(unit->source->text.data, arena_format(task->arena, "wrap_pybind_function(%s)", name)))
        return arena_format(task->arena, "`functions` names %s, so cpp_sources must declare it", name);
    bool is_torchs = starts_with_any(name, "AT_ TORCH_ C10_ THC") || compiler_says(message, SAYS_TORCH_NAME);
    if (!is_torchs) return NULL;
    const char *header = compiler_says(message, SAYS_UNKNOWN_MEMBER) ? NULL : header_that_declares(task, unit, name);
    if (header && unit->host_pass.installed && !includes_reach(unit->host_pass.installed, header))
        return arena_format(task->arena, "%s is declared in <%s>, which this file does not include", name, header);
    if (header) return arena_format(task->arena, "PyTorch declares %s, but in another namespace", name);
    return arena_format(task->arena, "PyTorch %s has no %s: it is misspelt, or belongs to another version",
                        unit->project->torch.version, name);
}

void add_hint(Task *task, const Unit *unit) {
    const char *hint = task->failure.status == KJIT_ERROR_COMPILE ? find_hint(task, unit) : NULL;
    if (!hint) return;
    task->failure.message = arena_format(task->arena, "%s\nhint: %s", task->failure.message, hint);
    json_object_set_new(json_array_get(task->failure.diagnostics, 0), "hint", json_lossy_string(hint, strlen(hint)));
}
