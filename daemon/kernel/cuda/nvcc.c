// nvcc has no name expressions, so each probe is a variable that is added to the source. Its name has the signature,
// and its value, which the PTX spells out, is the kernel.
#include "daemon/kernel/cuda/nvcc.h"

#include <stdlib.h>

#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/device/resources.h"
#include "daemon/syntax/symbols.h"
#include "daemon/toolchain/host_compiler.h"

enum { NVCC_MEGABYTES = 1000, MAX_OUTPUT_BYTES = 256 << 20 };
static const char PROBE[] = "kjit::held<", MANGLED_PROBE[] = "_ZN4kjit4heldI";

typedef struct {
    Prober prober; // first, so that its pointer leads here
    const char *scratch;
    NvrtcResult *result;
} Build;

const char *find_nvcc(Task *task) {
    Strings roots = cuda_toolkit_roots(task);
    EACH(root, roots) {
        const char *path = arena_format(task->arena, "%s/bin/nvcc", *root);
        if (is_file(path)) return path;
    }
    return NULL;
}

void key_add_nvcc(Task *task, KeyBuilder *key) {
    static const char *const programs[] = {"ptxas", "../nvvm/bin/cicc"};
    const char *nvcc = find_nvcc(task), *real = nvcc ? real_path(task->arena, nvcc) : NULL;
    if (!real) return;
    key_add_fingerprint(key, real);
    for (size_t i = 0; i < COUNT(programs); i++)
        key_add_fingerprint(key, arena_format(task->arena, "%s/%s", folder_of(task->arena, real), programs[i]));
}

static Bytes with_probes(Arena *arena, const KernelSource *source, Strings names) {
    Text text = under_its_name(arena, source);
    text_format(&text, "\n\n#line 1 \"%s\"\n", WANTED_FILE);
    for (size_t i = 0; i < names.count; i++)
        text_format(&text,
                    "template <> __device__ const void *%s%zu, decltype(kjit::describe(%s))> = "
                    "(const void *)kjit::address(%s);\n",
                    PROBE, i, names.items[i], names.items[i]);
    return text_bytes(&text);
}

// Reads lines such as ".global .align 8 .u64 PROBE = KERNEL;".
static Strings read_probes(Arena *arena, const char *ptx, size_t count) {
    Strings lowered = {0};
    for (size_t i = 0; i < count; i++) ADD(arena, &lowered, "", "");
    for (const char *at = ptx; (at = strstr(at, MANGLED_PROBE)); at++) {
        const char *mangled = arena_copy(arena, at, strcspn(at, " ;\n")), *name = demangle(arena, mangled);
        size_t index = starts_with(name, PROBE) ? strtoul(name + strlen(PROBE), NULL, 10) : count;
        if (index >= count || !starts_with(at + strlen(mangled), " = ")) continue;
        const char *kernel = at + strlen(mangled) + strlen(" = ");
        lowered.items[2 * index] = arena_copy(arena, kernel, strcspn(kernel, ";"));
        lowered.items[2 * index + 1] = mangled;
    }
    return lowered;
}

static Command common_command(const Build *build) {
    Task *task = build->prober.task;
    const KernelSource *source = build->prober.source;
    Command command = {.megabytes = NVCC_MEGABYTES};
    ADD(task->arena, &command.arguments, find_nvcc(task), arena_format(task->arena, "-arch=%s", source->target));
    strings_extend(task->arena, &command.arguments, source->flags.device);
    return command;
}

