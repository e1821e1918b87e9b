// A compiler has rejected what a plan gave it. That differs from the source in known ways: the split leaves traps and
// drops headers, the thin layer has fewer types, and an excerpt may only declare a class. An error that none of those
// seems to explain goes straight to `exact`, which alone can blame the user. So a wrong call here only wastes time.
#include "daemon/extension/routes/mistakes.h"

#include <ctype.h>

#include "daemon/extension/headers/header_index.h"
#include "daemon/extension/headers/installed_macros.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/support/compiler_messages.h"

// nvcc has these on the host too.
static const char NVCC_NAMES[] =
    "__ cuda atomic threadIdx blockIdx blockDim gridDim warpSize rsqrt rcbrt sinpi cospi sincospi erfinv "
    "erfcinv erfcx normcdf norm3d norm4d rnorm rhypot cyl_bessel umin umax llmin llmax ullmin ullmax tex surf wmma";

static const char GENERATED_FILES[] = "<built-in> <command <scratch <kernels>";

// The first error of a run.
typedef struct {
    Task *task;
    const Unit *unit;
    const char *log, *message;
    Diagnostic error;
    bool is_users;   // it is placed, or leads back, to one of the user's lines
    bool arose_here; // in that line itself or a macro that it calls, rather than in a template
    Tokens line;     // as the compiler quotes it
} Evidence;

Diagnostic first_error(Task *task, const Unit *unit) {
    LoggedSource logged = logged_source(task, unit->extension, unit->source);
    Diagnostics errors = parse_errors(task->arena, task->failure.log ? task->failure.log : "", &logged);
    return errors.count ? errors.items[0] : (Diagnostic){.message = ""};
}

static Evidence gather(Task *task, const Unit *unit) {
    Evidence e = {task, unit, task->failure.log ? task->failure.log : "", .error = first_error(task, unit)};
    const char *file = e.error.file;
    e.message = e.error.message;
    // A #line directive may give a name such as <cell>.
    e.is_users = file && (*file == '/' || *file == '<' || unit->source->preamble) &&
                 !starts_with_any(file, GENERATED_FILES) &&
                 !is_below_any(file, logged_source(task, unit->extension, unit->source).installed_dirs);
    e.arose_here = e.is_users && (!e.error.is_elsewhere || compiler_says(e.log, SAYS_IN_MACRO));
    e.line = tokenize(task->arena, string_bytes(e.error.quote.count ? e.error.quote.items[0] : ""), "");
    return e;
}

static Verdict decline(const Evidence *e, Lack lack) {
    const char *why = *e->message ? e->message : "a compiler failed";
    return (Verdict){DECLINED,
                     lack,
                     {arena_format(e->task->arena, "%.200s", why), e->is_users ? e->error.file : e->unit->source->path,
                      e->is_users ? e->error.line : 1},
                     e->task->failure};
}

Reason reason_from_failure(Task *task, const Unit *unit) {
    Evidence e = gather(task, unit);
    return decline(&e, LACKS_ALL).reason;
}

