// Bytes as a demangled kernel and signature, which the daemon reads, and as a module's description, which libkjit does.
#include "client/c/module.h"
#include "daemon/kernel/description.h"
#include "tests/fuzz/fuzz.h"

static void read_description(json_t *description, const char *name) {
    kjit_module *module;
    kjit_kernel *kernel;
    if (module_from_reply(&(Frame){description}, &module) != KJIT_OK) return;
    for (size_t i = 0; (kernel = kjit_module_kernel_at(module, i)); i++)
        for (size_t j = 0; j < kernel->parameter_count; j++)
            require(kernel->offsets[j] + kernel->parameters[j].size <= MAX_ARGUMENT_BYTES);
    kjit_module_kernel(module, name, &kernel);
    kjit_module_free(module);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    const char *text = arena_own(&arena, free, strndup((const char *)data, size));
    read_description(frame_parse_header(text, strlen(text)), "k<int>");

    FoundKernels kernels = {0};
    PUSH(&arena, &kernels, (FoundKernel){"symbol", split_function(&arena, text), text});
    json_t *described = json_pack("{s:s}", "target", "cpu");
    describe_module(&arena, kernels, &(ElfFile){0}, (Items){0}, described);
    read_description(described, text);
    arena_free(&arena);
    return 0;
}
