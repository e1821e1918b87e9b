#include "daemon/compile/headers/precompiled.h"

#include <unistd.h>

#include "daemon/build/background.h"
#include "daemon/build/memo.h"
#include "daemon/compile/headers/instantiator.h"
#include "daemon/compile/headers/pybind11_code.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"

// In a smaller cache, a route's header would push out everything else.
static const long long LEAST_CACHE_BYTES[] = {[ROUTE_LEAN] = 400LL << 20, [ROUTE_FULL] = 1100LL << 20};

// Making a header takes about as long as reading it four times, and holds up all of a build's jobs. So the first builds
// read it as text, while it is made in the background. One that still finds it missing after that waits for it.
enum { READINGS_THAT_REPAY = 4, BUILDS_THAT_READ_TEXT = 2 };

static const char EXTENSION_MACRO[] = "#define TORCH_API_INCLUDE_EXTENSION_H 1\n";

Precompiled lean_core(Arena *arena, const Project *project, const HostFlags *flags, const Core *core,
                      const HeaderIndex *index) {
    const char *start =
        arena_format(arena, "%s%s#include <kjit/lean_core.h>\n%s%s", core->is_thin ? "" : EXTENSION_MACRO, core->macros,
                     core->includes, core->is_thin ? "#include <kjit/thin.h>\n" : "");
    // Without the brackets, nvcc would list the marker's name as a file that it read.
    const char *text = arena_format(arena, "%s# 1 \"<core>\" 3\n%s", start, index->strings + index->header->core_text);
    // With -fpermissive, a specialisation that comes after its instantiation is only a warning.
    return (Precompiled){.project = project,
                         .flags = flags,
                         .route = ROUTE_LEAN,
                         .text = text,
                         .portable_text = start,
                         .core = *core,
                         .instantiates = !strings_contain(flags->dialect, "-fpermissive")};
}

Precompiled full_headers(Arena *arena, const Project *project, const HostFlags *flags, const char *preamble) {
    const char *text = arena_format(arena, "%s%s#include <torch/extension.h>\n", EXTENSION_MACRO, preamble);
    return (Precompiled){.project = project, .flags = flags, .route = ROUTE_FULL, .text = text, .portable_text = text};
}

bool is_common(const Precompiled *header) {
    const Core *core = &header->core;
    Strings dialect = header->flags->dialect;
    return header->route == ROUTE_LEAN && !*core->macros && dialect.count == 1 &&
           equal(dialect.items[0], header->project->torch.standard) &&
           (!*core->includes || equal(core->includes, REAL_BINDINGS_INCLUDE));
}

// All that it takes to make a header, which may happen after its request has ended.
typedef struct {
    Key key;
    Route route;
    const char *text;
    Strings command;
    bool instantiates;
    const HostCompiler *compiler; // only its command and identity, if it is to load the plugin; else NULL
} Making;

static bool add_plugin(Task *task, const Making *making, const char *folder, Strings *command) {
    Instantiator plugin;
    return !making->compiler || (find_instantiator(task, making->compiler, &plugin) &&
                                 add_instantiator(task, plugin.library, folder, command));
}

static const char *recall_note(Task *task, const char *subject, const Key *key) {
    return read_note(task, arena_format(task->arena, "%s %s", subject, key->hex));
}

static void set_note(Task *task, const char *subject, const Key *key, const char *value) {
    write_note(task, arena_format(task->arena, "%s %s", subject, key->hex), value);
}

static bool make_precompiled(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Making *making = context;
    const char *folder = scratch_folder(task),
               *source = scratch_file(task, folder, "core.h", string_bytes(making->text));
    Strings command = {0};
    strings_extend(arena, &command, making->command);
    if (!source || !add_plugin(task, making, folder, &command)) return false;
    const char *output = arena_format(arena, "%s.gch", source);
    ADD(arena, &command, "-g", "-w", "-x", "c++-header", source, "-o", output);
    send_progress(task, "precompiling PyTorch's headers for the %s route, once", ROUTE_NAMES[making->route]);
    bool is_made = make_output(task, &(LoggedSource){.name = "core.h"}, command, LARGE_JOB_MEGABYTES, output, product);
    // A temporary cache may have been removed since the build that wanted this.
    if (task->request->is_background && !is_folder(task->request->service->cache_folder))
        return task_fail(task, KJIT_ERROR_INTERRUPTED, "the cache is gone");
    if (is_made) set_note(task, "wanted", &making->key, "");
    // A template may need what is declared only after the core.
    if (!is_made && making->instantiates && task->failure.status == KJIT_ERROR_COMPILE && !task->failure.is_crash)
        set_note(task, "can't instantiate", &making->key, "");
    return is_made;
}

