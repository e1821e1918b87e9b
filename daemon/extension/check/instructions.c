// Unoptimised, g++ adds a no-op or a jump wherever a debugger might stop. That depends on the lines and columns of the
// text, and nvcc writes the text anew. So those are left out, and each other instruction says which one follows it.
#include "daemon/extension/check/instructions.h"

#include <elf.h>
#include <stdlib.h>

#include "daemon/build/process.h"
#include "daemon/build/workspace.h"

static const char NO_OPS[] = "nop", JUMPS[] = "jmp jmpq b";
static const char BRANCHES[] = "j b. cbz cbnz tbz tbnz"; // how the conditional ones start
static const char RELOCATED[] = "call callq bl adrp";    // whose address is still to be filled in

// A branch over a jump may become the opposite branch. The second of each pair is read as the first.
static const char *const OPPOSITES[][2] = {{"je", "jne"},    {"jl", "jge"},    {"jle", "jg"},    {"jb", "jae"},
                                           {"jbe", "ja"},    {"js", "jns"},    {"jp", "jnp"},    {"b.eq", "b.ne"},
                                           {"b.lt", "b.ge"}, {"b.le", "b.gt"}, {"b.cc", "b.cs"}, {"b.ls", "b.hi"},
                                           {"b.mi", "b.pl"}, {"cbz", "cbnz"},  {"tbz", "tbnz"}};

typedef struct {
    size_t address, target; // the latter is SIZE_MAX unless it jumps or branches
    const char *text;       // without that address
    bool is_skipped, is_opposite;
    size_t number; // among its function's that are not
} Instruction;
typedef LIST(Instruction) Instructions;

//   1f:\tje     0x62
static Instruction read_instruction(Arena *arena, size_t address, const char *line) {
    const char *comment = strstr(line, " # ") ? strstr(line, " # ") : strstr(line, "//");
    const char *code = arena_copy(arena, line, comment ? (size_t)(comment - line) : strlen(line));
    Strings words = strings_split(arena, replace_all(arena, code, "\t", " "), ' ');
    Instruction out = {.address = address, .target = SIZE_MAX, .text = ""};
    if (!words.count) return out;
    const char *operation = words.items[0], *last = words.items[words.count - 1];
    bool has_address = words.count > 1 && starts_with(last, "0x");
    if (has_address && (one_of(operation, JUMPS) || starts_with_any(operation, BRANCHES)))
        out.target = strtoul(last, NULL, 16);
    if (has_address && (out.target != SIZE_MAX || one_of(operation, RELOCATED))) words.items[--words.count] = NULL;
    out.is_skipped = one_of(operation, NO_OPS) || (out.target != SIZE_MAX && one_of(operation, JUMPS));
    for (size_t i = 0; i < COUNT(OPPOSITES); i++) {
        if (!equal(operation, OPPOSITES[i][1])) continue;
        words.items[0] = OPPOSITES[i][0];
        out.is_opposite = true;
    }
    out.text = strings_join(arena, words, " ");
    return out;
}

// The first that starts at the address or after it.
static size_t place_of(Instructions code, size_t address) {
    size_t low = 0;
    for (size_t high = code.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (code.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// The number of the instruction that does the work from this place on; 0 if none does.
static size_t follow(Instructions code, size_t place) {
    for (size_t steps = 0; place < code.count && steps <= code.count; steps++) {
        const Instruction *at = &code.items[place];
        if (!at->is_skipped) return at->number;
        place = at->target == SIZE_MAX ? place + 1 : place_of(code, at->target);
    }
    return 0;
}

static void list_function(Arena *arena, Instructions all, size_t start, size_t size, Strings *texts, Strings *flow) {
    size_t first = place_of(all, start), number = 0;
    Instructions code = {.items = all.items + first, .count = place_of(all, start + size) - first};
    EACH(instruction, code) instruction->number = number += !instruction->is_skipped;
    for (size_t i = 0; i < code.count; i++) {
        const Instruction *at = &code.items[i];
        if (at->is_skipped) continue;
        size_t next = follow(code, i + 1);
        size_t branch = at->target == SIZE_MAX ? 0 : follow(code, place_of(code, at->target));
        ADD(arena, texts, at->text);
        ADD(arena, flow,
            arena_format(arena, "%zu %zu", at->is_opposite ? branch : next, at->is_opposite ? next : branch));
    }
}

static bool disassemble(Task *task, int machine, Bytes code, Instructions *out) {
    Arena *arena = task->arena;
    const char *objdump = find_program(task, "objdump"), *folder = scratch_folder(task);
    if (!objdump) return task_fail(task, KJIT_ERROR_REQUEST, "comparing host code takes objdump: install binutils");
    const char *path = scratch_file(task, folder, "code", code);
    Command command = {0};
    ADD(arena, &command.arguments, objdump, "-D", "-z", "--no-show-raw-insn", "-b", "binary", "-m",
        machine == EM_AARCH64 ? "aarch64" : "i386:x86-64", path);
    Output output;
    if (!path || !run_command(task, &command, &output)) return false;
    if (!output.succeeded) return task_fail(task, KJIT_ERROR_SYSTEM, "objdump failed:\n%.500s", output.text);
    Strings lines = strings_split(arena, output.text, '\n');
    EACH(line, lines) {
        char *rest;
        size_t address = strtoul(*line, &rest, 16);
        if (rest > *line && starts_with(rest, ":\t")) PUSH(arena, out, read_instruction(arena, address, rest + 2));
    }
    return true;
}

bool compare_instructions(Task *task, int machine, CodePairs pairs, Findings *findings) {
    Arena *arena = task->arena;
    Text code = text_new(arena);
    EACH(pair, pairs) {
        text_add_bytes(&code, pair->ours.data, pair->ours.size);
        text_add_bytes(&code, pair->theirs.data, pair->theirs.size);
    }
    Instructions all = {0};
    if (pairs.count && !disassemble(task, machine, text_bytes(&code), &all)) return false;
    size_t start = 0;
    EACH(pair, pairs) {
        Strings ours = {0}, theirs = {0}, our_flow = {0}, their_flow = {0};
        list_function(arena, all, start, pair->ours.size, &ours, &our_flow);
        list_function(arena, all, start + pair->ours.size, pair->theirs.size, &theirs, &their_flow);
        start += pair->ours.size + pair->theirs.size;
        const char *how = ours.count ? first_difference(arena, "has", ours, theirs) : "has other machine code";
        if (!how && first_difference(arena, "has", our_flow, their_flow)) how = "jumps elsewhere";
        if (how) add_difference(findings, "the host function %.300s %s", pair->name, how);
    }
    return true;
}
