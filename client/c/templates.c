// Kernel templates, whose instances are compiled on first use.
//
// Each such instance is a module of its own, made from the first module's source and owned by it. So it has its own
// copy of every variable. __constant__ ones only change from the host, and are kept equal. An instance that may use
// any other is refused, as it would not see what the module's other kernels wrote.
//
// No lock is held during a compile. Two threads may both make one instance, and either serves.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/c/module.h"
#include "protocol/dtype.h"
#include "protocol/error.h"

enum { MAX_TEMPLATE_ARGUMENTS = 32, MAX_NAME_BYTES = 2048 };

typedef struct {
    uint8_t of[MAX_TEMPLATE_ARGUMENTS]; // a kjit_dtype for each of the template's arguments
} Types;

typedef struct Deduced {
    Types types;
    kjit_kernel *instance;
    struct Deduced *next;
} Deduced;

typedef struct Template {
    kjit_kernel kernel;
    const json_t *description;
    char *name, *given; // as it was asked for, and the arguments in that
    size_t given_count;
    int *deduces; // for each parameter, the argument that it decides, or -1
    _Atomic(Deduced *) deduced;
    struct Template *next;
} Template;

static const char *const CXX_TYPES[KJIT_OTHER_DTYPE] = {
    [KJIT_BOOL] = "bool",
    [KJIT_INT8] = "signed char",
    [KJIT_INT16] = "short",
    [KJIT_INT32] = "int",
    [KJIT_INT64] = "long",
    [KJIT_UINT8] = "unsigned char",
    [KJIT_UINT16] = "unsigned short",
    [KJIT_UINT32] = "unsigned int",
    [KJIT_UINT64] = "unsigned long",
    [KJIT_FLOAT16] = "__half",
    [KJIT_BFLOAT16] = "__nv_bfloat16",
    [KJIT_FLOAT32] = "float",
    [KJIT_FLOAT64] = "double",
    [KJIT_FLOAT8_E4M3] = "__nv_fp8_e4m3",
    [KJIT_FLOAT8_E5M2] = "__nv_fp8_e5m2",
};

static const json_t *list_of(const kjit_module *module, const char *name) {
    return json_object_get(module->reply.header, name);
}

const char *kjit_module_template_name(const kjit_module *module, size_t index) {
    return get_string(json_array_get(list_of(module, "templates"), index), "name");
}

bool kjit_kernel_is_template(const kjit_kernel *kernel) { return kernel->open; }

static kjit_kernel *kernel_named(kjit_module *module, const char *name) {
    size_t index, ties;
    return best_match(list_of(module, "kernels"), name, &index, &ties) == EXACT_MATCH && ties == 1
               ? &module->kernels[index]
               : NULL;
}

// ---- Variables

static kjit_status write_variable(kjit_module *module, const char *name, int device, size_t offset, const void *data,
                                  size_t size) {
    size_t index, ties;
    kjit_buffer *variable;
    if (best_match(list_of(module, "variables"), name, &index, &ties) != EXACT_MATCH) return KJIT_OK;
    TRY(variable_on_device(module, index, device, &variable));
    kjit_status status = kjit_buffer_write(variable, offset, data, size);
    kjit_buffer_free(variable);
    return status;
}

kjit_status write_to_instances(const kjit_buffer *variable, size_t offset, const void *data, size_t size) {
    for (kjit_module *instance = variable->module->instances; instance; instance = instance->next_instance)
        TRY(write_variable(instance, variable->name, variable->device, offset, data, size));
    return KJIT_OK;
}

static kjit_status copy_variable(kjit_module *from, kjit_module *to, const char *name, int device) {
    size_t index, ties;
    kjit_buffer *variable;
    if (best_match(list_of(from, "variables"), name, &index, &ties) != EXACT_MATCH) return KJIT_OK;
    TRY(variable_on_device(from, index, device, &variable));
    void *contents = malloc(variable->size + 1);
    kjit_status status = contents ? kjit_buffer_read(variable, 0, contents, variable->size) : fail_no_memory();
    if (!status) status = write_variable(to, name, device, 0, contents, variable->size);
    free(contents);
    kjit_buffer_free(variable);
    return status;
}

