#include "daemon/extension/headers/precompiled.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/extension/headers/instantiator.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/extension/spec/host_flags.h"

// In a smaller cache, a route's header would push out everything else.
static const long long LEAST_CACHE_BYTES[] = {[ROUTE_LEAN] = 400LL << 20, [ROUTE_FULL] = 1100LL << 20};

// Making a core takes as long as reading it this many times, and holds up all of the build's jobs.
enum { READINGS_THAT_REPAY = 4 };

static const char EXTENSION_MACRO[] = "#define TORCH_API_INCLUDE_EXTENSION_H 1\n";

Precompiled lean_core(Arena *arena, const Extension *extension, const HostFlags *flags, const Core *core,
                      const HeaderIndex *index) {
    const char *start =
        arena_format(arena, "%s%s#include <kjit/lean_core.h>\n%s%s", core->is_thin ? "" : EXTENSION_MACRO, core->macros,
                     core->includes, core->is_thin ? "#include <kjit/thin.h>\n" : "");
    // Without the brackets, nvcc would list the marker's name as a file that it read.
    const char *text = arena_format(arena, "%s# 1 \"<core>\" 3\n%s", start, index->strings + index->header->core_text);
    bool is_common = !*core->macros && flags->dialect.count == 1 &&
                     equal(flags->dialect.items[0], extension->torch.standard) &&
                     (!*core->includes || equal(core->includes, REAL_BINDINGS_INCLUDE));
    // With -fpermissive, a specialisation that comes after its instantiation is only a warning.
    return (Precompiled){.extension = extension,
                         .flags = flags,
                         .route = ROUTE_LEAN,
                         .text = text,
                         .portable_text = start,
                         .is_common = is_common,
                         .is_thin = core->is_thin,
                         .instantiates = !strings_contain(flags->dialect, "-fpermissive")};
}

Precompiled full_headers(Arena *arena, const Extension *extension, const HostFlags *flags, const char *preamble) {
    const char *text = arena_format(arena, "%s%s#include <torch/extension.h>\n", EXTENSION_MACRO, preamble);
    return (Precompiled){
        .extension = extension, .flags = flags, .route = ROUTE_FULL, .text = text, .portable_text = text};
}

// A header as its compiler can make it.
typedef struct {
    Precompiled header;
    Bytes plugin; // or empty
} Making;

static const char *write_header(Task *task, const Making *making, const char *folder) {
    const char *text =
        arena_format(task->arena, "%s%s", making->header.text, making->plugin.size ? INSTANTIATE_PRAGMA : "");
    return scratch_file(task, folder, "core.h", string_bytes(text));
}

static bool make_precompiled(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Making *making = context;
    const Precompiled *header = &making->header;
    const HostFlags *flags = header->flags;
    const char *folder = scratch_folder(task), *source = write_header(task, making, folder);
    if (!source) return false;
    const char *output = arena_format(arena, "%s.gch", source);
    Strings command = header_command(task, header->extension, &flags->compiler, (Strings){0});
    if (flags->optimised) ADD(arena, &command, "-O2");
    strings_extend(arena, &command, flags->dialect);
    if (flags->compiler.is_clang) ADD(arena, &command, "-Xclang", "-fmodules-embed-all-files");
    if (flags->compiler.is_clang && header->instantiates) ADD(arena, &command, "-fpch-instantiate-templates");
    if (making->plugin.size && !add_instantiator(task, making->plugin, folder, &command)) return false;
    ADD(arena, &command, "-g", "-w", "-x", "c++-header", source, "-o", output);
    send_progress(task, "precompiling PyTorch's headers for the %s route, once", ROUTE_NAMES[header->route]);
    LoggedSource logged = logged_source(task, header->extension, NULL);
    return make_output(task, &logged, command, LARGE_JOB_MEGABYTES, output, product);
}

