#include "daemon/compile/headers/precompiled.h"

#include <unistd.h>

#include "daemon/compile/headers/making.h"
#include "daemon/compile/headers/pybind11_code.h"
#include "daemon/compile/spec/host_flags.h"

// In a smaller cache, a route's header would push out everything else.
static const long long LEAST_CACHE_BYTES[] = {[ROUTE_LEAN] = 400LL << 20, [ROUTE_FULL] = 1100LL << 20};

// Making a header takes about as long as reading it four times, and holds up all of a build's jobs. So the first builds
// read it as text, while it is made in the background. One that still finds it missing after that waits for it.
enum { READINGS_THAT_REPAY = 4, BUILDS_THAT_READ_TEXT = 2 };

static const char EXTENSION_MACRO[] = "#define TORCH_API_INCLUDE_EXTENSION_H 1\n";

// Without the brackets, nvcc would list the marker's name as a file that it read.
static const char SYSTEM_MARKER[] = "# 1 \"<core>\" 3\n";

Precompiled lean_core(Arena *arena, const Project *project, const HostFlags *flags, const Core *core,
                      const HeaderIndex *index) {
    const char *start =
        arena_format(arena, "%s%s#include <kjit/lean_core.h>\n%s%s", core->is_thin ? "" : EXTENSION_MACRO, core->macros,
                     core->includes, core->is_thin ? "#include <kjit/thin.h>\n" : "");
    const char *text = arena_format(arena, "%s%s%s", start, SYSTEM_MARKER, index->strings + index->header->core_text);
    const char *layer = arena_format(arena, "%s%s", SYSTEM_MARKER, index->strings + index->header->layer_text);
    // With -fpermissive, a specialisation that comes after its instantiation is only a warning.
    return (Precompiled){.project = project,
                         .flags = flags,
                         .route = ROUTE_LEAN,
                         .text = text,
                         .layer = core->has_autograd ? layer : NULL,
                         .portable_text = core->has_autograd ? arena_format(arena, "%s// autograd\n", start) : start,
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

// An object's bytes should not depend on what the cache held. With other flags, g++ makes the same ones from text as
// from a common header.
static bool text_gives_other_bytes(Arena *arena, const HostFlags *flags) {
    Strings shaping = shaping_flags(arena, flags);
    EACH(flag, shaping) {
        if (!equal(*flag, "-O2")) return true;
    }
    return flags->debug || flags->compiler.is_clang;
}

// A common header's pragmas for pybind11 last until its end, so the layer must use nothing of pybind11's.
bool can_precompile(Arena *arena, const Precompiled *header) {
    if (!header->layer || !is_common(header)) return true;
    return !text_gives_other_bytes(arena, header->flags) && !strstr(header->layer, "pybind11");
}

bool precompile(Task *task, const Precompiled *header) {
    Making making;
    if (!can_precompile(task->arena, header)) return true;
    return plan_making(task, header, &making) && make_now(task, header, &making);
}

static bool is_worth_waiting_for(Task *task, const Precompiled *header, const Making *making) {
    const Request *request = task->request;
    bool is_for_many =
        header->core.is_thin && header->project->sources.count >= READINGS_THAT_REPAY * (size_t)request->job_limit;
    return is_for_many ||
           (is_common(header) && (leaves_out_pybind11(header) || text_gives_other_bytes(task->arena, header->flags))) ||
           count_wish(task, &making->key, BUILDS_THAT_READ_TEXT + 1) > BUILDS_THAT_READ_TEXT;
}

static bool can_keep(const Task *task, const Precompiled *header) {
    const Request *request = task->request;
    long long least = LEAST_CACHE_BYTES[header->layer ? ROUTE_FULL : header->route]; // its base is kept too
    return request->cache_limit >= least && access(request->service->cache_folder, W_OK) == 0;
}

static bool can_make_later(const Task *task, const Precompiled *header) {
    return task->request->shared_job_limit != 1 && // it would take the only place
           !header->project->torch.is_isolated;    // its files would be gone
}

// `entry` is NULL if the header is not precompiled yet.
static bool add_whole(Task *task, const Precompiled *header, Making making, CacheEntry *entry, const char *folder,
                      Strings *command) {
    if (!entry && can_keep(task, header)) {
        if (is_worth_waiting_for(task, header, &making)) {
            if (!(entry = make_now(task, header, &making))) return false;
        } else if (can_make_later(task, header)) {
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

// g++ takes one precompiled header. Reading the layer after its base's is far quicker than reading both as text.
static bool add_base_and_layer(Task *task, const Precompiled *header, const Making *whole, const char *folder,
                               Strings *command) {
    Arena *arena = task->arena;
    Precompiled base = *header;
    base.layer = NULL;
    Making making;
    if (!plan_making(task, &base, &making)) return false;
    CacheEntry *entry = find_made(task, &making);
    if (!entry && !is_common(header)) return add_whole(task, header, *whole, NULL, folder, command);
    if (!add_whole(task, &base, making, entry, folder, command)) return false;
    bool may_be_precompiled = can_precompile(arena, header);
    if (may_be_precompiled && !add_plugin(task, whole, folder, command)) return false;
    if (may_be_precompiled && can_keep(task, header) && can_make_later(task, header)) make_later(task, whole);
    const char *layer = layer_text(arena, header, may_be_precompiled && whole->instantiates);
    const char *path = scratch_file(task, folder, "layer.h", string_bytes(layer));
    ADD(arena, command, "-include", path);
    return path;
}

bool add_precompiled(Task *task, const Precompiled *header, const char *folder, Strings *command) {
    Making making;
    if (!plan_making(task, header, &making)) return false;
    CacheEntry *entry = can_precompile(task->arena, header) ? find_made(task, &making) : NULL;
    return entry || !header->layer ? add_whole(task, header, making, entry, folder, command)
                                   : add_base_and_layer(task, header, &making, folder, command);
}