// Where the module has not been loaded, nothing has been written.
static kjit_status copy_constants(kjit_module *from, kjit_module *to, const json_t *uses) {
    for (int device = 0; device < MAX_DEVICES; device++)
        for (size_t i = 0; (from->runner ? !device : from->loaded[device] != NULL) && i < json_array_size(uses); i++)
            TRY(copy_variable(from, to, get_string_or(json_array_get(uses, i), "name", ""), device));
    return KJIT_OK;
}

// ---- Instances

static bool is_in_word(char character) { return isalnum((unsigned char)character) || character == '_'; }

// State that the template doesn't name may still come in through its arguments, as in "draw<Generator>".
static bool would_copy_state(const json_t *use, const char *instance) {
    if (get_flag(use, "constant")) return false;
    const char *word = get_string_or(use, "if_named", "");
    for (const char *at = instance; *word && (at = strstr(at, word)); at++)
        if (at > instance && !is_in_word(at[-1]) && !is_in_word(at[strlen(word)])) return true;
    return !*word;
}

static kjit_status instantiate(kjit_module *module, const json_t *description, const char *name, kjit_kernel **out) {
    kjit_kernel *kernel = kernel_named(module, name);
    for (kjit_module *known = module->instances; known && !kernel; known = known->next_instance)
        kernel = kernel_named(known, name);
    if (kernel) {
        *out = kernel;
        return KJIT_OK;
    }
    const json_t *uses = json_object_get(description, "uses");
    for (size_t i = 0; i < json_array_size(uses); i++)
        if (would_copy_state(json_array_get(uses, i), name))
            return fail(KJIT_ERROR_NOT_FOUND,
                        "%s can't be compiled on first use, as it would get its own copy of the state in %s: name it "
                        "in `kernels`",
                        name, get_string_or(json_array_get(uses, i), "name", ""));
    kjit_module *instance;
    TRY(compile_again(module, "kernels", json_pack("[s]", name), name, &instance));
    kernel = kernel_named(instance, name);
    kjit_status status = !kernel          ? fail(KJIT_ERROR_NOT_FOUND, "the compiler made no kernel %s", name)
                         : module->runner ? send_to_runner(module->runner, instance)
                                          : KJIT_OK;
    if (!status) status = copy_constants(module, instance, uses);
    if (status) {
        kjit_module_free(instance);
        return status;
    }
    instance->base = module;
    PREPEND(&module->instances, instance, next_instance);
    *out = kernel;
    return KJIT_OK;
}

static kjit_status refuse_open_argument(const Template *open, const json_t *argument, size_t index) {
    const char *name = get_string_or(argument, "name", ""), *base = get_string_or(open->description, "name", "");
    for (size_t i = 0; i < open->kernel.parameter_count; i++)
        if (open->deduces[i] == (int)index)
            return fail(KJIT_ERROR_TYPE,
                        "%s: can't deduce %s from argument %zu (%s %s): give it an element type that C++ has, or name "
                        "the instance, as in \"%s<...>\"",
                        open->name, name, i + 1, open->kernel.parameters[i].type, open->kernel.parameters[i].name,
                        base);
    return fail(KJIT_ERROR_TYPE,
                "%s: template argument %zu (%s) can't be deduced from a launch: name the instance, as in \"%s<...>\"",
                open->name, index + 1, *name ? name : "unnamed", base);
}

// Arguments after the last that is known are left to their defaults.
static kjit_status name_instance(const Template *open, const Types *types, char name[MAX_NAME_BYTES]) {
    const json_t *arguments = json_object_get(open->description, "arguments");
    size_t needed = open->given_count;
    for (size_t i = needed; i < json_array_size(arguments); i++)
        if (types->of[i] || !get_flag(json_array_get(arguments, i), "optional")) needed = i + 1;
    size_t used =
        (size_t)snprintf(name, MAX_NAME_BYTES, "%s<%s", get_string_or(open->description, "name", ""), open->given);
    for (size_t i = open->given_count; i < needed && used < MAX_NAME_BYTES; i++) {
        const char *type = types->of[i] < COUNT(CXX_TYPES) ? CXX_TYPES[types->of[i]] : NULL;
        if (!type) return refuse_open_argument(open, json_array_get(arguments, i), i);
        used += (size_t)snprintf(name + used, MAX_NAME_BYTES - used, "%s%s", i ? ", " : "", type);
    }
    if (used + 2 > MAX_NAME_BYTES)
        return fail(KJIT_ERROR_REQUEST, "an instance's name is at most %d bytes", MAX_NAME_BYTES);
    memcpy(name + used, ">", 2);
    return KJIT_OK;
}