static Step step_for(const Making *making) {
    return (Step){.key = making->key,
                  .kind = "headers",
                  .name = ROUTE_NAMES[making->route],
                  .make = make_precompiled,
                  .context = (void *)making};
}

// g++ accepts a header that was made with others of these, but then inlines or exports other functions.
static Strings shaping_flags(Arena *arena, const HostFlags *flags) {
    Strings shaping = {0};
    EACH(flag, flags->others) {
        if (starts_with_any(*flag, "-O -fvisibility") && !equal(*flag, "-O0")) ADD(arena, &shaping, *flag);
    }
    return shaping;
}

static bool describe_making(Task *task, const Precompiled *header, bool instantiates, Making *out) {
    Arena *arena = task->arena;
    const HostFlags *flags = header->flags;
    bool needs_plugin = instantiates && !flags->compiler.is_clang;
    bool has_pragmas = instantiates && leaves_out_pybind11(header);
    const char *text = has_pragmas ? without_pybind11s_code(task, header) : header->text;
    if (!text) return false;
    Making making = {.route = header->route,
                     .text = arena_format(arena, "%s%s", text, needs_plugin ? INSTANTIATE_PRAGMA : ""),
                     .command = header_command(task, header->project, &flags->compiler, (Strings){0}),
                     .instantiates = instantiates,
                     .compiler = needs_plugin ? &flags->compiler : NULL};
    Strings shaping = is_common(header) ? (Strings){0} : shaping_flags(arena, flags);
    if (is_common(header) && flags->optimised) ADD(arena, &shaping, "-O2"); // one serves every level
    strings_extend(arena, &making.command, shaping);
    strings_extend(arena, &making.command, flags->dialect);
    if (flags->compiler.is_clang) ADD(arena, &making.command, "-Xclang", "-fmodules-embed-all-files");
    if (flags->compiler.is_clang && instantiates) ADD(arena, &making.command, "-fpch-instantiate-templates");
    KeyBuilder key;
    key_start(&key, "precompiled header");
    key_add_headers(&key, header->project, &flags->compiler, flags->dialect);
    key_add(&key, header->project->torch.is_isolated ? NULL : header->project->torch.root);
    key_add(&key, text);
    if (!header->project->torch.is_isolated) key_add_strings(&key, header->project->cuda_include_dirs);
    key_add_strings(&key, shaping);
    key_add_number(&key, instantiates);
    making.key = key_finish(&key);
    *out = making;
    return true;
}

static bool plan_making(Task *task, const Precompiled *header, Making *out) {
    if (!describe_making(task, header, header->instantiates, out)) return false;
    Instantiator plugin = {0};
    if (out->compiler && !find_instantiator(task, out->compiler, &plugin)) return false;
    if (plugin.problem || (out->instantiates && recall_note(task, "can't instantiate", &out->key)))
        return describe_making(task, header, false, out);
    return true;
}

static CacheEntry *make_now(Task *task, const Precompiled *header, Making *making) {
    give_up_preparation(&making->key);
    Step step = step_for(making);
    CacheEntry *entry = run_lasting_step(task, &step);
    if (entry || !making->instantiates || task->failure.status != KJIT_ERROR_COMPILE) return entry;
    task->failure = (Failure){0};
    return describe_making(task, header, false, making) ? make_now(task, header, making) : NULL;
}

bool precompile(Task *task, const Precompiled *header) {
    Making making;
    return plan_making(task, header, &making) && make_now(task, header, &making);
}

