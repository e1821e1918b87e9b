#include "daemon/compile/spec/commands.h"

#include "cache/inputs.h"
#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/toolchain/glob.h"

enum { MAX_RESPONSE_DEPTH = 8 };

LoggedSource logged_source(Task *task, const Project *project, const Source *source) {
    LoggedSource logged = {.name = source ? source->path : project->name,
                           .installed_dirs = system_include_dirs(task, project, false)};
    if (source) logged.text = source->text;
    strings_extend(task->arena, &logged.installed_dirs, system_include_dirs(task, project, true));
    strings_extend(task->arena, &logged.installed_dirs, project->compiler.installed_dirs);
    ADD(task->arena, &logged.installed_dirs, task->request->service->headers, work_folder(task), STAGE_FOLDER);
    if (project->cuda_home) { // as nvcc spells them
        Strings own = glob_below(task->arena, project->cuda_home, "bin/../{targets/*/,}include");
        strings_extend(task->arena, &logged.installed_dirs, own);
    }
    return logged;
}

bool make_output(Task *task, const LoggedSource *source, Strings arguments, int megabytes, const char *output,
                 Product *product) {
    Output printed;
    task->request->compiles++;
    log_command(task, arguments);
    if (!run_command(task, &(Command){.arguments = arguments, .megabytes = megabytes}, &printed)) return false;
    if (!printed.succeeded) return fail_with_log(task, printed.text, source);
    json_object_set_new(product->meta, "log", json_lossy_string(printed.text, strlen(printed.text)));
    return map_output(task, output, &product->payload);
}

bool make_bytes(Task *task, const Project *project, Strings arguments, const char *output, Bytes *out) {
    Product made = {.meta = arena_json(task->arena, json_object())};
    LoggedSource logged = logged_source(task, project, NULL);
    if (!make_output(task, &logged, arguments, SMALL_JOB_MEGABYTES, output, &made)) return false;
    *out = made.payload;
    return true;
}

typedef struct {
    Step *step;
    CacheEntry *entry;
} LastingStep;

static bool run_step(Task *task, void *context) {
    LastingStep *lasting = context;
    return (lasting->entry = step_run(task, lasting->step));
}

CacheEntry *run_lasting_step(Task *task, Step *step) {
    LastingStep lasting = {step, step_find(task, step)};
    return lasting.entry || run_regardless(task, run_step, &lasting) ? lasting.entry : NULL;
}

static void key_add_file(Task *task, KeyBuilder *key, const char *path) {
    Bytes contents;
    if (!is_file(path)) return;
    Task quiet = *task;
    if (strstr(base_name(path), ".so") || !map_output(&quiet, path, &contents))
        key_add_sample(key, path); // a shared library's code is not copied
    else
        key_add_bytes(key, contents.data, contents.size);
}

static void key_add_library(Task *task, KeyBuilder *key, const char *name, Strings folders) {
    Arena *arena = task->arena;
    EACH(folder, folders) {
        const char *start = client_path(task, *folder);
        if (*name == ':') key_add_file(task, key, arena_format(arena, "%s/%s", start, name + 1));
        key_add_file(task, key, arena_format(arena, "%s/lib%s.so", start, name));
        key_add_file(task, key, arena_format(arena, "%s/lib%s.a", start, name));
    }
}

// As GCC reads them: spaces separate, unless they are quoted or follow a backslash.
static Strings response_words(Arena *arena, const char *at) {
    Strings words = {0};
    while (*(at += strspn(at, " \t\r\n"))) {
        Text word = text_new(arena);
        for (char quote = 0; *at && (quote || !strchr(" \t\r\n", *at)); at++) {
            if (quote ? *at == quote : *at == '"' || *at == '\'') {
                quote = (char)(quote ? 0 : *at);
                continue;
            }
            at += *at == '\\' && at[1];
            text_add_bytes(&word, at, 1);
        }
        ADD(arena, &words, word.data);
    }
    return words;
}

// A response file holds more flags, and so may name more files.
static void add_words(Task *task, KeyBuilder *key, Strings flags, Strings *words, int depth) {
    Arena *arena = task->arena;
    EACH(flag, flags) {
        const char *file = **flag == '@'                                                    ? *flag + 1
                           : flag > flags.items && one_of(flag[-1], "-optf --options-file") ? *flag
                                                                                            : NULL;
        if (starts_with_any(*flag, "-optf= --options-file=")) file = strchr(*flag, '=') + 1;
        Bytes text;
        if (starts_with(*flag, "-Wl,")) {
            add_words(task, key, strings_split(arena, *flag + strlen("-Wl,"), ','), words, depth);
        } else if (file && depth < MAX_RESPONSE_DEPTH &&
                   arena_read_file(arena, client_path(task, file), MAX_INPUT_BYTES, &text)) {
            key_add_bytes(key, text.data, text.size);
            add_words(task, key, response_words(arena, text.data), words, depth + 1);
        } else if (**flag) {
            ADD(arena, words, *flag);
        }
    }
}

void key_add_flag_files(Task *task, KeyBuilder *key, Strings flags) {
    Arena *arena = task->arena;
    Strings words = {0}, folders = strings_split(arena, client_variable(task, "LIBRARY_PATH"), ':');
    ADD(arena, &folders, "/usr/local/lib");
    add_words(task, key, flags, &words, 0);
    EACH(word, words) {
        if (starts_with(*word, "-L")) ADD(arena, &folders, (*word)[2] ? *word + 2 : word[1]);
    }
    for (const char **word = words.items; word && *word; word++) {
        const char *value = strchr(*word, '=');
        if (starts_with(*word, "-l") && ((*word)[2] || word[1]))
            key_add_library(task, key, (*word)[2] ? *word + 2 : word[1], folders);
        else if (**word != '-')
            key_add_file(task, key, client_path(task, *word + (**word == '@')));
        else if (value && !starts_with(*word, "-D"))
            key_add_file(task, key, client_path(task, value + 1));
    }
}
