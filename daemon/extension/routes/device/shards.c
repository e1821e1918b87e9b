#include "daemon/extension/routes/device/shards.h"

#include "daemon/syntax/symbols.h"

// A module is worth a run of its own from about this many tokens of kernel bodies, counted once an instance.
enum { TOKENS_FOR_NVRTC = 2048, TOKENS_FOR_NVCC = 8192, LEAST_WEIGHT = 128, MOST_SHARDS_FOR_EDITS = 16 };

// Rounded, so that most edits move no instance to another shard.
static size_t power_of_two_below(size_t number, size_t least) {
    while (2 * least <= number) least *= 2;
    return least;
}

static size_t weight(const DeviceHalf *half, const Instance *instance) {
    const Item *kernel = half->kernels.items[instance->place];
    return power_of_two_below((size_t)(kernel->end - kernel->body), LEAST_WEIGHT);
}

static bool takes_a_kernels_address(Arena *arena, const DeviceHalf *half) {
    Table names = {0};
    EACH(kernel, half->kernels) add_names(arena, &names, (*kernel)->name, (*kernel)->name + 1);
    EACH(part, half->half.parts) {
        const Item *item = part->item;
        for (const Token *at = item->body; at && (item->marks & (MARK_GLOBAL | MARK_DEVICE)) && at < item->end; at++)
            if (at->kind == TOKEN_NAME && has_name(&names, at)) return true;
    }
    return false;
}

// Neighbours stay together, so that an edit of one kernel reaches few shards. Instances differ much in cost, so there
// are more shards than cores.
Shards deal_instances(Task *task, const Unit *unit, const DeviceHalf *half, Instances instances) {
    size_t total = 0, most = 3 * (size_t)task->request->job_limit;
    if (most < MOST_SHARDS_FOR_EDITS && !half->library.is_real) most = MOST_SHARDS_FOR_EDITS;
    EACH(instance, instances) total += weight(half, instance);
    size_t limit = power_of_two_below(2 * total / most, half->library.is_real ? TOKENS_FOR_NVCC : TOKENS_FOR_NVRTC);
    if (half->has_state || unit->host.variables.count || task->request->job_limit < 2 || total < 2 * limit ||
        takes_a_kernels_address(task->arena, half))
        limit = SIZE_MAX;
    Shards shards = {0};
    PUSH(task->arena, &shards, (Instances){0});
    size_t filled = 0;
    EACH(instance, instances) {
        if (filled >= limit) {
            PUSH(task->arena, &shards, (Instances){0});
            filled = 0;
        }
        PUSH(task->arena, &shards.items[shards.count - 1], *instance);
        filled += weight(half, instance);
    }
    return shards;
}

// .global .align 4 .b8 _ZZ4nextvE5count[4];   The libraries' own variables are constants.
static const char *own_variable(Arena *arena, const DeviceHalf *half, const char *line) {
    if (*line != '.' || (!strstr(line, ".global ") && !strstr(line, ".const "))) return NULL;
    const char *end = line + strcspn(line, "[=;"), *start;
    while (end[-1] == ' ') end--;
    for (start = end; start > line && start[-1] != ' ';) start--;
    const char *symbol = arena_copy(arena, start, (size_t)(end - start)), *name = demangle(arena, symbol);
    if (starts_with_any(name, "cuda:: thrust:: cub:: std::")) return NULL;
    bool is_own = starts_with(symbol, "_ZTV") || starts_with(symbol, "_ZZ");
    Tokens words = tokenize(arena, string_bytes(name), "");
    EACH(word, words) is_own |= word->kind == TOKEN_NAME && has_name(&half->half.names, word);
    return is_own ? symbol : NULL;
}

// The text can hide a variable, or a pointer to a function, behind a macro or a template. The PTX can't.
bool shards_share_something(Task *task, const DeviceHalf *half, const Run *runs, size_t count) {
    Arena *arena = task->arena;
    Table variables = {0};
    for (const Run *run = runs; count > 1 && run < runs + count; run++) {
        Bytes cubin, ptx;
        if (!read_run_result(task, run->entry, &cubin, &ptx) || memmem(ptx.data, ptx.size, ".callprototype", 14))
            return true;
        for (const char *line = ptx.data, *end = line + ptx.size, *stop; line < end; line = stop + 1) {
            stop = memchr(line, '\n', (size_t)(end - line));
            if (!stop) stop = end;
            const char *symbol =
                *line == '.' ? own_variable(arena, half, arena_copy(arena, line, (size_t)(stop - line))) : NULL;
            const Run *owner = symbol ? table_get(&variables, symbol) : NULL;
            if (owner && owner != run) return true;
            if (symbol) table_put(arena, &variables, symbol, strlen(symbol), run);
        }
    }
    return false;
}
