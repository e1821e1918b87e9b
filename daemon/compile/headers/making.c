#include "daemon/compile/headers/making.h"

#include "daemon/build/background.h"
#include "daemon/build/memo.h"
#include "daemon/compile/headers/autograd_code.h"
#include "daemon/compile/headers/instantiator.h"
#include "daemon/compile/headers/pybind11_code.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"

bool add_plugin(Task *task, const Making *making, const char *folder, Strings *command) {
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
    ADD(arena, &command, "-w", "-x", "c++-header", source, "-o", output);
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
                  .name = making->name,
                  .make = make_precompiled,
                  .context = (void *)making};
}

Strings shaping_flags(Arena *arena, const HostFlags *flags) {
    Strings shaping = {0};
    EACH(flag, flags->others) {
        if (starts_with_any(*flag, "-O -fvisibility") && !equal(*flag, "-O0")) ADD(arena, &shaping, *flag);
    }
    return shaping;
}

const char *layer_text(Arena *arena, const Precompiled *header, bool instantiates) {
    if (!header->layer) return "";
    if (!instantiates) return header->layer;
    return arena_format(arena, "%s" AUTOGRAD_SAMPLE_INCLUDE "%s",
                        leaves_out_autograd(arena, header) ? without_autograds_code(arena, header) : header->layer,
                        header->flags->compiler.is_clang ? "" : INSTANTIATE_PRAGMA);
}

static bool describe_making(Task *task, const Precompiled *header, bool instantiates, Making *out) {
    Arena *arena = task->arena;
    const HostFlags *flags = header->flags;
    bool needs_plugin = instantiates && !flags->compiler.is_clang;
    bool has_pragmas = instantiates && leaves_out_pybind11(header);
    const char *text = has_pragmas ? without_pybind11s_code(task, header) : header->text;
    if (!text) return false;
    const char *layer = layer_text(arena, header, instantiates);
    Making making = {.route = header->route,
                     .name = header->layer ? "lean, with autograd" : ROUTE_NAMES[header->route],
                     .text = arena_format(arena, "%s%s%s", text, needs_plugin ? INSTANTIATE_PRAGMA : "", layer),
                     .command = header_command(task, header->project, &flags->compiler, (Strings){0}),
                     .instantiates = instantiates,
                     .compiler = needs_plugin ? &flags->compiler : NULL};
    Strings shaping = is_common(header) ? (Strings){0} : shaping_flags(arena, flags);
    if (is_common(header) && flags->optimised) ADD(arena, &shaping, "-O2"); // one serves every level
    strings_extend(arena, &making.command, shaping);
    strings_extend(arena, &making.command, flags->dialect);
    if (!header->layer || !is_common(header)) ADD(arena, &making.command, "-g"); // it then serves with and without
    if (flags->compiler.is_clang) ADD(arena, &making.command, "-Xclang", "-fmodules-embed-all-files");
    if (flags->compiler.is_clang && instantiates) ADD(arena, &making.command, "-fpch-instantiate-templates");
    KeyBuilder key;
    key_start(&key, "precompiled header");
    key_add_headers(&key, header->project, &flags->compiler, flags->dialect);
    key_add(&key, header->project->torch.is_isolated ? NULL : header->project->torch.root);
    key_add(&key, text);
    key_add(&key, layer);
    if (!header->project->torch.is_isolated) key_add_strings(&key, header->project->cuda_include_dirs);
    key_add_strings(&key, shaping);
    key_add_number(&key, instantiates);
    making.key = key_finish(&key);
    *out = making;
    return true;
}

bool plan_making(Task *task, const Precompiled *header, Making *out) {
    if (!describe_making(task, header, header->instantiates, out)) return false;
    Instantiator plugin = {0};
    if (out->compiler && !find_instantiator(task, out->compiler, &plugin)) return false;
    if (plugin.problem || (out->instantiates && recall_note(task, "can't instantiate", &out->key)))
        return describe_making(task, header, false, out);
    return true;
}

CacheEntry *make_now(Task *task, const Precompiled *header, Making *making) {
    give_up_preparation(&making->key);
    Step step = step_for(making);
    CacheEntry *entry = run_lasting_step(task, &step);
    if (entry || !making->instantiates || task->failure.status != KJIT_ERROR_COMPILE) return entry;
    task->failure = (Failure){0};
    return describe_making(task, header, false, making) ? make_now(task, header, making) : NULL;
}

static void make_as_described(Task *task) {
    const json_t *given = json_object_get(task->request->frame.header, "making");
    HostCompiler compiler = {.command = strings_from_json(task->arena, json_object_get(given, "compiler")),
                             .identity = get_string(given, "identity")};
    Making making = {.key = key_from_digits(get_string(given, "key")),
                     .route = (Route)get_integer(given, "route"),
                     .name = get_string(given, "name"),
                     .text = get_string(given, "text"),
                     .command = strings_from_json(task->arena, json_object_get(given, "command")),
                     .instantiates = get_flag(given, "instantiates"),
                     .compiler = compiler.identity ? &compiler : NULL};
    Step step = step_for(&making);
    step_run(task, &step);
}

void make_later(Task *task, const Making *making) {
    const json_t *own = task->request->frame.header;
    HostCompiler compiler = making->compiler ? *making->compiler : (HostCompiler){0};
    json_t *header =
        json_pack("{s:O,s:O*,s:s,s:{s:s,s:i,s:s,s:s,s:o,s:b,s:o,s:s*}}", "version", json_object_get(own, "version"),
                  "env", json_object_get(own, "env"), "cwd", client_folder(task), "making", "key", making->key.hex,
                  "route", making->route, "name", making->name, "text", making->text, "command",
                  strings_to_json(making->command), "instantiates", making->instantiates, "compiler",
                  strings_to_json(compiler.command), "identity", compiler.identity);
    if (header) prepare_in_background(task->request, arena_json(task->arena, header), &making->key, make_as_described);
}

size_t count_wish(Task *task, const Key *key, size_t most) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *now = arena_format(task->arena, "%f", task->request->arrived);
    pthread_mutex_lock(&lock);
    Strings builds = strings_split(task->arena, recall_note(task, "wanted", key), ' ');
    if (builds.count < most && !strings_contain(builds, now)) {
        ADD(task->arena, &builds, now);
        set_note(task, "wanted", key, strings_join(task->arena, builds, " "));
    }
    pthread_mutex_unlock(&lock);
    return builds.count;
}

CacheEntry *find_made(Task *task, const Making *making) {
    Step step = step_for(making);
    return step_find(task, &step);
}
