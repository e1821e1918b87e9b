#include "daemon/device/disassembly.h"

#include "daemon/build/process.h"
#include "daemon/build/step.h"
#include "daemon/toolchain/cuda_toolkit.h"
#include "util/elf.h"

enum { DISASSEMBLER_MEGABYTES = 200 };

typedef struct {
    const char *target, *symbol;
    size_t symbol_index;
} Wanted;

// Every copy that the client has, best first: one may be too old for the binary.
static Strings programs_in(Task *task, Strings folders, const char *name) {
    Strings programs = {0};
    EACH(folder, folders) {
        const char *program = find_program(task, arena_format(task->arena, "%s/%s", *folder, name));
        if (program && !strings_contain(programs, program)) ADD(task->arena, &programs, program);
    }
    return programs;
}

static Strings nvidia_folders(Task *task, Strings package_dirs) {
    Arena *arena = task->arena;
    Strings folders = {0}, roots = cuda_toolkit_roots(task);
    EACH(folder, package_dirs) ADD(arena, &folders, arena_format(arena, "%s/nvidia/cu13/bin", *folder));
    EACH(root, roots) ADD(arena, &folders, arena_format(arena, "%s/bin", *root));
    EACH(folder, package_dirs) ADD(arena, &folders, arena_format(arena, "%s/triton/backends/nvidia/bin", *folder));
    return folders;
}

static bool choose_disassembler(Task *task, const Wanted *wanted, Strings *programs, Strings *options) {
    Arena *arena = task->arena;
    Strings package_dirs, folders = {0};
    if (!read_list(task, task->request->frame.header, "package_dirs", &package_dirs)) return false;
    const char *name = "objdump", *remedy = "install binutils";
    if (starts_with(wanted->target, "sm_")) {
        name = "nvdisasm", remedy = "pip install nvidia-cuda-nvdisasm, or set CUDA_HOME to a toolkit that has it";
        folders = nvidia_folders(task, package_dirs);
        ADD(arena, options, "--print-code", "--cuda-function-index", arena_format(arena, "%zu", wanted->symbol_index));
    } else if (starts_with(wanted->target, "gfx")) {
        name = "llvm-objdump", remedy = "install ROCm's LLVM, or put another on PATH";
        const char *root = client_variable(task, "ROCM_PATH");
        ADD(arena, &folders, arena_format(arena, "%s/llvm/bin", root ? root : "/opt/rocm"));
        ADD(arena, options, arena_format(arena, "--disassemble-symbols=%s", wanted->symbol));
    } else {
        ADD(arena, options, "--no-show-raw-insn", arena_format(arena, "--disassemble=%s", wanted->symbol));
    }
    strings_extend(arena, &folders, strings_split(arena, client_variable(task, "PATH"), ':'));
    *programs = programs_in(task, folders, name);
    return programs->count ||
           task_fail(task, KJIT_ERROR_NOT_FOUND, "showing the machine code for %s takes %s, which was not found: %s",
                     wanted->target, name, remedy);
}

// The instructions and labels, without the tool's headings, directives and warnings.
static Bytes instructions_in(Arena *arena, const char *listing) {
    Strings lines = strings_split(arena, listing, '\n');
    Text text = text_new(arena);
    EACH(line, lines) {
        const char *start = *line + strspn(*line, " \t");
        if (starts_with(start, ".L") || (start != *line && *start && *start != '.')) text_format(&text, "%s\n", *line);
    }
    return text_bytes(&text);
}

static bool find_symbol(Task *task, Bytes code, Wanted *wanted) {
    ElfFile binary;
    Elf64_Sym symbol;
    if (!wanted->target || !wanted->symbol || !elf_open(&binary, code.data, code.size))
        return task_fail(task, KJIT_ERROR_REQUEST, "\"disassemble\" takes a target, a symbol and a module's binary");
    for (; wanted->symbol_index < elf_symbol_count(&binary); wanted->symbol_index++)
        if (equal(elf_symbol(&binary, wanted->symbol_index, &symbol), wanted->symbol)) return true;
    return task_fail(task, KJIT_ERROR_NOT_FOUND, "the binary has no symbol %.300s", wanted->symbol);
}

bool disassemble(Task *task, const char *target, const char *symbol, Bytes binary, Bytes *listing) {
    Wanted wanted = {.target = target, .symbol = symbol};
    Strings programs, options = {0};
    if (!find_symbol(task, binary, &wanted) || !choose_disassembler(task, &wanted, &programs, &options)) return false;
    const char *file = scratch_file(task, scratch_folder(task), "module", binary);
    if (!file) return false;
    EACH(program, programs) {
        Command command = {.megabytes = DISASSEMBLER_MEGABYTES};
        ADD(task->arena, &command.arguments, *program);
        strings_extend(task->arena, &command.arguments, options);
        ADD(task->arena, &command.arguments, file);
        Output output;
        if (!run_command(task, &command, &output)) return false;
        if (!output.succeeded) {
            task_fail(task, KJIT_ERROR_SYSTEM, "%s can't read this binary for %s, and may be too old for it: %.500s",
                      *program, wanted.target, output.text);
            continue;
        }
        *listing = instructions_in(task->arena, output.text);
        return true;
    }
    return false;
}

bool disassemble_kernel(Task *task, Frame *reply) {
    const Frame *frame = &task->request->frame;
    const char *target, *symbol;
    if (!may_wait(task) || !read_text(task, frame->header, "target", &target) ||
        !read_text(task, frame->header, "symbol", &symbol) ||
        !disassemble(task, target, symbol, frame->payload, &reply->payload))
        return false;
    reply->header = json_object();
    return true;
}
