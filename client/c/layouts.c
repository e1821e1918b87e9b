// The members of the structs that a module's kernels take, as the compiler laid them out. Each type is asked about
// once.
#include <stdlib.h>

#include "client/c/module.h"
#include "protocol/error.h"

typedef struct Layout {
    struct Layout *next;
    json_t *description; // owns the strings
    char *type;
    size_t count;
    kjit_parameter members[];
} Layout;

static int by_offset(const void *left, const void *right) {
    const kjit_parameter *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static kjit_status add_layout(kjit_module *module, const char *type, json_t *members) {
    size_t count = json_array_size(members);
    Layout *layout = malloc(sizeof *layout + count * sizeof *layout->members);
    char *name = strdup(type);
    if (!layout || !name) {
        free(layout);
        free(name);
        return fail_no_memory();
    }
    *layout = (Layout){.description = json_incref(members), .type = name, .count = count};
    for (size_t i = 0; i < count; i++) // one with no address, such as a bit-field, gets no size
        if (!read_parameter(json_array_get(members, i), &layout->members[i])) layout->members[i].size = 0;
    qsort(layout->members, count, sizeof *layout->members, by_offset);
    PREPEND(&module->layouts, layout, next);
    return KJIT_OK;
}

static const Layout *known_layout(const kjit_module *module, const char *type) {
    const Layout *layout = module->layouts;
    while (layout && !equal(layout->type, type)) layout = layout->next;
    return layout;
}

static kjit_status add_layouts_of(kjit_module *module, const kjit_module *described) {
    json_t *layouts = json_object_get(described->reply.header, "layouts"), *members;
    const char *type;
    json_object_foreach(layouts, type, members) {
        if (!known_layout(module, type)) TRY(add_layout(module, type, members));
    }
    return KJIT_OK;
}

static kjit_status learn_layout(kjit_module *module, const char *type) {
    TRY(add_layouts_of(module, module));
    for (const kjit_module *instance = module->instances; instance; instance = instance->next_instance)
        TRY(add_layouts_of(module, instance));
    if (known_layout(module, type)) return KJIT_OK;
    kjit_module *probed;
    TRY(compile_again(module, "layout_of", json_string(type), type, &probed));
    kjit_status status = add_layouts_of(module, probed);
    kjit_module_free(probed);
    return status;
}

kjit_status kjit_struct_members(kjit_module *module, const char *type, size_t *count, const kjit_parameter **members) {
    if (module->base) module = module->base;
    if (!known_layout(module, type)) TRY(learn_layout(module, type));
    const Layout *layout = known_layout(module, type);
    if (!layout) return fail(KJIT_ERROR_NOT_FOUND, "the daemon gave no layout for %s", type);
    *count = layout->count;
    *members = layout->members;
    return KJIT_OK;
}

void free_layouts(kjit_module *module) {
    for (Layout *layout = module->layouts, *next; layout; layout = next) {
        next = layout->next;
        json_decref(layout->description);
        free(layout->type);
        free(layout);
    }
}
