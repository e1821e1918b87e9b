#include "daemon/compile/reading.h"

#include <ctype.h>

#include "cache/inputs.h"
#include "daemon/build/process.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/roots.h"
#include "daemon/toolchain/diagnostics.h"

// These give a path that need not show in the preprocessed text, nor whole in the object.
static const char PLACE_WORDS[] = "__builtin_FILE source_location";
static const char TIME_WORDS[] = "__DATE__ __TIME__ __TIMESTAMP__";

static bool mentions_any(Arena *arena, Bytes text, const char *list) {
    Strings words = strings_split(arena, list, ' ');
    EACH(word, words) {
        if (memmem(text.data, text.size, *word, strlen(*word))) return true;
    }
    return false;
}

// A new header may appear in any folder that is searched, whichever flag or variable names it.
static bool ask_for_searched_dirs(Task *task, const Compilation *compilation, const Reading *reading, Strings *out) {
    Arena *arena = task->arena;
    Command command = {.variables = reading->variables};
    for (const char **word = reading->host_command.items; *word; word++) {
        if (!forced_header(word))
            ADD(arena, &command.arguments, *word);
        else
            word += forced_header(word) == word[1];
    }
    ADD(arena, &command.arguments, "-E", "-v", "-x", "c++", "/dev/null");
    Output output;
    if (!run_command(task, &command, &output)) return false;
    if (!strstr(output.text, "End of search list")) return decline(task, "the compiler does not say where it searches");
    Strings folders = listed_search_dirs(task, output.text);
    EACH(folder, folders) {
        bool is_compilers =
            strings_contain(compilation->installed_dirs, *folder) ||
            (starts_with_any(*folder, "/usr/lib/gcc/ /usr/include/ /usr/local/include/") && !is_folder(*folder));
        if (!is_compilers && !strings_contain(*out, *folder)) ADD(arena, out, *folder);
    }
    Strings targets = shorter_real_paths(task, compilation); // which the key has
    EACH(folder, targets) {
        if (is_folder(*folder) && !strings_contain(compilation->installed_dirs, *folder) &&
            !strings_contain(*out, *folder))
            ADD(arena, out, *folder);
    }
    return true;
}

// As __FILE__ does. Line markers only serve messages and debuggers.
static bool names_root_in_code(Bytes text, Strings roots) {
    const char *end = text.data + text.size;
    EACH(root, roots) {
        for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), *root, strlen(*root))); at++) {
            const char *line_end = memrchr(text.data, '\n', (size_t)(at - text.data));
            if (!starts_with(line_end ? line_end + 1 : text.data, "# ")) return true;
        }
    }
    return false;
}

static bool has_precompiled_form(Arena *arena, const char *header) {
    const char *gccs = arena_format(arena, "%s.gch", header);
    return is_file(gccs) || is_folder(gccs) || is_file(arena_format(arena, "%s.pch", header));
}

// As "12:34:56", or the end of "Dec 30 2026", does.
static bool has_time_in_code(Bytes text) {
    static const char *const shapes[] = {"00:00:00", "0 0000\""};
    for (size_t start = 0; start < text.size; start++) {
        for (size_t i = 0; i < COUNT(shapes); i++) {
            const char *shape = shapes[i], *at = text.data + start;
            while (*shape && at < text.data + text.size && *shape == (isdigit((unsigned char)*at) ? '0' : *at))
                shape++, at++;
            if (!*shape) return true;
        }
    }
    return false;
}

typedef struct {
    bool place, time;
} Mentions;

static void study_text(Arena *arena, Bytes text, Mentions *found) {
    found->place |= mentions_any(arena, text, PLACE_WORDS);
    found->time |= mentions_any(arena, text, TIME_WORDS);
}

// A file outside all the folders that the command names was found through a link, which another checkout may not have.
static void study_files(Task *task, const Compilation *compilation, Strings searched, Mentions *found,
                        Product *product) {
    Arena arena = {0};
    const char *path;
    json_t *state;
    json_object_foreach(json_object_get(product->inputs, "files"), path, state) {
        Bytes text;
        if (!json_is_string(state) || !arena_read_file(&arena, path, MAX_INPUT_BYTES, &text)) continue;
        study_text(&arena, text, found);
        product->is_transient |= has_precompiled_form(&arena, path); // which may be older than the header
        if (!is_below_any(path, compilation->roots) && !is_below_any(path, searched) &&
            !is_below_any(path, compilation->installed_dirs))
            inputs_pin(product->inputs);
        arena_free(&arena);
    }
    arena_free(&arena);
}

bool record_reading(Task *task, const Compilation *compilation, const Reading *reading, Product *product) {
    Arena *arena = task->arena;
    CompilerRun run = {
        .installed_dirs = compilation->installed_dirs, .generated_dir = reading->folder, .started = reading->started};
    if (!ask_for_searched_dirs(task, compilation, reading, &run.user_dirs)) return false;
    Strings working_folder = {0};
    ADD(arena, &working_folder, client_folder(task));
    for (const char **word = reading->host_command.items; *word; word++) { // these are first looked for there
        const char *names[] = {forced_header(word), NULL};
        if (*names && **names != '/')
            find_shadowing_file(task, working_folder, (Strings){.items = names, .count = 1}, product);
    }
    EACH(depfile, reading->depfiles) {
        run.depfile = *depfile;
        record_compiler_inputs(task, &run, product);
    }
    Mentions found = {0};
    study_files(task, compilation, run.user_dirs, &found, product);
    study_text(arena, string_bytes(strings_join(arena, reading->host_command, " ")), &found);
    if (found.place && compilation->roots.count > 1) inputs_pin(product->inputs);
    EACH(path, reading->texts) {
        Bytes text;
        if (!map_output(task, *path, &text)) return false;
        if (names_root_in_code(text, compilation->roots)) inputs_pin(product->inputs);
        product->is_transient |= found.time && has_time_in_code(text);
    }
    return true;
}
