// Explains a miss by comparing the entry that it made with the nearest that was there before.
#include <stdarg.h>
#include <stdlib.h>

#include "cache/inputs.h"
#include "cache/internal.h"
#include "util/strings.h"

enum { MOST_FILES_NAMED = 8 };

typedef struct {
    BlobName name;
    Blob blob;
    Bytes source;
} Subject;

static bool open_subject(Cache *cache, const json_t *row, Subject *subject) {
    if (!name_of_row(row, &subject->name) || open_blob(cache, &subject->name, &subject->blob) != BLOB_OK) return false;
    const Blob *blob = &subject->blob;
    subject->source = (Bytes){malloc(blob->source_size + 1), blob->source_size};
    if (subject->source.data &&
        read_at(blob->slice.fd, subject->source.data, blob->source_size, (off_t)blob->payload_size))
        return true;
    free(subject->source.data);
    close_blob(&subject->blob);
    return false;
}

static void close_subject(Subject *subject) {
    free(subject->source.data);
    close_blob(&subject->blob);
}

static bool holds(const json_t *list, const json_t *item) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item)) return true;
    return false;
}

// Once only: a source that is a file is also among the files that were read.
PRINTF_LIKE(2) static void say(json_t *reasons, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *reason = json_vsprintf(format, arguments);
    va_end(arguments);
    if (!holds(reasons, reason)) json_array_append(reasons, reason);
    json_decref(reason);
}

static void name_missing(const json_t *from, const json_t *in, const char *noun, const char *verb, json_t *reasons) {
    for (size_t i = 0; string_at(from, i); i++)
        if (!holds(in, json_array_get(from, i))) say(reasons, "%s %s was %s", noun, string_at(from, i), verb);
}

static void compare_lists(const json_t *old, const json_t *new, const char *member, const char *noun, json_t *reasons) {
    const json_t *before = json_object_get(old, member), *after = json_object_get(new, member);
    size_t count = json_array_size(reasons);
    name_missing(after, before, noun, "added", reasons);
    name_missing(before, after, noun, "dropped", reasons);
    if (json_array_size(reasons) == count && before && !json_equal(before, after))
        say(reasons, "the %ss were reordered", noun);
}

// A file that only one of the two builds looked at follows from another difference.
static void compare_files(const json_t *old_inputs, const json_t *new_inputs, json_t *reasons) {
    json_t *before = inputs_by_relative_name(old_inputs), *after = inputs_by_relative_name(new_inputs), *state;
    const char *name;
    int count = 0;
    json_object_foreach(before, name, state) {
        const json_t *now = json_object_get(after, name);
        if (!now || json_equal(state, now) || ++count > MOST_FILES_NAMED) continue;
        say(reasons, "%s %s", strchr(name, ':') + 1,
            json_is_null(state) ? "appeared"
            : json_is_null(now) ? "disappeared"
                                : "changed");
    }
    if (count > MOST_FILES_NAMED) say(reasons, "%d more files differ", count - MOST_FILES_NAMED);
    json_decref(before);
    json_decref(after);
}

// An extension has several sources, and keeps digests of those after the first, by their names.
static void compare_sources(const json_t *old, const json_t *new, json_t *reasons) {
    json_t *before = json_object_get(old, "sources"), *after = json_object_get(new, "sources"), *digest;
    const char *name;
    if (!before || !after) return;
    json_object_foreach(after, name, digest) {
        const json_t *earlier = json_object_get(before, name);
        if (!json_equal(earlier, digest)) say(reasons, "%s %s", name, earlier ? "changed" : "was added");
    }
    json_object_foreach(before, name, digest) {
        if (!json_object_get(after, name)) say(reasons, "%s was dropped", name);
    }
}

// 0 when they are the same.
static unsigned first_different_line(Bytes old, Bytes new) {
    unsigned line = 1;
    size_t at = 0;
    for (; at < old.size && at < new.size &&old.data[at] == new.data[at]; at++) line += old.data[at] == '\n';
    return at == old.size && at == new.size ? 0 : line;
}

// Sources given as text all have one name, so it is their kernels that relate them.
static bool are_related(const json_t *old, const json_t *new) {
    const json_t *before = json_object_get(old, "kernels"), *after = json_object_get(new, "kernels");
    for (size_t i = 0; i < json_array_size(before); i++)
        for (size_t j = 0; j < json_array_size(after); j++)
            if (json_equal(json_object_get(json_array_get(before, i), "name"),
                           json_object_get(json_array_get(after, j), "name")))
                return true;
    return !json_array_size(before) && !json_array_size(after);
}

