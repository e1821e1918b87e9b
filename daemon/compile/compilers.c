#include "daemon/compile/compilers.h"

#include "daemon/build/fingerprint.h"
#include "daemon/build/process.h"
#include "daemon/compile/flags.h"

static Strings native_flags(Task *task, Strings flags) {
    Arena *arena = task->arena;
    const char *before = client_variable(task, "NVCC_PREPEND_FLAGS"),
               *after = client_variable(task, "NVCC_APPEND_FLAGS");
    const char *all =
        arena_format(arena, "%s %s %s", before ? before : "", strings_join(arena, flags, " "), after ? after : "");
    Strings found = {0}, known = strings_split(arena, "-march=native -mcpu=native -mtune=native", ' ');
    EACH(flag, known) {
        if (strstr(all, *flag)) ADD(arena, &found, *flag);
    }
    return found;
}

static bool find_host(Task *task, const char *program, Strings flags, HostCompiler *out) {
    Strings command = {0};
    ADD(task->arena, &command, program);
    return find_named_compiler(task, command, native_flags(task, flags), out);
}

static bool find_host_of_stages(Task *task, const NvccStages *stages, Strings flags, HostCompiler *out) {
    const Stage *first = stages->list.items;
    const char *program = first->kind == STAGE_PREPROCESS ? stage_program(task, stages, first) : NULL;
    return program ? find_host(task, program, flags, out) : decline(task, "nvcc's host compiler is not to be found");
}

// nvcc is asked with only the flags that choose a compiler or look at the GPU, so one answer serves a whole project.
static bool find_toolkit(Task *task, Compilation *compilation) {
    Arena *arena = task->arena;
    Strings command = {0};
    ADD(arena, &command, compilation->program);
    for (const char **word = compilation->flags.items; *word; word++) {
        const char *host = option_value(word, "-ccbin --compiler-bindir"),
                   *arch = option_value(word, "-arch --gpu-architecture");
        if (host) ADD(arena, &command, "-ccbin", strchr(host, '/') ? client_path(task, host) : host);
        if (arch && equal(arch, "native")) ADD(arena, &command, "-arch=native");
    }
    NvccStages *toolkit = &compilation->toolkit;
    if (!ask_nvcc(task, command, toolkit)) return false;
    if (toolkit->answer != NVCC_ANSWERED) return decline(task, "nvcc does not say what it would run");
    compilation->has_hidden_flags |= !toolkit->is_itself;
    return find_host_of_stages(task, toolkit, compilation->flags, &compilation->host);
}

static Strings folders_of_toolkit(Task *task, const NvccStages *toolkit) {
    Strings folders = {0};
    for (const char **word = toolkit->list.items[0].options.items; word && *word; word++) {
        const char *folder = included_path(word), *real = folder ? real_path(task->arena, folder) : NULL;
        if (real && path_below(folder, toolkit->folder))
            ADD(task->arena, &folders, absolute_path(task->arena, "/", folder), real);
    }
    return folders;
}

// The toolkit's folders by other names, and PyTorch's, whose thousands of files no lookup can afford to read.
static void add_named_installations(Task *task, Strings flags, Strings *folders) {
    for (const char **word = flags.items; *word; word++) {
        const char *given = included_path(word), *folder = given && *given == '/' ? client_path(task, given) : NULL;
        if (!folder || !ends_with(folder, "/include") || strings_contain(*folders, folder)) continue;
        const char *real = real_path(task->arena, folder);
        if (real && (ends_with(folder, "-packages/torch/include") || strings_contain(*folders, real)))
            ADD(task->arena, folders, folder);
    }
}

bool find_compilers(Task *task, Compilation *compilation) {
    Arena *arena = task->arena;
    if (compilation->is_nvcc ? !find_toolkit(task, compilation)
                             : !find_host(task, compilation->program, compilation->flags, &compilation->host))
        return false;
    if (!compilation->is_nvcc && !compilation->host.is_itself)
        return decline(task, "%s is a wrapper, which may do anything", compilation->program);
    KeyBuilder key;
    key_start(&key, compilation->host.identity);
    key_add(&key, base_name(compilation->program)); // messages begin with it, and clang is not clang++
    const char *assembler = find_program(task, "as");
    if (assembler) key_add_fingerprint(&key, assembler);
    Strings folders = {0};
    if (compilation->is_nvcc) {
        key_add(&key, compilation->toolkit.identity);
        EACH(stage, compilation->toolkit.list) key_add_strings(&key, stage->command);
        folders = folders_of_toolkit(task, &compilation->toolkit);
    }
    add_named_installations(task, compilation->flags, &folders);
    compilation->identity = identity_with_headers(task, key_finish(&key).hex, folders);
    strings_extend(arena, &folders, compilation->host.installed_dirs);
    compilation->installed_dirs = folders;
    return compilation->identity;
}
