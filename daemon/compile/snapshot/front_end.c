#include "daemon/compile/snapshot/front_end.h"

#include <unistd.h>

#include "daemon/build/workspace.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/snapshot/pool.h"

static const char SOURCE_ALIAS[] = "/" ALIAS_MARK "source.cu";
static const char LOCALE_VARIABLES[] = "LC_ALL LC_CTYPE LC_MESSAGES LANG LANGUAGE";

typedef struct {
    const char *name, *real;
    bool is_output;
} Alias;

typedef struct {
    Task *task;
    const FrontEnd *front_end;
    Errand errand;
    LIST(Alias) aliases;
} Run;

bool names_a_file(const FrontEnd *front_end, const char *const *word) {
    return path_below(*word, front_end->folder) ||
           (starts_with(word[-1], "--") && (ends_with(word[-1], "_file_name") || ends_with(word[-1], "_path_name")));
}

const char *input_of(const FrontEnd *front_end) {
    EACH(word, front_end->command.arguments) {
        if (path_below(*word, front_end->folder) && ends_with(*word, ".ii")) return *word;
    }
    return NULL;
}

static bool names_the_source(const char *const *word) {
    return one_of(word[-1], SOURCE_NAME_OPTION " " SOURCE_PATH_OPTION);
}

static bool is_cudafe(const FrontEnd *front_end) {
    return equal(base_name(front_end->command.arguments.items[0]), "cudafe++");
}

static bool makes_module_id(const FrontEnd *front_end) {
    return strings_contain(front_end->command.arguments, "--gen_module_id_file");
}

Key key_of_options(Task *task, const FrontEnd *front_end) {
    Strings words = front_end->command.arguments, variables = strings_split(task->arena, LOCALE_VARIABLES, ' ');
    KeyBuilder key;
    key_start(&key, front_end->identity);
    key_add(&key, words.items[0]);
    for (const char **word = words.items + 1; *word; word++)
        key_add(&key, names_a_file(front_end, word) ? NULL : *word);
    EACH(name, variables) key_add(&key, client_variable(task, *name));
    return key_finish(&key);
}

// The programs would spell any other name in ways of their own.
static bool is_plain(const char *name) {
    for (const char *at = name; *at; at++)
        if (*at < ' ' || *at > '~' || strchr("\"\\?", *at)) return false;
    return strlen(name) < PATH_MAX && !strstr(name, ALIAS_MARK);
}

static const char *add_alias(Run *run, size_t position, const char *real, bool is_output) {
    const char *suffix = strrchr(base_name(real), '.');
    const char *alias_name = arena_format(run->task->arena, ALIAS_MARK "%zu_%s", position, suffix ? suffix : "");
    PUSH(run->task->arena, &run->aliases, (Alias){.name = alias_name, .real = real, .is_output = is_output});
    return alias_name;
}

static bool add_file_word(Run *run, const char *const *word) {
    Arena *arena = run->task->arena;
    const FrontEnd *front_end = run->front_end;
    size_t position = (size_t)(word - front_end->command.arguments.items);
    const char *name = path_below(*word, front_end->folder), *given = *word;
    if (!is_plain(*word)) return false;
    if (*word == input_of(front_end)) {
        given = SNAPSHOT_INPUT;
        PUSH(arena, &run->aliases, (Alias){.name = base_name(given), .real = name});
    } else if (name) {
        bool is_read = strings_contain(front_end->reads, name);
        const char *alias_name = add_alias(run, position, name, !is_read);
        if (is_read && symlink(*word, arena_format(arena, "%s/%s", run->errand.folder, alias_name)) != 0) return false;
        given = arena_format(arena, SNAPSHOT_FOLDER "/%s", alias_name);
    } else if (!names_the_source(word) || !makes_module_id(front_end)) { // a hash of an alias can't be undone
        given = add_alias(run, position, *word, false);
    }
    if (names_the_source(word)) {
        Order *order = &run->errand.order;
        format_path(equal(word[-1], SOURCE_NAME_OPTION) ? order->source_name : order->source_path, "%s", given);
        if (is_cudafe(front_end)) given = ALIAS_MARK; // cicc copies its arguments, so no fork can have others
    }
    ADD(arena, &run->errand.command.arguments, given);
    return true;
}

// A snapshot keeps the folder and the priority that it was started with.
static bool plan_errand(Run *run, Key *context) {
    Task *task = run->task;
    const Command *real = &run->front_end->command;
    Command *command = &run->errand.command;
    *command = (Command){.folder = hides_paths_in_output(real->arguments) ? client_folder(task) : "/",
                         .megabytes = real->megabytes,
                         .variables = real->variables};
    ADD(task->arena, &command->arguments, real->arguments.items[0]);
    for (const char **word = real->arguments.items + 1; *word; word++) {
        if (!names_a_file(run->front_end, word))
            ADD(task->arena, &command->arguments, *word);
        else if (!add_file_word(run, word))
            return false;
    }
    KeyBuilder key;
    key_start(&key, key_of_options(task, run->front_end).hex);
    key_add_strings(&key, command->arguments);
    key_add(&key, command->folder);
    key_add_number(&key, task->request->is_background);
    *context = key_finish(&key);
    return true;
}

