#include "daemon/compile/launcher/operation.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/build/timeline/status.h"
#include "daemon/compile/cached.h"
#include "daemon/compile/command_line.h"
#include "daemon/compile/launcher/explain.h"
#include "daemon/compile/launcher/shortcut.h"
#include "daemon/compile/tool.h"

typedef struct {
    Compilation *compilation;
    bool is_linked; // by the same command
    CacheEntry *entry;
} Item;

// Compilers differ on whether they write through a link, and a device such as /dev/stdout is the client's alone.
static bool check_output(Task *task, const Compilation *compilation, const char *name) {
    const char *path = client_path(task, name);
    struct stat status, source;
    bool is_there = lstat(path, &status) == 0;
    if (equal(name, "-") || starts_with_any(path, "/proc/ /dev/fd/") || (is_there && !S_ISREG(status.st_mode)) ||
        access(folder_of(task->arena, path), W_OK) != 0)
        return decline(task, "%s is no plain file in a folder that can be written", name);
    bool is_source = is_there && stat(client_path(task, compilation->source), &source) == 0 &&
                     source.st_dev == status.st_dev && source.st_ino == status.st_ino;
    return !is_source || decline(task, "%s is the source", name);
}

static bool write_output(Task *task, const char *name, Bytes contents) {
    mode_t mask = (mode_t)get_integer(task->request->frame.header, "umask");
    Draft draft;
    bool is_written =
        draft_start(&draft, client_path(task, name), 0600) &&
        draft_finish(&draft, fchmod(draft.fd, 0666 & ~mask) == 0 && write_all(draft.fd, contents.data, contents.size));
    return is_written || decline(task, "%s can't be written: %s", name, strerror(errno));
}

static bool build(Task *task, void *opaque) {
    Item *item = opaque;
    Compilation *compilation = item->compilation;
    const char *depfile = compilation->depfile.path;
    if (starts_with_any(compilation->source, "/proc/ /dev/fd/ /dev/std"))
        return decline(task, "the source is a stream");
    if (!check_output(task, compilation, compilation->output) || (depfile && !check_output(task, compilation, depfile)))
        return false;
    Bytes output;
    work_for_file(task, compilation->source);
    compilation->is_lazy = compilation->is_nvcc && wishes_for_lazy(task);
    item->entry =
        compile_cached(task, compilation, item->is_linked ? (Shortcut){0} : choose_shortcut(task, compilation));
    if (item->entry) mark_file_done(task);
    if (!item->entry || !entry_payload(task, item->entry, &output)) return false;
    return (!depfile || write_output(task, depfile, string_bytes(depfile_of_entry(task, compilation, item->entry)))) &&
           write_output(task, compilation->output, output);
}

static bool build_all(Task *task, const CompilerCommand *command, Outcome *outcome) {
    size_t count = command->compilations.count;
    Item *items = NEW_ARRAY(task->arena, Item, count);
    for (size_t i = 0; i < count; i++)
        items[i] = (Item){.compilation = &command->compilations.items[i], .is_linked = command->link.count};
    bool is_built = in_parallel(task, build, items, count, sizeof *items);
    // Compilers differ on whether they go on to the next source, so the real one reports a failure before a link.
    if (!is_built && (command->link.count || !items->compilation->outcome.status)) return false;
    for (Item *item = items; item < items + count; item++) {
        Outcome part = item->compilation->outcome;
        size_t repeated = command->link.count ? (size_t)get_integer(item->entry->meta, "nvcc_log_bytes") : 0;
        if (repeated <= part.errors.size) part.errors.data += repeated; // the link will give nvcc's own warnings
        add_outcome(task, outcome, &part);
    }
    count_outcome(task, &(Step){.kind = "compilation", .name = base_name(items->compilation->source)}, items->entry);
    return true;
}

static json_t *describe(const Task *task, const CompilerCommand *command, const Outcome *outcome) {
    enum { FAILURE_ON_THREADS = 255 }; // of nvcc 12.4 to 13.2
    int status = outcome->status && command->has_threads ? FAILURE_ON_THREADS : outcome->status;
    json_t *routes = json_array();
    EACH(compilation, command->compilations)
        json_array_append_new(routes, json_string(get_string_or(compilation->meta, "route", "exact")));
    return json_pack("{s:i,s:o,s:o,s:b,s:o}", "status", status, "stdout",
                     json_lossy_string(outcome->out.data, outcome->out.size), "stderr",
                     json_lossy_string(outcome->errors.data, outcome->errors.size), "cache_hit",
                     !task->request->compiles, "routes", routes);
}

static bool answer(Task *task, Strings words, Frame *reply) {
    static atomic_uint links;
    const char *objects =
        arena_format(task->arena, "%s/link-%d-%u", task->request->service->work_folder, (int)getpid(), links++);
    CompilerCommand command;
    Outcome outcome = new_outcome(task->arena);
    if (!read_compiler_command(task, words, objects, &command)) return false;
    if (command.link.count && !make_folders(objects, 0700)) return decline(task, "%s can't be made", objects);
    time_command(task, &command);
    join_group(task);
    bool is_answered = build_all(task, &command, &outcome);
    leave_group(task);
    if (is_answered) explain_command(task, &command, outcome.status != 0);
    if (is_answered) reply->header = describe(task, &command, &outcome);
    if (!command.link.count) return is_answered;
    if (!is_answered || outcome.status) {
        remove_tree(objects);
        return is_answered;
    }
    json_object_set_new(reply->header, "link", strings_to_json(command.link));
    json_object_set_new(reply->header, "objects", json_string(objects));
    return true;
}

bool run_compiler_command(Task *task, Frame *reply) {
    Strings words;
    if (!read_list(task, task->request->frame.header, "command", &words)) return false;
    if (!words.count) return task_fail(task, KJIT_ERROR_REQUEST, "\"command\" must name a compiler");
    if (answer(task, words, reply)) return true;
    if (is_cancelled(task)) return false;
    const char *why = task->failure.message;
    log_progress(task, "leaving this to %s: %s", base_name(words.items[0]), why);
    reply->header = json_pack("{s:o}", "declined", json_lossy_string(why, strlen(why)));
    return true;
}
