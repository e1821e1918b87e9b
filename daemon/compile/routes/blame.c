// An error is the user's only if a real compiler gave it, of text that lacks nothing. For most files that is simply the
// next run. But PyTorch's headers take the real command half a minute, so with those an error stands at once where the
// run's text lacks nothing that the failing line names:
//   1. The compiler is the user's own or nvcc, never NVRTC, and the error arose in one of the user's lines.
//   2. It is of a kind that only a missing declaration could bring about, and no added one: not a clash or an
//   ambiguity.
//   3. Nothing on that line is a macro that the text lacks, and mistakes.c has found no trap there.
//   4. An unknown name is not in the index of PyTorch's headers, nor known to nvcc after the source's other headers.
#include "daemon/compile/routes/blame.h"

#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/routes/device/half_job.h"
#include "daemon/compile/routes/exact.h"
#include "daemon/compile/split/device_headers.h"
#include "daemon/support/compiler_messages.h"

static const Sign PLAIN_KINDS[] = {SAYS_UNKNOWN_NAME, SAYS_BAD_SYNTAX, SAYS_BAD_USE, SAYS_NO_MATCH, SAYS_CALLS_HOST};

// The source's headers, less those that the index covers, and its using-directives. The last line names the name.
static Text question_about(const Evidence *e, const char *name) {
    Arena *arena = e->task->arena;
    Text text = text_new(arena);
    // Under nvcc alone, PyTorch's headers include these.
    if (e->unit->has_torch) text_add(&text, "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n");
    EACH(token, e->unit->host_pass.tokens) {
        if (token->kind == TOKEN_INCLUDE && !is_torch_header(arena, e->unit->project, token->text))
            text_format(&text, "#include <%s>\n", token->text);
        if (!is(token, "using") || !is(token + 1, "namespace")) continue;
        const Token *first = token + 2 + is(token + 2, "::"), *end = first;
        while (end->kind && !is(end, ";")) end++;
        const char *space = spell(arena, first, end);
        text_format(&text, "namespace %s {} using namespace %s;\n", space, space);
    }
    text_format(&text, "#ifndef %s\nnamespace kjit { using ::%s; }\n#endif\n", name, name);
    return text;
}

bool may_nvcc_know_name(const Evidence *e) {
    const Project *project = e->unit->project;
    bool is_bare = compiler_says(e->message, SAYS_UNKNOWN_NAME) && !compiler_says(e->message, SAYS_UNKNOWN_MEMBER) &&
                   !compiler_says(e->message, SAYS_UNKNOWN_IN_SCOPE);
    if (!is_bare) return false;
    const char *name = unknown_name(e->task->arena, e->message);
    if (!project->nvcc || !*name) return true;
    Task quiet = *e->task;
    DeviceJob job = job_for_half(&quiet, project, e->unit->source, project->architectures.list.items->target, true,
                                 &(DeviceSource){.text = question_about(e, name)});
    job.only_checks = true;
    if (build_device_jobs(&quiet, &job, 1, &(DeviceModule){0})) return true;
    const char *answer = first_error(&quiet, e->unit).message;
    return !compiler_says(answer, SAYS_UNKNOWN_IN_SCOPE) || !equal(unknown_name(quiet.arena, answer), name);
}

// Of any other header of PyTorch's that a half lacks, nothing is known.
static bool lacks_only_indexed_headers(const Evidence *e, const DeviceHalf *device) {
    HeaderIndex index;
    if (!device) return !e->unit->host.drops_headers;
    if (!load_common_index(e->task, e->unit, &index)) return false;
    EACH(token, e->unit->host_pass.tokens) {
        if (token->kind == TOKEN_INCLUDE && is_torch_header(e->task->arena, e->unit->project, token->text) &&
            !is_torch_device_header(token->text) && !index_has(&index, KEY_FILE, token->text))
            return false;
    }
    return true;
}

// nvcc quotes a line as it was preprocessed, so an installed macro that is still there is one that the half lacks. So
// may the standard library's overloads be, as the half has only some of its headers.
static bool has_line_whole_meaning(const Evidence *e) {
    Installed *installed = e->unit->host_pass.installed;
    EACH(token, e->line) {
        if (token->kind == TOKEN_NAME && (is(token, "std") || (installed->uses(installed, token) & USE_DEFINES)))
            return false;
    }
    return true;
}

static bool real_preprocessor_fails(const Evidence *e) {
    Task quiet = *e->task;
    return !preprocess_exactly(&quiet, e->unit->project, e->unit->source) && quiet.failure.status == KJIT_ERROR_COMPILE;
}

bool is_users_for_certain(const Evidence *e, const DeviceHalf *device) {
    if (compiler_says(e->log, SAYS_OLD_STANDARD) || compiler_says(e->message, SAYS_MISSING_FILE))
        return real_preprocessor_fails(e);
    if (!e->unit->reaches_tensor || (device && !device->library.is_real)) return false;
    // Each of these is about whole declarations that the run had: PyTorch's own dispatch, and an assembled kernel.
    if (compiler_says(e->message, SAYS_OLD_DISPATCH) || compiler_says(e->message, SAYS_TOO_LARGE_FOR_GPU)) return true;
    bool is_plain = false;
    for (size_t i = 0; i < COUNT(PLAIN_KINDS); i++) is_plain |= compiler_says(e->message, PLAIN_KINDS[i]);
    if (!is_plain || !e->arose_here || compiler_says(e->message, SAYS_KJIT_NAME)) return false;
    return lacks_only_indexed_headers(e, device) && (!device || has_line_whole_meaning(e));
}

static bool macro_may_hide_bracket(Arena *arena, Installed *installed, const Token *name, Table *seen) {
    if (name->kind != TOKEN_NAME || has_name(seen, name)) return false;
    add_names(arena, seen, name, name + 1);
    if (!(installed->uses(installed, name) & USE_DEFINES)) return false;
    Strings definitions = installed->definitions(installed, token_string(arena, name));
    EACH(definition, definitions) {
        Tokens body = tokenize(arena, string_bytes(*definition), "");
        int depth = 0;
        EACH(token, body) {
            depth += is_opening(token) - is_closing(token);
            if (depth < 0 || macro_may_hide_bracket(arena, installed, token, seen)) return true;
        }
        if (depth) return true;
    }
    return false;
}

bool may_hide_bracket(Arena *arena, const Pass *pass) {
    Table seen = {0};
    EACH(token, pass->tokens) {
        if (macro_may_hide_bracket(arena, pass->installed, token, &seen)) return true;
    }
    return false;
}
