#include "daemon/compile/routes/evidence.h"

#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/support/compiler_messages.h"

static const char GENERATED_FILES[] = "<built-in> <command <scratch <kernels>";

Diagnostics all_errors(Task *task, const Unit *unit) {
    LoggedSource logged = logged_source(task, unit->project, unit->source);
    return parse_errors(task->arena, task->failure.log ? task->failure.log : "", &logged);
}

Diagnostic first_error(Task *task, const Unit *unit) {
    Diagnostics errors = all_errors(task, unit);
    return errors.count ? errors.items[0] : (Diagnostic){.message = ""};
}

Evidence gather_evidence(Task *task, const Unit *unit) {
    Evidence e = {task, unit, task->failure.log ? task->failure.log : "", .error = first_error(task, unit)};
    const char *file = e.error.file;
    e.message = e.error.message;
    // A #line directive may give a name such as <cell>.
    e.is_users = file && (*file == '/' || *file == '<' || unit->source->preamble) &&
                 !starts_with_any(file, GENERATED_FILES) &&
                 !is_below_any(file, logged_source(task, unit->project, unit->source).installed_dirs);
    e.arose_here = e.is_users && (!e.error.is_elsewhere || compiler_says(e.log, SAYS_IN_MACRO));
    e.line = tokenize(task->arena, string_bytes(e.error.quote.count ? e.error.quote.items[0] : ""), "");
    return e;
}

Reason reason_from(const Evidence *e) {
    const char *why = arena_format(e->task->arena, "%.200s", *e->message ? e->message : "a compiler failed");
    return e->is_users ? (Reason){why, e->error.file, e->error.line} : (Reason){why, e->unit->source->path, 1};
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
    EACH(token, unit->host_pass.tokens) {
        if (is(token, "namespace") && is_any(token + 1, "at c10 torch std py pybind11")) return true;
    }
    return false;
}

bool load_common_index(Task *task, const Unit *unit, HeaderIndex *index) {
    Task quiet = *task;
    return load_index(&quiet, unit->project, flags_of(unit->project, unit->source), &COMMON_CORE, index);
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

bool lacks_real_name(const Evidence *e) {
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