const char *unknown_name(Arena *arena, const char *message) {
    const char *member = strstr(message, "no member");
    const char *opening = strpbrk(member ? member : message, "'\""),
               *closing = opening ? strchr(opening + 1, *opening) : NULL;
    if (!closing) return "";
    const char *name = arena_copy(arena, opening + 1, (size_t)(closing - opening - 1)), *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

static bool opens_torch_namespace(const Unit *unit) {
    EACH(token, unit->host.tokens) {
        if (is(token, "namespace") && is_any(token + 1, "at c10 torch std py pybind11")) return true;
    }
    return false;
}

static bool load_common_index(Task *task, const Unit *unit, HeaderIndex *index) {
    Task quiet = *task;
    return load_index(&quiet, unit->extension, flags_of(unit->extension, unit->source), &COMMON_CORE, index);
}

const char *header_that_declares(Task *task, const Unit *unit, const char *name) {
    HeaderIndex index;
    Matches matches =
        load_common_index(task, unit, &index) ? index_find(&index, KEY_NAME, name, strlen(name)) : (Matches){0};
    EACH(match, matches) {
        const char *file = index.strings + index.declarations[match->place].file;
        if (*file) return file;
    }
    return NULL;
}

// A name with no qualifier is found in a namespace only through an argument's type, and the excerpt does that for ATen.
static bool is_in_real_headers(const Evidence *e, const char *name, bool is_bare, bool is_called) {
    HeaderIndex index;
    if (!load_common_index(e->task, e->unit, &index)) return true;
    Matches matches = index_find(&index, KEY_NAME, name, strlen(name));
    EACH(match, matches) {
        const Declaration *declaration = &index.declarations[match->place];
        const char *scope = index.strings + declaration->scope, *file = index.strings + declaration->file;
        bool is_in_sight = !is_bare || !*scope || (is_called && !starts_with_any(scope, "at:: torch::"));
        if (is_in_sight && (!*file || includes_reach(e->unit->host_pass.installed, file))) return true;
    }
    return !is_bare && index_has(&index, KEY_NAMESPACE, name);
}

static bool names_any(const Evidence *e, const Table *names) {
    EACH(token, e->line) {
        if (token->kind == TOKEN_NAME && has_name(names, token) && !is(token + 1, "(")) return true;
    }
    return false;
}

// Whether the error is about a name that real headers, which this run lacked, may declare.
static bool lacks_real_name(const Evidence *e) {
    const char *name = unknown_name(e->task->arena, e->message);
    if (!compiler_says(e->message, SAYS_UNKNOWN_NAME)) return false;
    if (!*name || !e->arose_here) return true;
    if (compiler_says(e->message, SAYS_UNKNOWN_MEMBER) && !compiler_says(e->message, SAYS_UNKNOWN_IN_NAMESPACE))
        return false;
    bool is_called = !e->line.count;
    EACH(token, e->line) is_called |= is(token, name) && is(token + 1, "(");
    bool is_bare = compiler_says(e->message, SAYS_UNKNOWN_BARE_NAME) && !opens_torch_namespace(e->unit);
    return is_in_real_headers(e, name, is_bare, is_called);
}

static bool may_be_splits_fault(const Evidence *e) {
    const HostHalf *half = &e->unit->host;
    const char *name = unknown_name(e->task->arena, e->message);
    if (compiler_says(e->message, SAYS_TRAP) || compiler_says(e->log, SAYS_NEEDS_KEYWORD)) return true;
    if (!e->arose_here && compiler_says(e->log, SAYS_IN_ADDED_LINES)) return true;
    if (!e->is_users) return !e->unit->has_torch || (e->error.file && equal(e->error.file, "<kernels>"));
    EACH(token, e->line) {
        if (has_name(&half->dropped_names, token) && is_any(token + 1, ":: <")) return true;
    }
    if (compiler_says(e->message, SAYS_UNKNOWN_NAME) && !compiler_says(e->message, SAYS_UNKNOWN_MEMBER))
        return half->drops_headers || table_get(&half->dropped_names, name) || starts_with_any(name, NVCC_NAMES);
    if (names_any(e, &half->dropped_names) || compiler_says(e->message, SAYS_UNDEDUCED)) return true;
    if (compiler_says(e->message, SAYS_BAD_SYNTAX) && !compiler_says(e->message, SAYS_BAD_USE)) {
        bool has_launch = e->error.quote.count && strstr(e->error.quote.items[0], "<<<");
        return half->drops_headers || (has_launch && !compiler_says(e->message, SAYS_MISSING_SEMICOLON));
    }
    return compiler_says(e->message, SAYS_CUDA_TYPE) ||
           (compiler_says(e->message, SAYS_INCOMPLETE) && (half->drops_headers || half->dropped_names.count));
}

static bool may_be_thin_layers_fault(const Evidence *e) {
    EACH(token, e->line) {
        if (is_any(token, "py pybind11") && !compiler_says(e->message, SAYS_UNKNOWN_BARE_NAME)) return true;
    }
    return compiler_says(e->message, SAYS_THIN_LAYER) || (!e->arose_here && compiler_says(e->log, SAYS_THIN_LAYER));
}

// Whatever the headers are, no compiler takes these.
static bool is_beyond_doubt(const Evidence *e) {
    if (compiler_says(e->log, SAYS_OLD_STANDARD) || (e->is_users && compiler_says(e->message, SAYS_OLD_DISPATCH)))
        return true;
    return e->arose_here && compiler_says(e->message, SAYS_MISSING_FILE);
}

Verdict judge_header_failure(Task *task, const Unit *unit) {
    Evidence e = gather(task, unit);
    return task->failure.status != KJIT_ERROR_COMPILE || is_beyond_doubt(&e) ? failed(task) : decline(&e, LACKS_ALL);
}

Verdict judge_host_failure(Task *task, const Unit *unit) {
    if (task->failure.status != KJIT_ERROR_COMPILE) return failed(task);
    Evidence e = gather(task, unit);
    const Plan *plan = &unit->plan;
    if (is_beyond_doubt(&e)) return failed(task);
    if (compiler_says(e.message, SAYS_WARNING_AS_ERROR) || compiler_says(e.message, SAYS_BAD_MACRO_CALL) ||
        !e.error.file)
        return decline(&e, LACKS_ALL);
    bool by_nvcc = uses_nvcc_on_host(plan);
    bool has_excerpt = (by_nvcc ? unit->reaches_tensor : unit->has_torch) && plan->headers != REAL_HEADERS;
    if (has_excerpt && plan->headers == THIN_BINDINGS && may_be_thin_layers_fault(&e))
        return decline(&e, LACKS_REAL_BINDINGS);
    bool is_split = unit->source->is_cuda && plan->is_split;
    bool lacks_name = has_excerpt && lacks_real_name(&e);
    if (is_split && (may_be_splits_fault(&e) || (by_nvcc && !e.arose_here))) return decline(&e, LACKS_NVCC_ON_HOST);
    if (by_nvcc && compiler_says(e.message, SAYS_CALLS_HOST) && compiler_says(e.message, SAYS_TORCH_TYPE))
        return decline(&e, LACKS_ALL);
    if (!has_excerpt) return compiler_says(e.message, SAYS_KJIT_NAME) ? decline(&e, LACKS_ALL) : failed(task);
    // LOG(INFO) pastes a name together, which the excerpt could not know of.
    if (lacks_name) return decline(&e, plan->more_types.count || by_nvcc ? LACKS_REAL_HEADERS : LACKS_TYPES);

    // A class that is only declared converts from nothing, and has no operators. Is the error still there once every
    // type that the compiler mentioned is defined?
    bool may_lack_type = !e.arose_here || compiler_says(e.message, SAYS_INCOMPLETE) ||
                         (compiler_says(e.log, SAYS_TORCH_TYPE) && !compiler_says(e.message, SAYS_UNKNOWN_NAME) &&
                          !compiler_says(e.message, SAYS_BAD_SYNTAX));
    if (may_lack_type && !plan->more_types.count && !by_nvcc) return decline(&e, LACKS_TYPES);
    return e.arose_here && !compiler_says(e.message, SAYS_INCOMPLETE) ? failed(task) : decline(&e, LACKS_REAL_HEADERS);
}

Tokens types_named_in(Task *task, const Unit *unit) {
    const char *log = task->failure.log;
    Arena *arena = task->arena;
    enum { MOST_LOG_BYTES = 32 << 10 };
    Text text = text_new(arena);
    const char *message = first_error(task, unit).message;
    const char *unknown = compiler_says(message, SAYS_UNKNOWN_NAME) ? unknown_name(arena, message) : "";
    text_add(&text, ";");
    if (*unknown) text_format(&text, "%s; torch::%s; c10::%s;", unknown, unknown, unknown);
    const char *end = log + strnlen(log, MOST_LOG_BYTES);
    for (const char *at = log; at < end; at++) {
        size_t length = strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_:");
        const char *name = arena_copy(arena, at, length), *last = strrchr(name, ':');
        if (starts_with_any(name, "at:: c10:: torch::") && isupper((unsigned char)last[1]))
            text_format(&text, "%s;", name);
        at += length;
    }
    return tokenize(arena, text_bytes(&text), unit->source->path);
}

// Whether the line has something that the device half holds as a trap, or has no header for.
static bool names_what_device_lacks(const Evidence *e, const Half *half) {
    if (names_any(e, &half->dropped_names) || mentions_foreign(half, e->line.items, e->line.items + e->line.count))
        return true;
    if (!compiler_says(e->message, SAYS_UNKNOWN_NAME)) return false;
    return table_get(&half->dropped_names, unknown_name(e->task->arena, e->message)) ||
           compiler_says(e->message, SAYS_UNKNOWN_IN_NAMESPACE) || (e->unit->has_torch && lacks_real_name(e));
}

Verdict judge_device_failure(Task *task, const Unit *unit, const DeviceHalf *half) {
    static const Sign SIGNS_OF_THE_SPLIT[] = {SAYS_TRAP, SAYS_INCOMPLETE, SAYS_TORCH_TYPE, SAYS_UNDEDUCED};
    if (task->failure.status != KJIT_ERROR_COMPILE) return failed(task);
    Evidence e = gather(task, unit);
    if (compiler_says(e.message, SAYS_TOO_LARGE_FOR_GPU)) return failed(task);
    // NVRTC lacks more of nvcc's than we know, and an error inside a library may have any cause.
    bool is_doubted = !half->library.is_real || !e.arose_here || names_what_device_lacks(&e, &half->half);
    for (size_t i = 0; i < COUNT(SIGNS_OF_THE_SPLIT); i++)
        is_doubted |= compiler_says(e.message, SIGNS_OF_THE_SPLIT[i]);
    return is_doubted ? decline(&e, LACKS_NVCC) : failed(task);
}
