#include "daemon/extension/routes/mistakes.h"

#include "daemon/extension/headers/header_index.h"
#include "daemon/extension/headers/installed_macros.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/extension/split/gnu_grammar.h"
#include "daemon/support/compiler_messages.h"

// nvcc has these on the host too.
static const char NVCC_NAMES[] =
    "__ cuda atomic threadIdx blockIdx blockDim gridDim warpSize rsqrt rcbrt sinpi cospi sincospi erfinv "
    "erfcinv erfcx normcdf norm3d norm4d rnorm rhypot cyl_bessel umin umax llmin llmax ullmin ullmax tex surf wmma";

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

// The name that a message says is unknown, without its namespaces.
static const char *unknown_name(Arena *arena, const char *message) {
    const char *member = strstr(message, "no member");
    const char *opening = strpbrk(member ? member : message, "'\""),
               *closing = opening ? strchr(opening + 1, *opening) : NULL;
    if (!closing) return "";
    const char *name = arena_copy(arena, opening + 1, (size_t)(closing - opening - 1)), *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

static bool opens_torch_namespace(const Unit *unit) {
    EACH(token, unit->halves.host.tokens) {
        if (is(token, "namespace") && is_any(token + 1, "at c10 torch std py pybind11")) return true;
    }
    return false;
}

// With `is_bare`, only what a name with no qualifier could mean: many a misspelt variable is a word of some namespace.
static bool is_in_real_headers(Task *task, const Unit *unit, const char *name, bool is_bare) {
    HeaderIndex index;
    Task quiet = {task->request, task->arena};
    if (!load_index(&quiet, unit->extension, flags_of(unit->extension, unit->source), "", &index)) return true;
    Matches matches = index_find(&index, KEY_NAME, name, strlen(name));
    EACH(match, matches) {
        if (!is_bare || !index.strings[index.declarations[match->place].scope]) return true;
    }
    return index_has(&index, KEY_NAMESPACE, name);
}

static bool is_known_elsewhere(Task *task, const Unit *unit, const Attempt *attempt, const Diagnostic *error) {
    const char *message = error->message, *name = unknown_name(task->arena, message);
    if (!*name || table_get(attempt->dropped_names, name)) return true;
    if (compiler_says(message, SAYS_UNKNOWN_MEMBER) && !(attempt->is_device && strstr(message, "::"))) return false;
    if (attempt->is_device && compiler_says(message, SAYS_UNKNOWN_IN_STD_CLASS)) return true; // one of our stand-ins
    bool is_nvccs = attempt->is_device ? starts_with_any(name, "__builtin __nv cuda")
                                       : unit->source->is_cuda && starts_with_any(name, NVCC_NAMES);
    bool is_called = !error->quote.count || strstr(error->quote.items[0], arena_format(task->arena, "%s(", name));
    bool is_bare = compiler_says(message, SAYS_UNKNOWN_BARE_NAME) && !is_called && !opens_torch_namespace(unit);
    return is_nvccs || attempt->drops_headers || is_in_real_headers(task, unit, name, is_bare);
}

// A missing type or macro makes sound code look like bad syntax.
static bool quote_is_innocent(Task *task, const Unit *unit, const Attempt *attempt, const Diagnostic *error) {
    if (!unit->source->is_cuda) return true;
    const char *line = error->quote.count ? error->quote.items[0] : "";
    bool may_be_our_launch = strstr(line, "<<<") && !compiler_says(error->message, SAYS_MISSING_SEMICOLON) &&
                             !compiler_says(error->message, SAYS_BAD_USE);
    if (attempt->drops_headers || may_be_our_launch) return false;
    Tokens tokens = tokenize(task->arena, string_bytes(line), "");
    EACH(token, tokens) {
        const char *name = token_string(task->arena, token);
        bool is_torchs = one_of(name, "at c10 torch std") || starts_with_any(name, "C10_ AT_ CUDA_ TORCH_");
        if (token->kind == TOKEN_LITERAL && token[1].kind == TOKEN_NAME && starts_with(token[1].text, "PRI"))
            return false;
        if (token->kind == TOKEN_NAME &&
            ((attempt->is_device && is_torchs) || (has_name(attempt->dropped_names, token) && !is(token + 1, "("))))
            return false;
    }
    return true;
}

bool is_plain_mistake(Task *task, const Unit *unit, const Attempt *attempt) {
    const char *log = task->failure.log ? task->failure.log : "";
    if (compiler_says(log, SAYS_OLD_STANDARD)) return true;
    LoggedSource logged = logged_source(task, unit->extension, unit->source);
    Diagnostics errors = parse_errors(task->arena, log, &logged);
    const Diagnostic *error = errors.items;
    if (!errors.count || !error->file || compiler_says(error->message, SAYS_WARNING_AS_ERROR)) return false;
    const char *message = error->message;
    if (compiler_says(message, SAYS_OLD_DISPATCH)) return true;
    if (*error->file != '/' && !unit->source->preamble) return false;
    if (is_below_any(error->file, logged.installed_dirs) || one_of(error->file, "<kernels> <command-line>"))
        return false;
    if (has_gnu_grammar_near(attempt->device_code, error->line)) return false;
    const char *first = strstr(log, "error"), *start = first;
    while (start && start > log && start[-1] != '\n') start--;
    bool arose_here = start && starts_with(start, error->file);
    if (!arose_here && !compiler_says(log, SAYS_IN_MACRO)) return false;
    if (!attempt->is_device && compiler_says(message, SAYS_MISSING_FILE)) return arose_here;
    if (compiler_says(message, SAYS_UNKNOWN_NAME))
        return arose_here && !compiler_says(message, SAYS_KJIT_NAME) &&
               !compiler_says(message, SAYS_UNKNOWN_IN_NAMESPACE) && !is_known_elsewhere(task, unit, attempt, error);
    if (compiler_says(message, SAYS_BAD_SYNTAX) && !compiler_says(message, SAYS_BAD_USE))
        return quote_is_innocent(task, unit, attempt, error);
    return arose_here && compiler_says(message, SAYS_BAD_USE) && !compiler_says(message, SAYS_LIBRARY_TYPE) &&
           !compiler_says(message, SAYS_KJIT_NAME) && quote_is_innocent(task, unit, attempt, error);
}

static const char *first_message(Task *task, const Unit *unit) {
    LoggedSource logged = logged_source(task, unit->extension, unit->source);
    Diagnostics errors = parse_errors(task->arena, task->failure.log ? task->failure.log : "", &logged);
    return errors.count ? errors.items->message : "";
}

bool real_headers_may_help(Task *task, const Unit *unit) {
    const char *message = first_message(task, unit);
    if (!compiler_says(message, SAYS_UNKNOWN_NAME) || compiler_says(message, SAYS_UNKNOWN_MEMBER) ||
        compiler_says(message, SAYS_KJIT_NAME))
        return true;
    const char *name = unknown_name(task->arena, message);
    return !table_get(&unit->halves.host.dropped_names, name) && is_in_real_headers(task, unit, name, false);
}

// The error comes from deep in PyTorch's headers, so it is shown at the user's include.
static const char *blame_standard(Task *task, const Unit *unit) {
    const char *log = task->failure.log;
    LoggedSource logged = logged_source(task, unit->extension, unit->source);
    const char *standard = flags_of(unit->extension, unit->source)->dialect.items[0];
    EACH(token, unit->halves.host.tokens) {
        if (token->kind != TOKEN_INCLUDE || !is_torch_header(task->arena, unit->extension, token->text)) continue;
        fail_at(task, &logged, token->file, token->line, 1,
                arena_format(task->arena, "<%s> does not compile with %s", token->text, standard));
        break;
    }
    task->failure.log = log;
    return arena_format(task->arena, "PyTorch %s needs %s or later; take %s out of the flags",
                        unit->extension->torch.version, unit->extension->torch.standard, standard);
}

static const char *find_hint(Task *task, const Unit *unit) {
    if (task->failure.log && compiler_says(task->failure.log, SAYS_OLD_STANDARD)) return blame_standard(task, unit);
    const char *message = first_message(task, unit);
    for (size_t i = 0; i < COUNT(HINTS); i++)
        if (compiler_says(task->failure.log, HINTS[i].sign)) return HINTS[i].hint;
    if (!compiler_says(message, SAYS_UNKNOWN_NAME)) return NULL;
    const char *name = unknown_name(task->arena, message);
    bool is_torchs = starts_with_any(name, "AT_ TORCH_ C10_ THC") || compiler_says(message, SAYS_TORCH_NAME);
    if (!is_torchs) return NULL;
    if (!compiler_says(message, SAYS_UNKNOWN_MEMBER) && is_in_real_headers(task, unit, name, false))
        return arena_format(task->arena,
                            "PyTorch declares %s, but in a namespace or header that this line doesn't reach", name);
    return arena_format(task->arena, "PyTorch %s has no %s: it is misspelt, or belongs to another version",
                        unit->extension->torch.version, name);
}

void add_hint(Task *task, const Unit *unit) {
    const char *hint = task->failure.status == KJIT_ERROR_COMPILE ? find_hint(task, unit) : NULL;
    if (hint) task->failure.message = arena_format(task->arena, "%s\nhint: %s", task->failure.message, hint);
}
