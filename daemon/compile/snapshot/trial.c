#include "daemon/compile/snapshot/trial.h"

#include <unistd.h>

#include "build_id.h"
#include "daemon/build/memo.h"
#include "daemon/build/workspace.h"

// All that a front end is known to name after its source, or to treat otherwise there than in a header.
static const char HEADER[] =
    "namespace { struct Private { int value; }; __attribute__((device)) int hidden; }\n"
    "static __attribute__((device)) int counter;\n"
    "static inline int unused_in_header() { return 0; }\n"
    "template <class T> __attribute__((global)) void shared_kernel(T *out) { out->value = hidden + counter++; }\n";
static const char KERNELS[] =
    "template <class T> __attribute__((device)) const char *name(T) { return __PRETTY_FUNCTION__; }\n"
    "__attribute__((global)) void kernel(const char **out) { *out = name([] {}); }\n"
    "void *address() { return (void *)shared_kernel<Private>; }\n";
static const struct {
    const char *source, *more;
} ENDINGS[] = {{"/kjit/first.cu", "static int unused_in_source() { int unused; return 0; }\n"},
               {"/kjit/../the second.cu", ""},
               {"./third.cu", ""},
               {"fourth.cu", "int wrong() { return missing; }\n"}};

typedef struct {
    FrontEnd front_end;
    Strings writes; // paths
} Trial;

static const char *trial_word(Task *task, const FrontEnd *real, const char *const *word, const char *source,
                              Trial *trial) {
    Arena *arena = task->arena;
    if (equal(word[-1], SOURCE_NAME_OPTION)) return source;
    if (equal(word[-1], SOURCE_PATH_OPTION)) return client_path(task, source);
    const char *suffix = strrchr(base_name(*word), '.'), *real_name = path_below(*word, real->folder);
    const char *name =
        arena_format(arena, "%s.%td%s", base_name(source), word - real->command.arguments.items, suffix ? suffix : "");
    if (!real_name) return name;
    const char *path = arena_format(arena, "%s/%s", trial->front_end.folder, name);
    bool is_read = strings_contain(real->reads, real_name);
    ADD(arena, is_read ? &trial->front_end.reads : &trial->writes, is_read ? name : path);
    return path;
}

static bool set_up(Task *task, const FrontEnd *real, size_t ending, Trial *trial) {
    Arena *arena = task->arena;
    const char *source = ENDINGS[ending].source;
    FrontEnd *own = &trial->front_end;
    *trial = (Trial){.front_end = {.command = {.megabytes = 100, .variables = real->command.variables},
                                   .identity = real->identity,
                                   .folder = scratch_folder(task)}};
    if (!own->folder) return false;
    ADD(arena, &own->command.arguments, real->command.arguments.items[0]);
    for (const char **word = real->command.arguments.items + 1; *word; word++)
        ADD(arena, &own->command.arguments,
            names_a_file(real, word) ? trial_word(task, real, word, source, trial) : *word);
    const char *text = arena_format(arena, "# 0 \"%s\"\n# 1 \"header.h\" 1\n%s# 2 \"%s\" 2\n%s%s", source, HEADER,
                                    source, KERNELS, ENDINGS[ending].more);
    EACH(name, own->reads) { // the other is a module id
        const char *contents = ends_with(*name, ".ii") ? text : arena_format(arena, "_module_%zu", ending);
        if (!scratch_file(task, own->folder, *name, string_bytes(contents))) return false;
    }
    return true;
}

// Takes the files away.
static Key key_of_result(Task *task, const Trial *trial, const Outcome *outcome) {
    KeyBuilder key;
    key_start(&key, outcome->out.data);
    key_add(&key, outcome->errors.data);
    key_add_number(&key, outcome->status);
    EACH(path, trial->writes) {
        Bytes file = {"", 0};
        key_add_number(&key, arena_read_file(task->arena, *path, MAX_PAYLOAD_BYTES, &file));
        key_add_bytes(&key, file.data, file.size);
        unlink(*path);
    }
    return key_finish(&key);
}

static Served compare(Task *task, const FrontEnd *real, size_t ending) {
    Trial trial;
    Outcome plain, forked;
    if (!set_up(task, real, ending, &trial) || !run_tool(task, trial.front_end.command, &plain))
        return SNAPSHOT_STOPPED;
    Key expected = key_of_result(task, &trial, &plain);
    if (plain.status && !*ENDINGS[ending].more) return SNAPSHOT_UNFIT; // it would show nothing about the files
    Served served = run_from_snapshot(task, &trial.front_end, &forked);
    if (served != SNAPSHOT_SERVED) return served;
    return equal(key_of_result(task, &trial, &forked).hex, expected.hex) ? SNAPSHOT_SERVED : SNAPSHOT_UNFIT;
}

Served try_snapshots(Task *task, const FrontEnd *front_end) {
    const char *program = front_end->command.arguments.items[0];
    KeyBuilder key;
    key_start(&key, "snapshots " KJIT_COMPILE_RECIPE_ID);
    key_add(&key, key_of_options(task, front_end).hex);
    Key question = key_finish(&key);
    const json_t *answer = recall_memo(task, &question);
    if (answer) return get_flag(answer, "works") ? SNAPSHOT_SERVED : SNAPSHOT_UNFIT;
    Served served = SNAPSHOT_SERVED;
    for (size_t ending = 0; ending < COUNT(ENDINGS) && served == SNAPSHOT_SERVED; ending++)
        served = compare(task, front_end, ending);
    if (served == SNAPSHOT_STOPPED) return served;
    Strings evidence = {0};
    ADD(task->arena, &evidence, program, preloaded_library(task));
    remember_memo(task, &question, json_pack("{s:b}", "works", served == SNAPSHOT_SERVED), evidence);
    if (served == SNAPSHOT_UNFIT)
        log_progress(task, "a snapshot of %s differs from a plain run with these flags, so none is used",
                     base_name(program));
    return served;
}
