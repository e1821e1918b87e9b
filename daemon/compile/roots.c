#include "daemon/compile/roots.h"

#include <ctype.h>

#include "daemon/compile/flags.h"

static bool is_within(const char *path, const char *folder) { return equal(path, folder) || path_below(path, folder); }

// Installed libraries stay where they are when a project moves, and often put their paths in an object, which ties it
// to all its roots. A depfile would spell the odd characters in another way.
static bool may_move(const Compilation *compilation, const char *folder) {
    if (!folder[1] || strpbrk(folder, " \t\n#$\\:,\"'") || strstr(folder, "-packages/")) return false;
    EACH(installed, compilation->installed_dirs) {
        if (is_within(*installed, folder) || is_within(folder, *installed)) return false;
    }
    EACH(searched, compilation->host.search_dirs) {
        if (is_within(*searched, folder)) return false;
    }
    return true;
}

void choose_roots(Task *task, Compilation *compilation) {
    Arena *arena = task->arena;
    Strings named = {0}, folders = {0};
    ADD(arena, &named, *compilation->source == '/' ? folder_of(arena, compilation->source) : "");
    for (const char **word = compilation->flags.items; *word; word++) {
        const char *path = included_path(word);
        if (path && *path == '/') ADD(arena, &named, forced_header(word) ? folder_of(arena, path) : path);
    }
    EACH(path, named) {
        const char *folder = absolute_path(arena, "/", *path);
        if (is_within(*path, folder) && may_move(compilation, folder)) ADD(arena, &folders, folder);
    }
    ADD(arena, &compilation->roots, client_folder(task));
    Strings outermost = {0};
    EACH(folder, folders) {
        bool is_inside_another = false;
        EACH(other, folders) is_inside_another |= !equal(*folder, *other) && is_within(*folder, *other);
        if (!is_inside_another && !strings_contain(outermost, *folder)) ADD(arena, &outermost, *folder);
    }
    strings_extend(arena, &compilation->roots, outermost);
}

// A word of the command, with its root taken out.
typedef struct {
    const char *before, *after;
    size_t root; // 0 for none
} KeyedWord;
typedef LIST(KeyedWord) KeyedWords;

static KeyedWord keyed(Arena *arena, Strings roots, const char *word, const char *path) {
    for (size_t i = 1; path && i < roots.count; i++)
        if (is_within(path, roots.items[i]))
            return (KeyedWord){.before = arena_copy(arena, word, (size_t)(path - word)),
                               .after = path + strlen(roots.items[i]),
                               .root = i};
    return (KeyedWord){.before = word, .after = ""};
}

static KeyedWords keyed_command(Arena *arena, const Compilation *compilation) {
    KeyedWords words = {0};
    for (const char **word = compilation->flags.items; *word; word++) {
        const char *path = included_path(word);
        if (path && path == word[1]) PUSH(arena, &words, keyed(arena, compilation->roots, *word++, NULL));
        PUSH(arena, &words, keyed(arena, compilation->roots, *word, path));
    }
    PUSH(arena, &words, keyed(arena, compilation->roots, compilation->source, compilation->source));
    return words;
}

Strings shorter_real_paths(Task *task, const Compilation *compilation) {
    Strings paths = {0};
    for (const char **word = compilation->flags.items; *word; word++) {
        const char *path = starts_with(*word, "-I") ? NULL : included_path(word);
        const char *real = path ? real_path(task->arena, client_path(task, path)) : NULL;
        if (real && strlen(real) < strlen(path)) ADD(task->arena, &paths, real);
    }
    return paths;
}

void key_add_command(Task *task, KeyBuilder *key, const Compilation *compilation) {
    KeyedWords words = keyed_command(task->arena, compilation);
    EACH(word, words) {
        key_add(key, word->before);
        key_add_number(key, (long long)word->root);
        key_add(key, word->after);
    }
    Strings targets = shorter_real_paths(task, compilation); // no input would show a link's new target
    EACH(real, targets) {
        KeyedWord target = keyed(task->arena, compilation->roots, *real, *real);
        key_add(key, target.root ? target.after : *real);
    }
}

bool names_root_in_key(Task *task, const Compilation *compilation, Strings variables) {
    Strings fixed = {0};
    KeyedWords words = keyed_command(task->arena, compilation);
    EACH(word, words) ADD(task->arena, &fixed, word->before);
    strings_extend(task->arena, &fixed, variables);
    EACH(stage, compilation->toolkit.list) strings_extend(task->arena, &fixed, stage->options);
    strings_extend(task->arena, &fixed, compilation->installed_dirs);
    strings_extend(task->arena, &fixed, compilation->host.search_dirs);
    const char *all = strings_join(task->arena, fixed, "\n");
    EACH(root, compilation->roots) {
        if (strstr(all, *root)) return true;
    }
    return false;
}

static bool is_in_name(char character) {
    return isalnum((unsigned char)character) || (character && strchr("._-+", character)) || character & 0x80;
}

// A path may follow a colour, such as ESC[01m.
static bool may_start_path(const char *text, const char *at) {
    if (at == text || (!is_in_name(at[-1]) && at[-1] != '/')) return true;
    for (at--; at > text && (isdigit((unsigned char)at[-1]) || at[-1] == ';' || at[-1] == '['); at--) continue;
    return at > text && at[-1] == '\033';
}

const char *move_paths(Arena *arena, const char *text, Strings old_roots, Strings new_roots) {
    Text moved = text_new(arena);
    const char *copied = text;
    for (const char *at = text; (at = strchr(at, '/')); at++) {
        if (!may_start_path(text, at)) continue;
        for (size_t i = 1; i < old_roots.count && i < new_roots.count; i++) {
            size_t length = strlen(old_roots.items[i]);
            if (strncmp(at, old_roots.items[i], length) != 0 || is_in_name(at[length])) continue;
            text_add_bytes(&moved, copied, (size_t)(at - copied));
            text_add(&moved, new_roots.items[i]);
            copied = at + length;
            at = copied - 1;
            break;
        }
    }
    text_add(&moved, copied);
    return moved.data;
}
