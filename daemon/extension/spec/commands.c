#include "daemon/extension/spec/commands.h"

#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/extension/spec/installed_dirs.h"

LoggedSource logged_source(Task *task, const Extension *extension, const Source *source) {
    LoggedSource logged = {.name = source ? source->path : extension->name,
                           .installed_dirs = system_include_dirs(task, extension, false)};
    if (source) logged.text = source->text;
    strings_extend(task->arena, &logged.installed_dirs, system_include_dirs(task, extension, true));
    strings_extend(task->arena, &logged.installed_dirs, extension->compiler.installed_dirs);
    ADD(task->arena, &logged.installed_dirs, task->request->service->headers, work_folder(task));
    if (extension->cuda_home && !equal(extension->cuda_home, "/usr"))
        ADD(task->arena, &logged.installed_dirs, extension->cuda_home);
    return logged;
}

bool make_output(Task *task, const LoggedSource *source, Strings arguments, int megabytes, const char *output,
                 Product *product) {
    Output printed;
    task->request->compiles++;
    if (client_variable(task, "KJIT_LOG")) send_progress(task, "%s", strings_join(task->arena, arguments, " "));
    if (!run_command(task, &(Command){.arguments = arguments, .megabytes = megabytes}, &printed)) return false;
    if (!printed.succeeded) return fail_with_log(task, printed.text, source);
    json_object_set_new(product->meta, "log", json_lossy_string(printed.text, strlen(printed.text)));
    return map_output(task, output, &product->payload);
}

void pass_on_transience(Product *product) {
    if (product->is_transient) json_object_set_new(product->meta, "transient", json_true());
}

bool map_entry(Task *task, const CacheEntry *entry, Bytes *out) {
    if (!map_output(task, arena_format(task->arena, "/proc/self/fd/%d", entry->fd), out)) return false;
    out->size = entry->size;
    return true;
}

static void key_add_file(Task *task, KeyBuilder *key, const char *path) {
    Bytes contents;
    if (!is_file(path)) return;
    Task quiet = *task;
    if (strstr(base_name(path), ".so") || !map_output(&quiet, path, &contents))
        key_add_fingerprint(key, path); // a shared library's code is not copied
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

void key_add_flag_files(Task *task, KeyBuilder *key, Strings flags) {
    Arena *arena = task->arena;
    Strings words = {0}, folders = strings_split(arena, client_variable(task, "LIBRARY_PATH"), ':');
    ADD(arena, &folders, "/usr/local/lib");
    EACH(flag, flags) {
        if (starts_with(*flag, "-Wl,"))
            strings_extend(arena, &words, strings_split(arena, *flag, ','));
        else if (**flag)
            ADD(arena, &words, *flag);
    }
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
