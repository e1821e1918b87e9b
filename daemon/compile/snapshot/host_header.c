#include "daemon/compile/snapshot/host_header.h"

#include "build_id.h"
#include "daemon/build/background.h"
#include "daemon/build/memo.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/snapshot/prefixes.h"

enum { MEGABYTES = 1500 };
static const long long LEAST_CACHE_BYTES = 1LL << 30; // in a smaller one, these would push out the objects

// g++ forgets a precompiled header's pragmas. Those that silence warnings are returned, to be said again. NULL if the
// header has any other that could bear on what follows.
static const char *pragmas_to_repeat(Arena *arena, const char *header) {
    Text repeated = text_new(arena);
    int skipped_depth = 0, visibility_depth = 0;
    for (const char *at = header; (at = strstr(at, "\n#")); at++) {
        const char *line = at + 1;
        if (skipped_depth || starts_with(line, "#if 0\n")) {
            skipped_depth += starts_with(line, "#if") - starts_with(line, "#endif");
        } else if (starts_with(line, "#pragma GCC diagnostic ")) {
            if (!starts_with_any(line + strlen("#pragma GCC diagnostic "), "push pop ignored")) return NULL;
            text_add_bytes(&repeated, line, strcspn(line, "\n") + 1);
        } else if (starts_with(line, "#pragma GCC visibility ")) {
            visibility_depth += starts_with(line, "#pragma GCC visibility push") ? 1 : -1;
        } else if (starts_with(line, "#pragma ")) {
            if (!starts_with_any(line + strlen("#pragma "), "unroll nv_")) return NULL;
        } else if (line[1] != ' ' && !starts_with_any(line, "#define #if #endif #include")) {
            return NULL;
        }
    }
    return visibility_depth ? NULL : repeated.data;
}

static Strings list_in(Task *task, const json_t *given, const char *name) {
    return strings_from_json(task->arena, json_object_get(given, name));
}

static bool has_read_users_file(const Product *product) {
    const char *path;
    json_t *state;
    json_object_foreach(json_object_get(product->inputs, "files"), path, state) {
        if (json_is_string(state)) return true;
    }
    return false;
}

// The text includes crt/host_runtime.h. The product is empty if a header of the user's takes the place of such a one,
// or if there is a warning: those who use a precompiled header get neither in their depfiles and messages.
static bool make_header(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const json_t *given = context;
    CompilerRun run = {.user_dirs = list_in(task, given, "searched"),
                       .installed_dirs = list_in(task, given, "installed"),
                       .generated_dir = scratch_folder(task)};
    const char *header = scratch_file(task, run.generated_dir, "prefix.h", string_bytes(get_string(given, "text")));
    if (!header) return false;
    const char *output = arena_format(arena, "%s.gch", header);
    run.depfile = arena_format(arena, "%s.d", header);
    Command command = {.arguments = list_in(task, given, "command"),
                       .variables = list_in(task, given, "variables"),
                       .megabytes = MEGABYTES};
    ADD(arena, &command.arguments, "-x", "c++-header", header, "-o", output, "-MD", "-MF", run.depfile);
    run.started = note_compiler_start();
    Output said;
    if (!run_command(task, &command, &said)) return false;
    if (!is_folder(task->request->service->cache_folder)) // a temporary one, of the build that wanted this
        return task_fail(task, KJIT_ERROR_INTERRUPTED, "the cache is gone");
    if (said.succeeded) record_compiler_inputs(task, &run, product);
    product->payload = string_bytes("");
    return !said.succeeded || *said.text || has_read_users_file(product) || map_output(task, output, &product->payload);
}

static Step step_for(Key key, const json_t *given) {
    return (Step){
        .key = key, .kind = "headers", .name = "nvcc's host code", .make = make_header, .context = (void *)given};
}

static void make_as_described(Task *task) {
    const json_t *given = json_object_get(task->request->frame.header, "making");
    Step step = step_for(key_from_digits(get_string(given, "key")), given);
    step_run(task, &step);
}

