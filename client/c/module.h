// Modules, their kernels, and buffers. A module launches in this process, or in its runner if it has one.
#pragma once

#include "client/c/in_process.h"

// Loads the module and finds the kernel on first use.
kjit_status kernel_function(kjit_kernel *kernel, int device, void **function);

// Searches a description's "kernels" or "variables".
kjit_status find_by_name(const kjit_module *module, const char *list, const char *name, size_t *index);

kjit_status refuse_count(const kjit_kernel *kernel, size_t count);

// `device` becomes the arrays' device, or stays -1.
kjit_status pack_arguments(const kjit_kernel *kernel, const kjit_arg *args, size_t count, char *packed, int *device);

// The place of the only best match for a name among JSON objects, with no message.
typedef enum { NO_MATCH, PARTIAL_MATCH, EXACT_MATCH } Match;
Match best_match(const json_t *entries, const char *name, size_t *index, size_t *ties);

// Asks again for a module's source, with one more member in the request. `cxx` is the C++ text in that member.
kjit_status compile_again(const kjit_module *module, const char *member, json_t *value, const char *cxx,
                          kjit_module **out);

// Adds a list's new head, whose `next` this sets.
#define PREPEND(head, item, next)                                                                                      \
    do (item)->next = atomic_load(head);                                                                               \
    while (!atomic_compare_exchange_weak(head, &(__typeof__(item)){(item)->next}, item))

bool read_parameter(const json_t *description, kjit_parameter *parameter);
kjit_status variable_on_device(kjit_module *module, size_t index, int device, kjit_buffer **out);
kjit_status send_to_runner(kjit_runner *runner, kjit_module *module);

// templates.c
kjit_status find_instance_or_template(kjit_module *module, const char *name, kjit_kernel **kernel);
kjit_status deduce_from_args(kjit_kernel *kernel, const kjit_arg *args, size_t count, kjit_kernel **instance);
kjit_status write_to_instances(const kjit_buffer *variable, size_t offset, const void *data, size_t size);
void free_templates(kjit_module *module);

// layouts.c
void free_layouts(kjit_module *module);
