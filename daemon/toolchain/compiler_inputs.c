// Works out a product's inputs from the depfile of a compiler that doesn't say where else it looked.
#include <unistd.h>

#include "cache/inputs.h"
#include "daemon/support/table.h"
#include "daemon/syntax/token.h"
#include "daemon/toolchain/diagnostics.h"
#include "daemon/toolchain/host_compiler.h"
#include "util/clock.h"

typedef struct {
    Task *task;
    const CompilerRun *run;
    Product *product;
    Strings user_dirs; // with the folder of each user file
    Table tried;
} Recorder;

double note_compiler_start(void) {
    double now = wall_seconds();
    while (clock_seconds(CLOCK_REALTIME_COARSE) <= now) usleep(500); // files are stamped by the coarse clock
    return now;
}

Strings parse_depfile(Arena *arena, const char *text) {
    Strings paths = {0};
    const char *colon = strstr(text, ": ");
    Text path = text_new(arena);
    for (const char *at = colon ? colon + 1 : ""; *at; at++) {
        bool escaped = (*at == '\\' && (at[1] == ' ' || at[1] == '#' || at[1] == ':')) || (*at == '$' && at[1] == '$');
        bool continued = *at == '\\' && at[1] == '\n', separates = continued || *at == ' ' || *at == '\n';
        at += escaped || continued;
        if (!separates) text_add_bytes(&path, at, 1);
        if (path.size && (separates || !at[1])) {
            ADD(arena, &paths, path.data);
            path = text_new(arena);
        }
        if (*at == '\n' && !continued) break;
    }
    return paths;
}

static bool changed_since_start(const Recorder *recorder, const char *path) {
    return input_changed_since(path, recorder->run->started);
}

static Bytes record_file(Recorder *recorder, const char *path) {
    Bytes text = {"", 0};
    if (!arena_read_file(recorder->task->arena, path, MAX_INPUT_BYTES, &text) || changed_since_start(recorder, path) ||
        !inputs_add_file(recorder->product->inputs, path, text))
        recorder->product->is_transient = true;
    return text;
}

// Records the first part of folder/name that is missing. One absent folder stands for all that could be in it.
static void record_gap(Recorder *recorder, const char *folder, const char *name, bool presence_matters) {
    Arena *arena = recorder->task->arena;
    for (const char *end = name;; end++) {
        end = strchrnul(end, '/');
        const char *path = arena_format(arena, "%s/%.*s", folder, (int)(end - name) + (*end == '/'), name);
        static const char present = 1, absent = 0;
        const char *known = table_get(&recorder->tried, path);
        if (!known) {
            known = (*end ? is_folder(path) : is_file(path)) ? &present : &absent;
            table_put(arena, &recorder->tried, path, strlen(path), known);
            if (*known ? !*end && changed_since_start(recorder, path)
                       : !inputs_add_absent(recorder->product->inputs, path))
                recorder->product->is_transient = true;
        }
        if (*known && !*end && presence_matters) record_file(recorder, path);
        if (!*known || !*end) return;
    }
}

static void record_gaps(Recorder *recorder, const char *name, bool presence_matters) {
    if (*name == '/')
        record_gap(recorder, "", name + 1, presence_matters);
    else
        EACH(folder, recorder->user_dirs) record_gap(recorder, *folder, name, presence_matters);
}

static void record_existence_tests(Recorder *recorder, Bytes text) {
    static const char test[] = "__has_include";
    if (!text.size || !memmem(text.data, text.size, test, strlen(test))) return;
    Arena *arena = recorder->task->arena;
    Tokens tokens = tokenize(arena, text, "");
    EACH(token, tokens) {
        if (!is_any(token, "__has_include __has_include_next") || !is(token + 1, "(")) continue;
        const char *operand = spell(arena, token + 2, closing_bracket(token + 1));
        if (strlen(operand) > 2 && strchr("<\"", *operand))
            record_gaps(recorder, arena_copy(arena, operand + 1, strlen(operand) - 2), true);
        else
            recorder->product->is_transient = true;
    }
}

static void record_shadows(Recorder *recorder, const char *path, Strings search_dirs) {
    EACH(folder, search_dirs) {
        const char *name = path_below(path, *folder);
        if (name) record_gaps(recorder, name, false);
    }
}

void record_compiler_inputs(Task *task, const CompilerRun *run, Product *product) {
    Arena *arena = task->arena;
    Recorder recorder = {.task = task, .run = run, .product = product};
    Bytes rule;
    if (!arena_read_file(arena, run->depfile, MAX_INPUT_BYTES, &rule)) {
        product->is_transient = true;
        return;
    }
    Strings paths = parse_depfile(arena, rule.data), user_files = {0};
    strings_extend(arena, &recorder.user_dirs, run->user_dirs);
    EACH(path, paths) {
        *path = client_path(task, *path);
        if (is_below_any(*path, run->installed_dirs) || path_below(*path, run->generated_dir)) continue;
        ADD(arena, &user_files, *path);
        const char *folder = folder_of(arena, *path);
        if (!strings_contain(recorder.user_dirs, folder)) ADD(arena, &recorder.user_dirs, folder);
    }
    record_existence_tests(&recorder, run->source);
    EACH(path, user_files) {
        record_existence_tests(&recorder, record_file(&recorder, *path));
        record_shadows(&recorder, *path, recorder.user_dirs);
    }
    EACH(path, paths) record_shadows(&recorder, *path, run->installed_dirs);
}
