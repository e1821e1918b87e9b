// Finding a module's kernel or variable by the name that a user gives.
#include <stdio.h>
#include <stdlib.h>

#include "client/c/module.h"
#include "protocol/error.h"

// What follows `wanted` at the start of `name`, spaces aside, or NULL.
static const char *after_prefix(const char *name, const char *wanted) {
    for (;; name++, wanted++) {
        name += strspn(name, " ");
        wanted += strspn(wanted, " ");
        if (!*wanted) return name;
        if (*name != *wanted) return NULL;
    }
}

// A partial match leaves out namespaces, template arguments or an overload's parameters.
static Match match(const char *name, const char *wanted) {
    for (const char *start = name;;) {
        const char *rest = after_prefix(start, wanted);
        if (rest && !*rest) return start == name ? EXACT_MATCH : PARTIAL_MATCH;
        if (rest && (*rest == '<' || *rest == '(')) return PARTIAL_MATCH;
        start += strcspn(start, ":<(");
        if (!starts_with(start, "::")) return NO_MATCH;
        start += 2;
    }
}

static Match match_entry(const json_t *entry, const char *wanted) {
    const json_t *aliases = json_object_get(entry, "aliases");
    Match best = match(get_string_or(entry, "name", ""), wanted);
    for (size_t i = 0; string_at(aliases, i); i++) {
        Match found = match(string_at(aliases, i), wanted);
        if (found > best) best = found;
    }
    return best;
}

static kjit_status not_found(const json_t *entries, const char *list, const char *wanted, Match shown) {
    enum { MOST_SHOWN = 12 };
    char *names = NULL;
    size_t size, count = 0;
    FILE *stream = open_memstream(&names, &size);
    if (!stream) return fail_no_memory();
    for (size_t i = 0; i < json_array_size(entries) && count <= MOST_SHOWN; i++) {
        const json_t *entry = json_array_get(entries, i);
        if (match_entry(entry, wanted) != shown) continue;
        fprintf(stream, "%s%s", count ? ", " : "", count < MOST_SHOWN ? get_string_or(entry, "name", "") : "...");
        count++;
    }
    if (fclose(stream) != 0)
        fail_no_memory();
    else if (shown)
        fail(KJIT_ERROR_NOT_FOUND, "\"%s\" could be any of these %s: %s", wanted, list, names);
    else
        fail(KJIT_ERROR_NOT_FOUND, "\"%s\" is not among the module's %s (%s)", wanted, list,
             count ? names : "it has none");
    free(names);
    return KJIT_ERROR_NOT_FOUND;
}

Match best_match(const json_t *entries, const char *name, size_t *index, size_t *ties) {
    Match best = NO_MATCH;
    *ties = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        Match found = match_entry(json_array_get(entries, i), name);
        if (found > best) best = found, *ties = 0, *index = i;
        *ties += found == best;
    }
    return best;
}

kjit_status find_by_name(const kjit_module *module, const char *list, const char *name, size_t *index) {
    const json_t *entries = json_object_get(module->reply.header, list);
    size_t ties;
    Match best = best_match(entries, name, index, &ties);
    return best && ties == 1 ? KJIT_OK : not_found(entries, list, name, best);
}
