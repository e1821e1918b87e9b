#include "daemon/kernel/cuda/resources.h"

#include "daemon/support/compiler_messages.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_THREADS = 1024 };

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
