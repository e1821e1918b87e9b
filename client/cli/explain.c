// kjit explain
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"

const Option EXPLAIN_OPTIONS[] = {
    {"trace", 0, "FILE", "write the timeline to FILE, in Chrome's trace format, which Perfetto opens"},
    {0},
};

static json_t *name_of_process(size_t process, const char *name) {
    return json_pack("{s:s,s:s,s:I,s:i,s:{s:s}}", "ph", "M", "name", "process_name", "pid", (json_int_t)process, "tid",
                     0, "args", "name", name);
}

// Each source file is drawn as a process, and its lanes as threads. The last process has the work for no file.
static json_t *as_trace(const json_t *explanation) {
    const json_t *files = json_object_get(explanation, "files"), *spans = json_object_get(explanation, "spans");
    size_t count = json_array_size(files);
    json_t *events = json_array();
    for (size_t i = 0; i <= count; i++)
        json_array_append_new(events,
                              name_of_process(i + 1, get_string_or(i < count ? json_array_get(files, i) : explanation,
                                                                   i < count ? "path" : "name", "")));
    for (size_t i = 0; i < json_array_size(spans); i++) {
        const json_t *span = json_array_get(spans, i), *file = json_object_get(span, "file");
        json_int_t process = 1 + (json_is_integer(file) ? json_integer_value(file) : (json_int_t)count);
        json_int_t start = (json_int_t)(get_number(span, "start") * 1e6),
                   end = (json_int_t)(get_number(span, "end") * 1e6);
        json_array_append_new(events, json_pack("{s:s,s:O,s:O,s:I,s:I,s:I,s:I,s:{s:O,s:O}}", "ph", "X", "name",
                                                json_object_get(span, "stage"), "cat", json_object_get(span, "kind"),
                                                "pid", process, "tid", get_integer(span, "lane") + 1, "ts", start,
                                                "dur", end - start, "args", "step", json_object_get(span, "step"),
                                                "processor_seconds", json_object_get(span, "processor_seconds")));
    }
    return json_pack("{s:o,s:s}", "traceEvents", events, "displayTimeUnit", "ms");
}

static void print_explanation(const json_t *explanation) { print_text(get_string_or(explanation, "text", ""), true); }

int explain_build(const Invocation *call) {
    json_t *explanation = ask_daemon(call, json_pack("{s:s,s:s?}", "op", "explain", "name", call->operands[0]));
    const char *path = get_string(call->options, "trace");
    json_t *trace = explanation && path ? as_trace(explanation) : NULL;
    bool is_written = !explanation || !path || json_dump_file(trace, path, JSON_COMPACT) == 0;
    int status = is_written ? report(call, json_incref(explanation), print_explanation)
                            : complain("can't write %s: %s", path, strerror(errno));
    json_decref(trace);
    json_decref(explanation);
    return status;
}
