// Deduces a template, passes a struct by its members and restores a saved module, all through kjit.h in a runner.
#include <stdio.h>
#include <stdlib.h>

#include "include/kjit.h"

static const char SOURCE[] = "struct Step { int times; float by[2]; };\n"
                             "template <class T> __global__ void step(T *x, Step s) { *x = *x * s.times + s.by[1]; }";

static void check(kjit_status status) {
    if (!status) return;
    fprintf(stderr, "%s\n", kjit_error_message());
    exit(1);
}

int main(int count, char **words) {
    kjit_runner *runner;
    kjit_module *module, *local, *restored;
    kjit_kernel *kernel;
    kjit_buffer *buffer;
    double x = 2;
    check(kjit_runner_open(words[1], &runner));
    check(kjit_runner_load(runner, &(kjit_source){.text = SOURCE}, &module));
    check(kjit_runner_upload(runner, &x, sizeof x, KJIT_FLOAT64, &buffer));
    check(kjit_module_kernel(module, "step", &kernel));
    kjit_member by[] = {{NULL, kjit_int(0)}, {NULL, kjit_float(0.5)}};
    kjit_member step[] = {{"by", kjit_members(by, 2)}, {"times", kjit_int(3)}};
    kjit_launch_config config = {.grid = {1}, .block = {1}, .cluster = {1}, .cooperative = true};
    check(kjit_launch(kernel, &config, (kjit_arg[]){kjit_buffer_arg(buffer), kjit_members(step, 2)}, 2));
    check(kjit_buffer_read(buffer, 0, &x, sizeof x));

    void *saved;
    size_t size;
    check(kjit_compile(&(kjit_source){.text = SOURCE, .target = words[1]}, &local));
    check(kjit_module_save(local, &size, &saved));
    check(kjit_module_restore(saved, size, &restored));
    check(kjit_module_kernel(restored, "step<double>", &kernel));
    printf("%g %s\n", x, kjit_kernel_parameter(kernel, 0)->type);
    free(saved);
    kjit_buffer_free(buffer);
    kjit_module_free(module);
    kjit_module_free(local);
    kjit_module_free(restored);
    kjit_runner_free(runner);
    return 0;
}