// Arrays must agree. Numbers count only where there is no array, and then the widest kind does.
static kjit_status settle_types(const Template *open, const kjit_dtype *given, Types *types) {
    const kjit_parameter *parameters = open->kernel.parameters;
    uint16_t array_of[MAX_TEMPLATE_ARGUMENTS] = {0}; // the parameter that decided, counted from 1
    for (size_t i = 0; i < open->kernel.parameter_count; i++) {
        int argument = open->deduces[i];
        if (argument < 0 || !given[i]) continue;
        uint8_t *type = &types->of[argument];
        if (parameters[i].kind != KJIT_PARAMETER_POINTER) {
            if (!array_of[argument] && given[i] > *type) *type = (uint8_t)given[i];
        } else if (!array_of[argument]) {
            array_of[argument] = (uint16_t)(i + 1);
            *type = (uint8_t)given[i];
        } else if (*type != given[i]) {
            return fail(KJIT_ERROR_TYPE,
                        "%s: argument %zu (%s %s) has %s elements, but argument %d has %s, and they share a type",
                        open->name, i + 1, parameters[i].type, parameters[i].name, dtype_name(given[i]),
                        array_of[argument], dtype_name(*type));
        }
    }
    return KJIT_OK;
}

static kjit_status add_deduced(Template *open, const Types *types, kjit_kernel **instance) {
    char name[MAX_NAME_BYTES];
    TRY(name_instance(open, types, name));
    TRY(instantiate(open->kernel.module, open->description, name, instance));
    Deduced *deduced = malloc(sizeof *deduced);
    if (!deduced) return fail_no_memory();
    *deduced = (Deduced){*types, *instance};
    PREPEND(&open->deduced, deduced, next);
    return KJIT_OK;
}

kjit_status kjit_kernel_deduce(kjit_kernel *kernel, const kjit_dtype *given, kjit_kernel **instance) {
    if (!kernel->open) return fail(KJIT_ERROR_TYPE, "%s is not a template", kernel->name);
    Types types = {0};
    TRY(settle_types(kernel->open, given, &types));
    for (const Deduced *known = kernel->open->deduced; known; known = known->next) {
        if (memcmp(&known->types, &types, sizeof types) != 0) continue;
        *instance = known->instance;
        return KJIT_OK;
    }
    return add_deduced(kernel->open, &types, instance);
}

kjit_dtype kjit_arg_dtype(const kjit_arg *arg) {
    switch (arg->kind) {
    case KJIT_ARG_ARRAY: return arg->as.array.dtype;
    case KJIT_ARG_BUFFER: return arg->as.buffer->dtype;
    case KJIT_ARG_INT: return arg->as.integer == (int32_t)arg->as.integer ? KJIT_INT32 : KJIT_INT64;
    case KJIT_ARG_UINT: return arg->as.natural <= UINT32_MAX ? KJIT_UINT32 : KJIT_UINT64;
    case KJIT_ARG_FLOAT: return KJIT_FLOAT32;
    default: return KJIT_UNTYPED;
    }
}

kjit_status deduce_from_args(kjit_kernel *kernel, const kjit_arg *args, size_t count, kjit_kernel **instance) {
    if (count != kernel->parameter_count) return refuse_count(kernel, count);
    kjit_dtype types[count + 1];
    memset(types, 0, sizeof types);
    for (size_t i = 0; i < count; i++) types[i] = kjit_arg_dtype(&args[i]);
    return kjit_kernel_deduce(kernel, types, instance);
}

// ---- Templates by name

static void free_template(Template *open) {
    for (Deduced *deduced = open->deduced, *next; deduced; deduced = next) {
        next = deduced->next;
        free(deduced);
    }
    free(open->name);
    free(open->given);
    free(open->deduces);
    free(open->kernel.parameters);
    free(open);
}

void free_templates(kjit_module *module) {
    for (Template *open = module->templates, *next; open; open = next) {
        next = open->next;
        free_template(open);
    }
    for (kjit_module *instance = module->instances, *next; instance; instance = next) {
        next = instance->next_instance;
        kjit_module_free(instance);
    }
}

