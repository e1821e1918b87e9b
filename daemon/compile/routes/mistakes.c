// A compiler has rejected what a plan gave it. That differs from the source in known ways: the split leaves traps and
// drops headers, the thin layer has fewer types, and an excerpt may only declare a class. An error that none of those
// seems to explain is put to `exact`, unless blame.c can show that it is the user's. So a wrong call here wastes only
// time.
#include "daemon/compile/routes/mistakes.h"

#include <ctype.h>

#include "daemon/compile/routes/blame.h"
#include "daemon/support/compiler_messages.h"

static Verdict decline(const Evidence *e, Lack lack) {
    return (Verdict){.kind = DECLINED, .lack = lack, .reason = reason_from(e), .failure = e->task->failure};
}

static Verdict blame(const Evidence *e, const DeviceHalf *device) {
    return (Verdict){.kind = MISTAKE, .failure = e->task->failure, .is_certain = is_users_for_certain(e, device)};
}

static bool names_any(const Evidence *e, const Table *names) {
    EACH(token, e->line) {
        if (token->kind == TOKEN_NAME && has_name(names, token) && !is(token + 1, "(")) return true;
    }
    return false;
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
        return half->drops_headers || table_get(&half->dropped_names, name);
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

// No faster plan would take these.
static bool is_beyond_any_plan(const Evidence *e) {
    if (compiler_says(e->log, SAYS_OLD_STANDARD) || (e->is_users && compiler_says(e->message, SAYS_OLD_DISPATCH)))
        return true;
    return e->arose_here && compiler_says(e->message, SAYS_MISSING_FILE);
}

Verdict judge_header_failure(Task *task, const Unit *unit) {
    if (task->failure.status != KJIT_ERROR_COMPILE) return failed(task);
    Evidence e = gather_evidence(task, unit);
    return is_beyond_any_plan(&e) ? blame(&e, NULL) : decline(&e, LACKS_ALL);
}

Verdict judge_host_failure(Task *task, const Unit *unit) {
    if (task->failure.status != KJIT_ERROR_COMPILE) return failed(task);
    Evidence e = gather_evidence(task, unit);
    const Plan *plan = &unit->plan;
    if (is_beyond_any_plan(&e)) return blame(&e, NULL);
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
    // normcdff(0.5f)   nvcc gives host code such functions unasked.
    if (is_split && !by_nvcc && !lacks_name && may_nvcc_know_name(&e)) return decline(&e, LACKS_NVCC_ON_HOST);
    if (by_nvcc && compiler_says(e.message, SAYS_CALLS_HOST) && compiler_says(e.message, SAYS_TORCH_TYPE))
        return decline(&e, LACKS_ALL);
    if (!has_excerpt) return compiler_says(e.message, SAYS_KJIT_NAME) ? decline(&e, LACKS_ALL) : blame(&e, NULL);
    // LOG(INFO) pastes a name together, which the excerpt could not know of.
    if (lacks_name) return decline(&e, plan->more_types.count ? LACKS_REAL_HEADERS : LACKS_TYPES);

    // A class that is only declared converts from nothing, and has no operators. Is the error still there once every
    // type that the compiler mentioned is defined?
    bool may_lack_type = !e.arose_here || compiler_says(e.message, SAYS_INCOMPLETE) ||
                         (compiler_says(e.log, SAYS_TORCH_TYPE) && !compiler_says(e.message, SAYS_UNKNOWN_NAME) &&
                          !compiler_says(e.message, SAYS_BAD_SYNTAX));
    if (may_lack_type && !plan->more_types.count && !by_nvcc) return decline(&e, LACKS_TYPES);
    return e.arose_here && !compiler_says(e.message, SAYS_INCOMPLETE) ? blame(&e, NULL)
                                                                      : decline(&e, LACKS_REAL_HEADERS);
}

Tokens types_named_in(Task *task, const Unit *unit) {
    const char *log = task->failure.log;
    Arena *arena = task->arena;
    enum { MOST_LOG_BYTES = 32 << 10 };
    Text text = text_new(arena);
    text_add(&text, ";");
    Diagnostics errors = all_errors(task, unit);
    EACH(error, errors) {
        const char *name = compiler_says(error->message, SAYS_UNKNOWN_NAME) ? unknown_name(arena, error->message) : "";
        if (*name) text_format(&text, "%s; torch::%s; c10::%s;", name, name, name);
    }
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
           compiler_says(e->message, SAYS_UNKNOWN_IN_NAMESPACE) || (e->unit->has_torch && lacks_real_name(e)) ||
           may_nvcc_know_name(e);
}

Verdict judge_device_failure(Task *task, const Unit *unit, const DeviceHalf *half) {
    static const Sign SIGNS_OF_THE_SPLIT[] = {SAYS_TRAP, SAYS_INCOMPLETE, SAYS_TORCH_TYPE, SAYS_UNDEDUCED};
    if (task->failure.status != KJIT_ERROR_COMPILE) return failed(task);
    Evidence e = gather_evidence(task, unit);
    if (compiler_says(e.message, SAYS_TOO_LARGE_FOR_GPU)) return blame(&e, half);
    // NVRTC lacks more of nvcc's than we know, and an error inside a library may have any cause.
    bool is_doubted = !half->library.is_real || !e.arose_here || names_what_device_lacks(&e, &half->half);
    for (size_t i = 0; i < COUNT(SIGNS_OF_THE_SPLIT); i++)
        is_doubted |= compiler_says(e.message, SIGNS_OF_THE_SPLIT[i]);
    return is_doubted ? decline(&e, LACKS_NVCC) : blame(&e, half);
}
