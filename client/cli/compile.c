// kjit compile
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "util/files.h"

enum { MOST_PARTS = 256 };

const Option COMPILE_OPTIONS[] = {
    {"target", 't', "TARGET", "such as sm_90 or cpu; default: KJIT_TARGET, then this machine's device"},
    {"output", 'o', "FILE", "write the binary to FILE, or the PTX if FILE ends in .ptx"},
    {"kernels", 'k', "NAMES", "template instances to make, such as \"scale<float>;scale<int>\""},
    {0},
};

typedef struct {
    char *copy;
    const char *parts[MOST_PARTS + 1];
} Split;

// The caller frees split->copy. False when there are too many parts.
static bool split_at(const char *text, const char *separator, Split *split) {
    char *rest = split->copy = text ? strdup(text) : NULL;
    for (size_t count = 0; rest && count < MOST_PARTS;) {
        const char *part = strsep(&rest, separator);
        if (*part) split->parts[count++] = part;
    }
    return !rest;
}

static json_t *describe(kjit_module *module) {
    json_t *kernels = json_array();
    for (size_t i = 0; i < kjit_module_kernel_count(module); i++)
        json_array_append_new(kernels, json_string(kjit_kernel_name(kjit_module_kernel_at(module, i))));
    size_t size;
    kjit_module_binary(module, &size);
    return json_pack("{s:s,s:s,s:b,s:I,s:o,s:s}", "key", kjit_module_key(module), "target", kjit_module_target(module),
                     "cache_hit", kjit_module_cache_hit(module), "bytes", (json_int_t)size, "kernels", kernels, "log",
                     kjit_module_log(module));
}

static void print_module(const json_t *module) {
    static const Field fields[] = {
        {"key", "key"},
        {"target", "target"},
        {"cache_hit", "cache hit"},
        {"bytes", "size", AS_BYTES},
        {"kernels", "kernels"},
        {0},
    };
    const char *log = get_string_or(module, "log", "");
    if (*log) fprintf(stderr, "%s%s", log, ends_with(log, "\n") ? "" : "\n");
    print_fields(module, fields);
}

static int write_output(const Invocation *call, kjit_module *module, const char *path) {
    size_t size;
    const void *contents = kjit_module_binary(module, &size);
    char *ptx = NULL;
    if (ends_with(path, ".ptx") && kjit_module_ptx(module, &ptx) != KJIT_OK) return report_failure(call);
    bool is_written = ptx ? write_file(path, ptx, strlen(ptx)) : write_file(path, contents, size);
    int status = is_written ? EXIT_SUCCESS : complain("can't write %s: %s", path, strerror(errno));
    free(ptx);
    return status;
}

static int compile_source(const Invocation *call, const kjit_source *source) {
    kjit_module *module;
    if (kjit_compile(source, &module) != KJIT_OK) return report_failure(call);
    const char *output = get_string(call->options, "output");
    int status = output ? write_output(call, module, output) : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS) status = report(call, describe(module), print_module);
    kjit_module_free(module);
    return status;
}

int compile_file(const Invocation *call) {
    Split kernels = {0}, package_dirs = {0};
    kjit_source source = {.path = call->operands[0],
                          .target = get_string(call->options, "target"),
                          .kernels = kernels.parts,
                          .flags = (const char *const *)call->flags,
                          .package_dirs = package_dirs.parts};
    int status = split_at(get_string(call->options, "kernels"), ";", &kernels) &&
                         split_at(setting("KJIT_PACKAGE_DIRS"), ":", &package_dirs)
                     ? compile_source(call, &source)
                     : complain("--kernels and KJIT_PACKAGE_DIRS take at most %d items", MOST_PARTS);
    free(kernels.copy);
    free(package_dirs.copy);
    return status;
}