// NULL when the two have nothing to do with each other.
static json_t *differences(const Subject *older, const Subject *newer) {
    const json_t *old = older->blob.meta, *new = newer->blob.meta;
    const json_t *old_inputs = json_object_get(old, "inputs"), *new_inputs = json_object_get(new, "inputs");
    const json_t *old_roots = json_object_get(old_inputs, "roots"), *new_roots = json_object_get(new_inputs, "roots");
    const char *digest = get_string(old, "source_digest"); // all that an entry from a fleet's store has of its source
    unsigned line = digest ? 0 : first_different_line(older->source, newer->source);
    bool is_edited = digest ? !equal(digest, key_of(newer->source.data, newer->source.size).hex) : line;
    if (is_edited && !are_related(old, new)) return NULL;
    json_t *reasons = json_array();
    bool same_request = equal(older->name.request.hex, newer->name.request.hex);
    if (!same_request) {
        const char *old_target = get_string_or(old, "target", ""), *new_target = get_string_or(new, "target", "");
        if (line) say(reasons, "the source changed, first at line %u", line);
        if (is_edited && !line) say(reasons, "the source changed");
        compare_sources(old, new, reasons);
        if (!equal(old_target, new_target)) say(reasons, "the target changed from %s to %s", old_target, new_target);
        compare_lists(old, new, "flags", "flag", reasons);
        compare_lists(old, new, "instances", "kernel", reasons);
        if (json_array_size(old_roots) != json_array_size(new_roots)) say(reasons, "the include folders changed");
        if (!json_array_size(reasons)) say(reasons, "the toolchain or the build settings changed");
    }
    compare_files(old_inputs, new_inputs, reasons);
    if (json_array_size(reasons)) return reasons;
    if (get_flag(old_inputs, "pinned") && !json_equal(old_roots, new_roots))
        say(reasons, "it is in another folder, and its path is part of the build");
    else
        say(reasons, "its includes lead to other files");
    return reasons;
}

static void compare_with_neighbours(Cache *cache, json_t *miss) {
    Subject made, other;
    if (!open_subject(cache, miss, &made)) {
        json_object_set_new(miss, "reasons", json_pack("[s]", "unknown: its entry has gone since"));
        return;
    }
    json_t *rows = unlock_index(cache, index_neighbours(lock_index(cache), miss)), *row;
    for (size_t i = 0; (row = json_array_get(rows, i)); i++) {
        if (!open_subject(cache, row, &other)) continue;
        json_t *reasons = differences(&other, &made), *best = json_object_get(miss, "reasons");
        if (reasons && (!best || json_array_size(reasons) < json_array_size(best))) {
            json_object_set(miss, "reasons", reasons);
            json_object_set(miss, "nearest", json_object_get(row, "key"));
        }
        json_decref(reasons);
        close_subject(&other);
    }
    if (!json_object_get(miss, "reasons"))
        json_object_set_new(miss, "reasons", json_pack("[s]", "nothing like it had been built"));
    json_decref(rows);
    close_subject(&made);
}

static void add_reason_of_store(Cache *cache, json_t *miss) {
    BlobName name;
    Blob blob;
    if (!name_of_row(miss, &name) || open_blob(cache, &name, &blob) != BLOB_OK) return;
    json_array_append(json_object_get(miss, "reasons"), json_object_get(blob.meta, "store_miss"));
    close_blob(&blob);
}

json_t *cache_explain_misses(Cache *cache, int count) {
    cache_reconcile(cache);
    json_t *misses = unlock_index(cache, index_makings(lock_index(cache), count)), *miss;
    for (size_t i = 0; (miss = json_array_get(misses, i)); i++) {
        json_t *losses = unlock_index(cache, index_loss_before(lock_index(cache), miss));
        const char *remark = get_string_or(miss, "remark", get_string(json_array_get(losses, 0), "remark"));
        if (remark)
            json_object_set_new(miss, "reasons", json_pack("[s]", remark));
        else
            compare_with_neighbours(cache, miss);
        add_reason_of_store(cache, miss);
        json_decref(losses);
        json_object_del(miss, "remark");
        json_object_del(miss, "id");
    }
    return misses;
}