// nvcc hands its arguments to a shell, so the user's macros reach it through a file instead.
static bool make_ptx(Build *build, Strings names, const char *ptx, CompilerRun *ran, Output *output) {
    Task *task = build->prober.task;
    Arena *arena = task->arena;
    const KernelSource *source = build->prober.source;
    const char *input = scratch_file(task, build->scratch, "input/kernel.cu", with_probes(arena, source, names));
    const char *macros =
        scratch_file(task, build->scratch, "flags.h", string_bytes(directives_for_flags(arena, source->flags.macros)));
    if (!input || !macros) return false;
    Command command = common_command(build);
    ADD(arena, &command.arguments, "-ptx", input, "-o", ptx, "-MD", "-MF", ran->depfile, "--expt-relaxed-constexpr",
        "--extended-lambda", arena_format(arena, "-std=%s", standard_from_17(&source->flags)), "-include", macros,
        "-include", own_headers(task, "common/kjit/nvcc_prelude.h"));
    ADD(arena, &ran->user_dirs, source->folder);
    strings_extend(arena, &ran->user_dirs, source->flags.include_dirs);
    EACH(folder, ran->user_dirs) {
        if (strpbrk(*folder, ",\"$`\\"))
            return task_fail(task, KJIT_ERROR_COMPILE, "nvcc can't take a folder with one of ,\"$`\\ in its name: %s",
                             *folder);
        ADD(arena, &command.arguments, "-I", *folder);
    }
    ADD(arena, &command.arguments, "-I", own_headers(task, "common"));
    ran->started = note_compiler_start();
    return run_command(task, &command, output);
}

static bool run(Prober *prober, Strings names, Product *product, Probed *out) {
    Build *build = (Build *)prober;
    Task *task = prober->task;
    Arena *arena = task->arena;
    const char *ptx_path = arena_format(arena, "%s/kernel.ptx", build->scratch),
               *cubin_path = arena_format(arena, "%s/kernel.cubin", build->scratch);
    CompilerRun ran = {.depfile = arena_format(arena, "%s/depfile", build->scratch),
                       .installed_dirs = prober->logged.installed_dirs,
                       .generated_dir = build->scratch,
                       .source = prober->source->text};
    Output front = {0}, back;
    if (!make_ptx(build, names, ptx_path, &ran, &front)) return false;
    *out = (Probed){.log = front.text};
    if (!front.succeeded) return true;
    Command command = common_command(build);
    ADD(arena, &command.arguments, "-cubin", "--ptxas-options=-v", ptx_path, "-o", cubin_path);
    if (!run_command(task, &command, &back)) return false;
    out->log = arena_format(arena, "%s%s", front.text, back.text);
    if (!back.succeeded) return true;

    Bytes ptx, cubin;
    if (!arena_read_file(arena, ptx_path, MAX_OUTPUT_BYTES, &ptx) ||
        !arena_read_file(arena, cubin_path, MAX_OUTPUT_BYTES, &cubin))
        return task_fail(task, KJIT_ERROR_SYSTEM, "can't read what nvcc made of %s", prober->source->name);
    record_compiler_inputs(task, &ran, product);
    Text both = text_new(arena);
    text_add_bytes(&both, cubin.data, cubin.size);
    text_add_bytes(&both, ptx.data, ptx.size);
    *out = (Probed){true, out->log, read_probes(arena, ptx.data, names.count), cubin};
    *build->result =
        (NvrtcResult){true, out->log, out->lowered, {both.data, cubin.size}, {both.data + cubin.size, ptx.size}};
    return true;
}

bool compile_with_nvcc(Task *task, const KernelSource *source, Items outline, Product *product, NvrtcResult *result) {
    Arena *arena = task->arena;
    HostCompiler host;
    if (!find_host_compiler(task, (Strings){0}, &host)) return false;
    LoggedSource logged = {source->name, source->text, {0}, remedy_for_host_header};
    ADD(arena, &logged.installed_dirs, task->request->service->headers, folder_of(arena, find_nvcc(task)));
    strings_extend(arena, &logged.installed_dirs, host.installed_dirs);
    Build build = {{task, source, outline, logged, WANTED_FILE, 1, run, is_cubin_entry}, scratch_folder(task), result};
    Probed probed;
    return build.scratch && compile_with_probes(&build.prober, product, &probed);
}
