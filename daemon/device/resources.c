#include "daemon/device/resources.h"

#include "daemon/support/compiler_messages.h"
#include "daemon/support/table.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_THREADS = 1024, STO_CUDA_ENTRY = 0x10 };

static bool is_ptxas_report(const char *line) { return compiler_says(line, SAYS_PTXAS_REPORT); }

const char *without_ptxas_report(Arena *arena, const char *log) {
    Text rest = text_new(arena);
    for (const char *end; *log; log = end) {
        end = strchrnul(log, '\n');
        end += *end != '\0';
        const char *line = arena_copy(arena, log, (size_t)(end - log));
        if (!is_ptxas_report(line)) text_add(&rest, line);
    }
    return rest.data;
}

static int number_before(const char *text, const char *words) {
    const char *at = strstr(text, words);
    if (!at) return 0;
    while (at > text && isdigit((unsigned char)at[-1])) at--;
    return (int)strtol(at, NULL, 10);
}

// From `start` to `end`, or "".
static const char *excerpt(Arena *arena, const char *text, const char *start, const char *end) {
    const char *from = strstr(text, start), *to = from ? strstr(from + strlen(start), end) : NULL;
    return to ? arena_copy(arena, from, (size_t)(to - from)) : from ? from : "";
}

static int most_threads(const char *entry) {
    const char *bound = strstr(entry, ".maxntid");
    if (!bound) return MAX_THREADS;
    long threads = 1;
    for (char *at = (char *)bound + strlen(".maxntid") - 1; *at == ',' || *at == 'd';)
        threads *= strtol(at + 1, &at, 10);
    return threads < MAX_THREADS ? (int)threads : MAX_THREADS;
}

void describe_cuda_resources(Arena *arena, const char *log, const char *ptx, json_t *kernels) {
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        json_t *kernel = json_array_get(kernels, i);
        const char *symbol = get_string(kernel, "symbol");
        const char *report = excerpt(arena, log, arena_format(arena, "entry function '%s'", symbol), "entry function");
        if (!strstr(report, " registers")) continue;
        int frame = number_before(report, " bytes stack frame"), stack = number_before(report, " bytes cumulative");
        json_object_set_new(
            kernel, "resources",
            json_pack("{s:i,s:i,s:i,s:i,s:i,s:i}", "registers", number_before(report, " registers"),
                      "spill_store_bytes", number_before(report, " bytes spill stores"), "spill_load_bytes",
                      number_before(report, " bytes spill loads"), "shared_bytes", number_before(report, " bytes smem"),
                      "local_bytes", stack ? stack : frame, "max_threads",
                      most_threads(excerpt(arena, ptx, arena_format(arena, ".entry %s(", symbol), "{"))));
    }
}

bool is_cubin_entry(const Elf64_Sym *symbol) { return symbol->st_other & STO_CUDA_ENTRY; }

static size_t symbol_length(const char *at) {
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_' || at[length] == '$') length++;
    return length;
}

// The text of each function and kernel, by its symbol. A body's braces are the only ones that start a line.
static Table ptx_bodies(Arena *arena, const char *ptx) {
    Table bodies = {0};
    Strings lines = strings_split(arena, ptx, '\n');
    const char *name = NULL;
    Text body = {0};
    EACH(line, lines) {
        const char *keyword = **line == '.' ? strstr(*line, strstr(*line, ".entry ") ? ".entry " : ".func ") : NULL;
        if (strstr(*line, ".section")) break; // debugging information, which names every function
        if (keyword) {
            name = strchr(keyword, ' ') + strspn(strchr(keyword, ' '), " ");
            if (*name == '(' && strchr(name, ')')) name = strchr(name, ')') + 2; // past what it returns
            body = text_new(arena);
        } else if (name) {
            text_format(&body, "%s\n", *line);
            if (**line == '}')
                table_put(arena, &bodies, name, symbol_length(name), arena_copy(arena, body.data, body.size));
        }
    }
    return bodies;
}

// The text of a kernel and of all that it calls.
static void add_reached(Text *text, const Table *bodies, Table *seen, const char *name, size_t length) {
    const char *body = table_find(bodies, name, length);
    if (!body || table_find(seen, name, length)) return;
    table_put(text->arena, seen, name, length, body);
    text_add(text, body);
    for (const char *at = body; (at = strchr(at, '_')); at += symbol_length(at))
        add_reached(text, bodies, seen, at, symbol_length(at));
}

// A grid meets through a workspace whose address only a cooperative launch puts in these registers. Optimised code
// reads them only to use them. With -G, this_grid() alone does, and the barrier is known by its trap for an
// address that is missing.
void mark_cooperative_kernels(Arena *arena, const char *ptx, json_t *kernels) {
    if (!strstr(ptx, "%envreg")) return;
    Table bodies = ptx_bodies(arena, ptx);
    bool is_debug = strstr(ptx, ", debug\n");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const char *symbol = get_string(json_array_get(kernels, i), "symbol");
        Text reached = text_new(arena);
        add_reached(&reached, &bodies, &(Table){0}, symbol, strlen(symbol));
        if (strstr(reached.data, "%envreg") && strstr(reached.data, "atom.") &&
            (!is_debug || strstr(reached.data, "trap;")))
            json_object_set_new(json_array_get(kernels, i), "cooperative", json_true());
    }
}
