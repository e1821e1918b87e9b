#include "daemon/compile/headers/instantiator.h"

#include "build_id.h"
#include "daemon/build/process.h"
#include "daemon/compile/spec/commands.h"

// Only an instantiation that was made with the header, and kept in it, has not seen the source's overload.
static const char TRIAL_HEADER[] = "struct Probe {};\n"
                                   "template <class T> const char *when(T) { return \"made early\"; }\n"
                                   "template <class T> const char *ask(T probe) { return when(probe); }\n"
                                   "inline const char *answer() { return ask(Probe()); }\n" INSTANTIATE_PRAGMA;
static const char TRIAL_SOURCE[] = "inline const char *when(Probe) { return \"made late\"; }\n"
                                   "const char *trial() { return answer(); }\n";

typedef struct {
    Task *task;
    const HostCompiler *compiler;
    const char *folder;
    const char *printed; // by the latest command
    Instantiator *result;
} Trial;

// Does nothing once there is a problem.
static bool run(Trial *trial, Strings arguments, const char *failure) {
    Arena *arena = trial->task->arena;
    if (trial->result->problem) return true;
    Command command = {.folder = trial->folder};
    strings_extend(arena, &command.arguments, trial->compiler->command);
    strings_extend(arena, &command.arguments, arguments);
    Output output;
    if (!run_command(trial->task, &command, &output)) return false;
    trial->printed = output.text;
    if (!output.succeeded)
        trial->result->problem = arena_format(arena, "%s: %.*s", failure, (int)strcspn(output.text, "\n"), output.text);
    return true;
}

bool try_instantiator(Task *task, const HostCompiler *compiler, Instantiator *out) {
    Arena *arena = task->arena;
    *out = (Instantiator){.library = string_bytes("")};
    Trial trial = {.task = task, .compiler = compiler, .folder = scratch_folder(task), .result = out};
    const char *header = scratch_file(task, trial.folder, "trial.h", string_bytes(TRIAL_HEADER));
    const char *source = scratch_file(task, trial.folder, "trial.cpp", string_bytes(TRIAL_SOURCE));
    if (!header || !source) return false;
    const char *library = arena_format(arena, "%s/instantiator.so", trial.folder);
    Strings build = {0}, precompile = {0}, use = {0};
    ADD(arena, &build, "-shared", "-fPIC", "-nostdlib", "-fno-exceptions", "-fvisibility=default",
        own_headers(task, "extension/helpers/instantiator.cpp"), "-o", library);
    ADD(arena, &precompile, arena_format(arena, "-fplugin=%s", library), "-x", "c++-header", header, "-o",
        arena_format(arena, "%s.gch", header));
    ADD(arena, &use, "-include", header, "-S", source, "-o", "-");
    if (!run(&trial, build, "the plugin for g++ can't be built") ||
        !run(&trial, precompile, "g++ can't load the plugin") ||
        !run(&trial, use, "a header that was made with the plugin can't be used"))
        return false;
    if (!out->problem && (!strstr(trial.printed, "made early") || strstr(trial.printed, "made late")))
        out->problem = "the plugin for g++ has no effect";
    return out->problem || map_output(task, library, &out->library);
}

static bool make_instantiator(Task *task, void *compiler, Product *product) {
    Instantiator tried;
    if (!try_instantiator(task, compiler, &tried)) return false;
    product->payload = tried.library;
    if (tried.problem)
        json_object_set_new(product->meta, "problem", json_lossy_string(tried.problem, strlen(tried.problem)));
    return true;
}

bool find_instantiator(Task *task, const HostCompiler *compiler, Instantiator *out) {
    KeyBuilder key;
    key_start(&key, "instantiator " KJIT_HEADERS_RECIPE_ID KJIT_EXTENSION_HEADERS_ID);
    key_add(&key, compiler->identity);
    Step step = {.key = key_finish(&key),
                 .kind = "helper",
                 .name = "g++'s plugin",
                 .make = make_instantiator,
                 .context = (void *)compiler};
    const CacheEntry *entry = run_lasting_step(task, &step);
    if (!entry) return false;
    out->problem = get_string(entry->meta, "problem");
    return entry_payload(task, entry, &out->library);
}

bool add_instantiator(Task *task, Bytes library, const char *folder, Strings *command) {
    const char *flag = arena_format(task->arena, "-fplugin=%s/instantiator.so", folder);
    if (strings_contain(*command, flag)) return true;
    ADD(task->arena, command, flag);
    return scratch_file(task, folder, "instantiator.so", library);
}