static void make_as_described(Task *task) {
    const json_t *given = json_object_get(task->request->frame.header, "making");
    HostCompiler compiler = {.command = strings_from_json(task->arena, json_object_get(given, "compiler")),
                             .identity = get_string(given, "identity")};
    Making making = {.key = key_from_digits(get_string(given, "key")),
                     .route = (Route)get_integer(given, "route"),
                     .text = get_string(given, "text"),
                     .command = strings_from_json(task->arena, json_object_get(given, "command")),
                     .instantiates = get_flag(given, "instantiates"),
                     .compiler = compiler.identity ? &compiler : NULL};
    Step step = step_for(&making);
    step_run(task, &step);
}

static void make_later(Task *task, const Making *making) {
    const json_t *own = task->request->frame.header;
    HostCompiler compiler = making->compiler ? *making->compiler : (HostCompiler){0};
    json_t *header =
        json_pack("{s:O,s:O*,s:s,s:{s:s,s:i,s:s,s:o,s:b,s:o,s:s*}}", "version", json_object_get(own, "version"), "env",
                  json_object_get(own, "env"), "cwd", client_folder(task), "making", "key", making->key.hex, "route",
                  making->route, "text", making->text, "command", strings_to_json(making->command), "instantiates",
                  making->instantiates, "compiler", strings_to_json(compiler.command), "identity", compiler.identity);
    if (header) prepare_in_background(task->request, arena_json(task->arena, header), &making->key, make_as_described);
}

// How many builds have wanted the header since it was last made, with this one.
static size_t count_wish(Task *task, const Key *key) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *now = arena_format(task->arena, "%f", task->request->arrived);
    pthread_mutex_lock(&lock);
    Strings builds = strings_split(task->arena, recall_note(task, "wanted", key), ' ');
    if (builds.count <= BUILDS_THAT_READ_TEXT && !strings_contain(builds, now)) {
        ADD(task->arena, &builds, now);
        set_note(task, "wanted", key, strings_join(task->arena, builds, " "));
    }
    pthread_mutex_unlock(&lock);
    return builds.count;
}

// An object's bytes should not depend on what the cache held. With other flags, g++ makes the same ones from text as
// from a common header.
static bool text_gives_other_bytes(Arena *arena, const HostFlags *flags) {
    Strings shaping = shaping_flags(arena, flags);
    EACH(flag, shaping) {
        if (!equal(*flag, "-O2")) return true;
    }
    return flags->debug || flags->compiler.is_clang;
}

static bool is_worth_waiting_for(Task *task, const Precompiled *header, const Making *making) {
    const Request *request = task->request;
    bool is_for_many =
        header->core.is_thin && header->project->sources.count >= READINGS_THAT_REPAY * (size_t)request->job_limit;
    return is_for_many ||
           (is_common(header) && (leaves_out_pybind11(header) || text_gives_other_bytes(task->arena, header->flags))) ||
           count_wish(task, &making->key) > BUILDS_THAT_READ_TEXT;
}

bool add_precompiled(Task *task, const Precompiled *header, const char *folder, Strings *command) {
    Making making;
    if (!plan_making(task, header, &making)) return false;
    Step step = step_for(&making);
    CacheEntry *entry = step_find(task, &step);
    const Request *request = task->request;
    if (!entry && request->cache_limit >= LEAST_CACHE_BYTES[header->route] &&
        access(request->service->cache_folder, W_OK) == 0) {
        if (is_worth_waiting_for(task, header, &making)) {
            if (!(entry = make_now(task, header, &making))) return false;
        } else if (request->shared_job_limit != 1 &&      // it would take the only place
                   !header->project->torch.is_isolated) { // its files would be gone
            make_later(task, &making);
        }
    }
    bool keeps_pybind11 = !entry && is_common(header) && leaves_out_pybind11(header); // see pybind11_code.c
    const char *path = scratch_file(task, folder, "core.h", string_bytes(keeps_pybind11 ? header->text : making.text));
    if (!path ||
        !(entry ? scratch_link(task, folder, "core.h.gch", entry) != NULL : add_plugin(task, &making, folder, command)))
        return false;
    // clang would look for the file that the header was made from. The key has done its checks.
    if (entry && header->flags->compiler.is_clang)
        ADD(task->arena, command, "-Xclang", "-fno-validate-pch", "-include-pch",
            arena_format(task->arena, "%s.gch", path));
    else
        ADD(task->arena, command, "-Winvalid-pch", "-include", path);
    return true;
}