static size_t count_arguments(const char *list) {
    size_t count = list[strspn(list, " ")] != '\0';
    for (int round = 0, angle = 0; *list; list++) {
        round += (*list == '(') - (*list == ')');
        angle += round ? 0 : (*list == '<') - (*list == '>');
        count += *list == ',' && !round && !angle;
    }
    return count;
}

// Takes `given`.
static kjit_status add_template(kjit_module *module, const json_t *description, const char *name, char *given,
                                kjit_kernel **out) {
    const json_t *parameters = json_object_get(description, "parameters");
    size_t count = json_array_size(parameters);
    Template *open = calloc(1, sizeof *open);
    if (!open) {
        free(given);
        return fail_no_memory();
    }
    *open = (Template){.description = description,
                       .name = strdup(name),
                       .given = given,
                       .given_count = count_arguments(given),
                       .deduces = calloc(count + 1, sizeof *open->deduces)};
    open->kernel = (kjit_kernel){.module = module,
                                 .name = open->name,
                                 .symbol = "",
                                 .parameter_count = count,
                                 .open = open,
                                 .parameters = calloc(count + 1, sizeof *open->kernel.parameters)};
    if (!open->name || !open->deduces || !open->kernel.parameters) {
        free_template(open);
        return fail_no_memory();
    }
    for (size_t i = 0; i < count; i++) {
        const json_t *parameter = json_array_get(parameters, i);
        size_t argument = (size_t)get_integer(parameter, "deduces");
        bool deduces =
            json_object_get(parameter, "deduces") && argument >= open->given_count && argument < MAX_TEMPLATE_ARGUMENTS;
        open->deduces[i] = deduces ? (int)argument : -1;
        read_parameter(parameter, &open->kernel.parameters[i]);
    }
    PREPEND(&module->templates, open, next);
    *out = &open->kernel;
    return KJIT_OK;
}

static bool leaves_arguments_open(const json_t *description, const char *given) {
    const json_t *arguments = json_object_get(description, "arguments");
    for (size_t i = count_arguments(given); i < json_array_size(arguments); i++)
        if (!get_flag(json_array_get(arguments, i), "optional")) return true;
    return false;
}

// The template that a name such as "scale" or "scale<float>" starts with, or NULL.
static const json_t *template_of(const kjit_module *module, const char *name) {
    char base[MAX_NAME_BYTES];
    snprintf(base, sizeof base, "%.*s", (int)strcspn(name, "<"), name);
    size_t index, ties;
    if (!best_match(list_of(module, "templates"), base, &index, &ties) || ties > 1) return NULL;
    const json_t *description = json_array_get(list_of(module, "templates"), index);
    bool is_within_limits = json_array_size(json_object_get(description, "arguments")) <= MAX_TEMPLATE_ARGUMENTS &&
                            json_array_size(json_object_get(description, "parameters")) <= MAX_PARAMETERS;
    return is_within_limits ? description : NULL;
}

static kjit_status refuse_name(const kjit_module *module, const char *name) {
    size_t unused;
    find_by_name(module, "kernels", name, &unused);
    for (size_t i = 0; i < 12 && kjit_module_template_name(module, i); i++)
        fail(KJIT_ERROR_NOT_FOUND, "%s%s%s", kjit_error_message(), i ? ", " : "; its templates are ",
             kjit_module_template_name(module, i));
    return KJIT_ERROR_NOT_FOUND;
}

kjit_status find_instance_or_template(kjit_module *module, const char *name, kjit_kernel **kernel) {
    for (Template *open = module->templates; open; open = open->next) {
        if (!equal(open->name, name)) continue;
        *kernel = &open->kernel;
        return KJIT_OK;
    }
    const json_t *description = template_of(module, name);
    const char *opening = strchr(name, '<'), *closing = strrchr(name, '>');
    if (!description || strlen(name) >= MAX_NAME_BYTES ||
        (opening && (!closing || closing < opening || closing[1 + strspn(closing + 1, " ")])))
        return refuse_name(module, name);
    char *given = opening ? strndup(opening + 1, (size_t)(closing - opening - 1)) : strdup("");
    if (!given) return fail_no_memory();
    if (!opening || leaves_arguments_open(description, given))
        return add_template(module, description, name, given, kernel);
    char whole[2 * MAX_NAME_BYTES];
    snprintf(whole, sizeof whole, "%s<%s>", get_string_or(description, "name", ""), given);
    free(given);
    return instantiate(module, description, whole, kernel);
}