static Step step_for(const Making *making) {
    const Precompiled *header = &making->header;
    KeyBuilder key;
    key_start(&key, "precompiled header");
    key_add_headers(&key, header->extension, &header->flags->compiler, header->flags->dialect);
    key_add(&key, header->extension->torch.root);
    key_add(&key, header->text);
    key_add_strings(&key, header->extension->cuda_include_dirs);
    key_add_number(&key, header->flags->optimised);
    key_add_number(&key, header->instantiates);
    return (Step){.key = key_finish(&key),
                  .kind = "headers",
                  .name = ROUTE_NAMES[header->route],
                  .make = make_precompiled,
                  .context = (void *)making};
}

static const char *name_of_failure_note(Task *task, const Making *making) {
    return arena_format(task->arena, "can't instantiate in %s", step_for(making).key.hex);
}

static bool plan_making(Task *task, const Precompiled *header, Making *out) {
    *out = (Making){.header = *header};
    if (!header->instantiates) return true;
    if (arena_own(task->arena, free, cache_note(task->request->service->cache, name_of_failure_note(task, out)))) {
        out->header.instantiates = false;
    } else if (!header->flags->compiler.is_clang) {
        Instantiator instantiator;
        if (!find_instantiator(task, &header->flags->compiler, &instantiator)) return false;
        out->plugin = instantiator.library;
        out->header.instantiates = !instantiator.problem;
    }
    return true;
}

// A template may need what is declared only after the core. Then the header is made without instantiations.
static CacheEntry *run_making(Task *task, Making *making) {
    Step step = step_for(making);
    CacheEntry *entry = run_lasting_step(task, &step);
    if (entry || !making->header.instantiates || task->failure.status != KJIT_ERROR_COMPILE) return entry;
    if (!task->failure.is_crash) cache_set_note(task->request->service->cache, name_of_failure_note(task, making), "");
    task->failure = (Failure){0};
    making->header.instantiates = false;
    making->plugin.size = 0;
    return run_making(task, making);
}

bool precompile(Task *task, const Precompiled *header) {
    Making making;
    return plan_making(task, header, &making) && run_making(task, &making);
}

// An uncommon header pays when a second build wants it.
static bool was_wanted_before(Task *task, const Step *step) {
    Cache *cache = task->request->service->cache;
    const char *first = arena_own(task->arena, free, cache_note(cache, step->key.hex));
    const char *now = arena_format(task->arena, "%f", task->request->arrived);
    if (!first) cache_set_note(cache, step->key.hex, now);
    return first && !equal(first, now);
}

bool add_precompiled(Task *task, const Precompiled *header, const char *folder, Strings *command) {
    Making making;
    if (!plan_making(task, header, &making)) return false;
    Step step = step_for(&making);
    CacheEntry *entry = step_find(task, &step);
    bool fits = task->request->cache_limit >= LEAST_CACHE_BYTES[header->route] &&
                access(task->request->service->cache_folder, W_OK) == 0;
    bool is_for_many =
        header->is_thin && header->extension->sources.count >= READINGS_THAT_REPAY * (size_t)task->request->job_limit;
    if (!entry && fits && (header->is_common || is_for_many || was_wanted_before(task, &step)) &&
        !(entry = run_making(task, &making)))
        return false;
    const char *path = write_header(task, &making, folder);
    if (!path || (entry && !scratch_link(task, folder, "core.h.gch", entry))) return false;
    // The order of instantiation shows in an object's bytes, which must not depend on what the cache held.
    if (!entry && making.plugin.size && !add_instantiator(task, making.plugin, folder, command)) return false;
    // clang would look for the file that the header was made from. The key has done its checks.
    if (entry && header->flags->compiler.is_clang)
        ADD(task->arena, command, "-Xclang", "-fno-validate-pch", "-include-pch",
            arena_format(task->arena, "%s.gch", path));
    else
        ADD(task->arena, command, "-Winvalid-pch", "-include", path);
    return true;
}