static void make_later(Task *task, const HostStage *stage, const Key *key, const char *text) {
    const json_t *own = task->request->frame.header;
    Strings command = {0};
    ADD(task->arena, &command, stage->command.arguments.items[0]);
    strings_extend(task->arena, &command, stage->options);
    json_t *header =
        json_pack("{s:O,s:O*,s:s,s:{s:s,s:o,s:o,s:o,s:o,s:s}}", "version", json_object_get(own, "version"), "env",
                  json_object_get(own, "env"), "cwd", client_folder(task), "making", "key", key->hex, "command",
                  strings_to_json(command), "variables", strings_to_json(stage->command.variables), "searched",
                  strings_to_json(folders_searched(task, stage->compilation, stage->options)), "installed",
                  strings_to_json(stage->compilation->installed_dirs), "text", text);
    if (header) prepare_in_background(task->request, arena_json(task->arena, header), key, make_as_described);
}

static bool may_precompile(Task *task, const HostStage *stage) {
    const Compilation *compilation = stage->compilation;
    for (const char **word = stage->options.items; *word; word++)
        if (forced_header(word)) return false;
    return compilation->identity && compilation->host.is_itself && !compilation->host.is_clang &&
           !hides_paths_in_output(stage->options) && task->request->cache_limit >= LEAST_CACHE_BYTES;
}

// The rest keeps its base name, which the object holds.
static bool compile_rest(Task *task, const HostStage *stage, const CacheEntry *entry, const char *header,
                         const char *rest, Outcome *out) {
    Arena *arena = task->arena;
    const char *folder = arena_format(arena, "%s/kjit-%s", stage->folder, entry->key.hex);
    remove_tree(folder);
    const char *header_path = scratch_file(task, folder, "prefix.h", string_bytes(header)),
               *rest_path = scratch_file(task, folder, base_name(stage->input), string_bytes(rest));
    if (!header_path || !rest_path || !scratch_link(task, folder, "prefix.h.gch", entry)) return false;
    Command command = stage->command;
    command.arguments = (Strings){0};
    ADD(arena, &command.arguments, stage->command.arguments.items[0], "-iquote", stage->folder, "-include",
        header_path);
    for (const char **word = stage->command.arguments.items + 1; *word; word++)
        ADD(arena, &command.arguments, equal(*word, stage->input) ? rest_path : *word);
    return run_tool(task, command, out);
}

bool run_host_stage(Task *task, const HostStage *stage, Outcome *out) {
    Arena *arena = task->arena;
    const Request *request = task->request;
    Bytes text;
    if (!may_precompile(task, stage) || !arena_read_file(arena, stage->input, MAX_PAYLOAD_BYTES, &text) ||
        !source_of_text(arena, text))
        return run_tool(task, stage->command, out);
    KeyBuilder key;
    key_start(&key, "host header " KJIT_COMPILE_RECIPE_ID);
    key_add(&key, stage->compilation->identity);
    key_add_strings(&key, stage->options);
    key_add_strings(&key, folders_searched(task, stage->compilation, stage->options));
    Key context = key_finish(&key);
    Prefixes prefixes = find_prefixes(arena, text, "source.cu", false, &context);
    const Prefix *prefix = prefixes.list.items;
    const char *header = prefix ? arena_copy(arena, prefixes.text.data, prefix->size) : "";
    const char *pragmas = prefix ? pragmas_to_repeat(arena, header) : NULL;
    const char *noisy = prefix ? arena_format(arena, "noisy %s", prefix->key.hex) : NULL;
    if (!pragmas || read_note(task, noisy)) return run_tool(task, stage->command, out);
    Step step = step_for(prefix->key, NULL);
    const CacheEntry *entry = step_find(task, &step);
    if (!entry && has_come_before(prefix) && request->shared_job_limit != 1)
        make_later(task, stage, &prefix->key, header);
    note_coming(prefix);
    if (!entry || !entry->size) return run_tool(task, stage->command, out);
    const char *rest = arena_format(arena, "%s%s", pragmas, text.data + prefix->given_size);
    if (!compile_rest(task, stage, entry, header, rest, out)) return false;
    if (!out->status && !out->out.size && !out->errors.size) return true;
    // Messages are taken from a plain run: within the header, the pragmas no longer silence any.
    if (!out->status) write_note(task, noisy, "");
    return run_tool(task, stage->command, out);
}