// False for an alias that is in another form, or in a file that is no text.
static bool restore_names(const Run *run, Bytes *contents) {
    Arena *arena = run->task->arena;
    if (!memmem(contents->data, contents->size, ALIAS_MARK, strlen(ALIAS_MARK))) return true;
    if (strlen(contents->data) != contents->size) return false;
    Text text = text_new(arena);
    const char *rest = contents->data;
    for (const char *at; (at = strstr(rest, ALIAS_MARK));) {
        const Alias *alias = run->aliases.items;
        while (alias->name && !starts_with(at, alias->name)) alias++;
        if (!alias->name) return false;
        size_t before = (size_t)(at - rest), folder = strlen(SNAPSHOT_FOLDER "/");
        bool is_in_folder = before >= folder && starts_with(at - folder, SNAPSHOT_FOLDER "/");
        text_add_bytes(&text, rest, is_in_folder ? before - folder : before);
        if (is_in_folder) text_format(&text, "%s/", run->front_end->folder);
        text_add(&text, alias->real);
        rest = at + strlen(alias->name);
    }
    text_add(&text, rest);
    *contents = text_bytes(&text);
    return true;
}

static bool deliver(const Run *run, const Outcome *printed, Outcome *out) {
    Arena *arena = run->task->arena;
    Bytes standard = text_bytes(&printed->out), errors = text_bytes(&printed->errors);
    if (standard.size + errors.size > MOST_MESSAGE_BYTES || !restore_names(run, &standard) ||
        !restore_names(run, &errors))
        return false;
    *out = new_outcome(arena);
    text_add(&out->out, standard.data);
    text_add(&out->errors, errors.data);
    out->status = printed->status;
    EACH(alias, run->aliases) {
        const char *written = arena_format(arena, "%s/%s", run->errand.folder, alias->name);
        if (!alias->is_output || !is_file(written)) continue;
        Bytes file;
        if (!arena_read_file(arena, written, MAX_PAYLOAD_BYTES, &file) || !restore_names(run, &file) ||
            !write_file(arena_format(arena, "%s/%s", run->front_end->folder, alias->real), file.data, file.size))
            return false;
    }
    return true;
}

// Code that can ask for its file's name must be told the real one. With the alias only before that code, the
// program no longer warns of the source's unused functions, and line information lists the file twice. Where those
// matter there is no alias, and no prefix is shared with other sources.
static const char *name_for_markers(Run *run, const char *source, bool can_ask) {
    if (can_ask && (!run->front_end->is_lazy || hides_paths_in_output(run->front_end->command.arguments)))
        return source;
    bool is_absolute = *source == '/';
    PUSH(run->task->arena, &run->aliases, (Alias){.name = SOURCE_ALIAS + 1, .real = source + is_absolute});
    return SOURCE_ALIAS + !is_absolute;
}

// A text has megabytes, and many requests may wait in the queue, so `passing` holds it only until it is written.
static bool write_input(Run *run, Arena *passing, Prefixes *out) {
    Arena *arena = run->task->arena;
    Bytes text;
    Key context;
    const char *source = arena_read_file(passing, input_of(run->front_end), MAX_PAYLOAD_BYTES, &text)
                             ? source_of_text(arena, text)
                             : NULL;
    if (!source || !is_plain(source) || strstr(text.data, ALIAS_MARK) || !plan_errand(run, &context)) return false;
    bool can_ask = strstr(text.data, "__builtin_FILE") || strstr(text.data, "__builtin_source_location");
    Prefixes found = find_prefixes(passing, text, name_for_markers(run, source, can_ask), can_ask, &context);
    EACH(prefix, found.list) PUSH(arena, &out->list, *prefix);
    const char *path = arena_format(arena, "%s/%s", run->errand.folder, base_name(SNAPSHOT_INPUT));
    return found.list.count && write_file(path, found.text.data, found.text.size);
}

Served run_from_snapshot(Task *task, const FrontEnd *front_end, Outcome *out) {
    Run run = {.task = task, .front_end = front_end, .errand.folder = scratch_folder(task)};
    if (!run.errand.folder) return SNAPSHOT_STOPPED;
    Arena passing = {0};
    Prefixes prefixes = {0};
    bool is_written = write_input(&run, &passing, &prefixes);
    arena_free(&passing);
    if (!is_written) return SNAPSHOT_UNFIT;
    Snapshot *snapshot;
    Served served = take_snapshot(task, &prefixes, &run.errand, &snapshot);
    if (served != SNAPSHOT_SERVED) return served;
    Outcome printed;
    if (out) note_coming(&prefixes.list.items[prefixes.list.count - 1]);
    if (out) served = fork_snapshot(task, process_of(snapshot), &run.errand, &printed);
    if (out && served == SNAPSHOT_SERVED && !deliver(&run, &printed, out)) served = SNAPSHOT_UNFIT;
    release_snapshot(snapshot, served == SNAPSHOT_UNFIT);
    return served;
}
