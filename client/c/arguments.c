// Converts and checks a launch's arguments against the kernel's signature.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "client/c/module.h"
#include "protocol/dtype.h"
#include "protocol/error.h"

kjit_arg kjit_int(int64_t value) { return (kjit_arg){KJIT_ARG_INT, {.integer = value}}; }
kjit_arg kjit_uint(uint64_t value) { return (kjit_arg){KJIT_ARG_UINT, {.natural = value}}; }
kjit_arg kjit_float(double value) { return (kjit_arg){KJIT_ARG_FLOAT, {.real = value}}; }
kjit_arg kjit_struct(const void *data, size_t size) { return (kjit_arg){KJIT_ARG_BYTES, {.bytes = {data, size}}}; }
kjit_arg kjit_buffer_arg(kjit_buffer *buffer) {
    return (kjit_arg){buffer ? KJIT_ARG_BUFFER : KJIT_ARG_NULL, {.buffer = buffer}};
}

kjit_arg kjit_members(const kjit_member *members, size_t count) {
    return (kjit_arg){KJIT_ARG_MEMBERS, {.members = {members, count}}};
}

kjit_arg kjit_host_array(void *data, kjit_dtype dtype) {
    return (kjit_arg){KJIT_ARG_ARRAY, {.array = {.data = data, .dtype = dtype, .memory = KJIT_MEMORY_HOST}}};
}

kjit_arg kjit_cuda_array(void *data, kjit_dtype dtype) {
    return (kjit_arg){KJIT_ARG_ARRAY,
                      {.array = {.data = data, .dtype = dtype, .memory = KJIT_MEMORY_CUDA, .device = -1}}};
}

// A parameter, or a member or element inside one.
typedef struct Slot {
    const kjit_kernel *kernel;
    const kjit_parameter *parameter;
    int *device;
    const struct Slot *outer;
    size_t element; // counted from 1, for one of an array's
} Slot;

// Writes such as "member inner.weights[2]", and gives the kernel's own parameter.
static const kjit_parameter *spell_path(const Slot *slot, char *path, size_t size) {
    if (!slot->outer) return slot->parameter;
    const kjit_parameter *outermost = spell_path(slot->outer, path, size);
    size_t used = strlen(path);
    if (slot->element)
        snprintf(path + used, size - used, "[%zu]", slot->element - 1);
    else
        snprintf(path + used, size - used, "%s%s", used ? "." : "member ", slot->parameter->name);
    return outermost;
}

PRINTF_LIKE(3) static kjit_status refuse(const Slot *slot, kjit_status status, const char *format, ...) {
    char reason[512], path[256] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    const kjit_parameter *parameter = spell_path(slot, path, sizeof path);
    return fail(status, "%s: argument %td (%s%s%s)%s%s %s", slot->kernel->name,
                parameter - slot->kernel->parameters + 1, parameter->type, *parameter->name ? " " : "", parameter->name,
                *path ? ": " : "", path, reason);
}

static kjit_status refuse_kind(const Slot *slot, const kjit_arg *arg, const char *wanted) {
    static const char *const kinds[] = {"null",     "an integer", "an integer", "a floating-point number", "a struct",
                                        "an array", "an address", "a buffer",   "a struct or list"};
    return refuse(slot, KJIT_ERROR_TYPE, "takes %s, not %s", wanted,
                  arg->kind < COUNT(kinds) ? kinds[arg->kind] : "that");
}

static kjit_status pack_scalar(const Slot *slot, const kjit_arg *arg, char *out) {
    kjit_dtype dtype = slot->parameter->dtype;
    bool is_number = arg->kind == KJIT_ARG_INT || arg->kind == KJIT_ARG_UINT || arg->kind == KJIT_ARG_FLOAT;
    kjit_status status = is_number ? convert_number(arg, dtype, out) : KJIT_ERROR_TYPE;
    if (!status) return KJIT_OK;
    if (status == KJIT_ERROR_TYPE)
        return refuse_kind(slot, arg, dtype == KJIT_BOOL ? "a bool" : dtype <= KJIT_UINT64 ? "an integer" : "a number");
    if (arg->kind == KJIT_ARG_FLOAT) return refuse(slot, status, "can't hold %g", arg->as.real);
    if (arg->kind == KJIT_ARG_INT) return refuse(slot, status, "can't hold %" PRId64, arg->as.integer);
    return refuse(slot, status, "can't hold %" PRIu64, arg->as.natural);
}

static kjit_status pack_value(const Slot *slot, const kjit_arg *arg, char *out);

static size_t end_of(const kjit_parameter *member) {
    return member->offset + member->size * (member->count ? member->count : 1);
}

// Whether the members leave no more room than padding would. Otherwise the struct has others, which would go unset.
static bool covers(const kjit_parameter *whole, const kjit_parameter *members, size_t count) {
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        size_t offset = members[i].offset, alignment = (offset | whole->alignment) & -(offset | whole->alignment);
        if (!members[i].size || end_of(&members[i]) > whole->size || offset >= end + alignment) return false;
        if (end_of(&members[i]) > end) end = end_of(&members[i]);
    }
    return count ? whole->size < end + whole->alignment : whole->size == 1;
}

static kjit_status refuse_member(const Slot *slot, const char *name, const kjit_parameter *members, size_t count) {
    char list[384] = "";
    for (size_t i = 0, used = 0; i < count && used < sizeof list; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", members[i].name);
    if (name) return refuse(slot, KJIT_ERROR_TYPE, "has no member \"%.60s\"; it has %s", name, list);
    return refuse(slot, KJIT_ERROR_TYPE, "takes %zu members: %s", count, list);
}

static bool overlap(const kjit_parameter *a, const kjit_parameter *b) {
    return a->offset < end_of(b) && b->offset < end_of(a);
}

// Every member must be given, but in a union one stands for those that it overlaps.
static kjit_status check_all_given(const Slot *slot, const kjit_parameter *members, const bool *is_given,
                                   size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool is_set = is_given[i];
        for (size_t other = 0; !is_set && other < count; other++)
            is_set = is_given[other] && overlap(&members[i], &members[other]);
        if (!is_set) return refuse(slot, KJIT_ERROR_TYPE, "lacks its member \"%s\"", members[i].name);
    }
    return KJIT_OK;
}

static kjit_status pack_members(const Slot *slot, const kjit_member *given, size_t given_count, char *out) {
    const kjit_parameter *members;
    size_t count;
    TRY(kjit_struct_members(slot->kernel->module, slot->parameter->type, &count, &members));
    if (!covers(slot->parameter, members, count))
        return refuse(slot, KJIT_ERROR_TYPE,
                      "has members that can't be set by name (bit-fields, references, private ones or a library's): "
                      "pass its bytes");
    bool is_given[count + 1];
    memset(is_given, 0, sizeof is_given);
    for (size_t i = 0; i < given_count; i++) {
        size_t at = given[i].name ? 0 : i;
        while (given[i].name && at < count && !equal(members[at].name, given[i].name)) at++;
        if (at >= count || (!given[i].name && given_count != count))
            return refuse_member(slot, given[i].name, members, count);
        TRY(pack_value(&(Slot){slot->kernel, &members[at], slot->device, slot}, &given[i].value,
                       out + members[at].offset));
        is_given[at] = true;
    }
    return check_all_given(slot, members, is_given, count);
}

static kjit_status pack_elements(const Slot *slot, const kjit_arg *arg, char *out) {
    size_t count = slot->parameter->count;
    if (arg->kind != KJIT_ARG_MEMBERS) return refuse_kind(slot, arg, "a list");
    if (arg->as.members.count != count)
        return refuse(slot, KJIT_ERROR_TYPE, "takes %zu elements, not %zu", count, arg->as.members.count);
    for (size_t i = 0; i < count; i++)
        TRY(pack_value(&(Slot){slot->kernel, slot->parameter, slot->device, slot, i + 1},
                       &arg->as.members.items[i].value, out + i * slot->parameter->size));
    return KJIT_OK;
}

static kjit_status pack_struct(const Slot *slot, const kjit_arg *arg, char *out) {
    if (arg->kind == KJIT_ARG_MEMBERS) return pack_members(slot, arg->as.members.items, arg->as.members.count, out);
    if (arg->kind != KJIT_ARG_BYTES) return refuse_kind(slot, arg, "a struct by value");
    if (arg->as.bytes.size != slot->parameter->size)
        return refuse(slot, KJIT_ERROR_TYPE, "takes %zu bytes, not %zu", slot->parameter->size, arg->as.bytes.size);
    memcpy(out, arg->as.bytes.data, arg->as.bytes.size);
    return KJIT_OK;
}

// A complex array also serves a pointer to pairs, such as float2.
static kjit_status check_elements(const Slot *slot, kjit_dtype given) {
    kjit_dtype wanted = slot->parameter->dtype;
    kjit_dtype part = given == KJIT_COMPLEX64 ? KJIT_FLOAT32 : given == KJIT_COMPLEX128 ? KJIT_FLOAT64 : KJIT_UNTYPED;
    if (given == wanted || !given || !wanted || (given == KJIT_BOOL && wanted == KJIT_UINT8) ||
        (part == wanted && slot->parameter->element_alignment >= dtype_size(given)))
        return KJIT_OK;
    return refuse(slot, KJIT_ERROR_TYPE, "takes %s elements, not %s", dtype_name(wanted), dtype_name(given));
}

static kjit_status join_device(const Slot *slot, int device) {
    if (*slot->device >= 0 && *slot->device != device)
        return refuse(slot, KJIT_ERROR_TYPE, "is on device %d, and an earlier one on device %d", device, *slot->device);
    if (device < 0 || device >= MAX_DEVICES) return refuse(slot, KJIT_ERROR_TYPE, "is not in a device's memory");
    *slot->device = device;
    return KJIT_OK;
}

// Gives the address at which the kernel sees the array.
static kjit_status check_array(const Slot *slot, const kjit_array *array, uint64_t *address) {
    const kjit_module *module = slot->kernel->module;
    bool is_elsewhere = array->memory != module->api->memory;
    *address = (uintptr_t)array->data;
    if (is_elsewhere &&
        !(module->api->map_pinned && array->data && module->api->map_pinned(*slot->device, array->data, address)))
        return refuse(slot, KJIT_ERROR_TYPE, "is in %s memory, but the kernel runs on device %s%s",
                      array->memory == KJIT_MEMORY_HOST ? "host (CPU)" : "GPU", kjit_module_target(module),
                      module->api->map_pinned ? ": move it there, or pin it" : "");
    TRY(check_elements(slot, array->dtype));
    if (array->has_gaps)
        return refuse(slot, KJIT_ERROR_TYPE,
                      "is not contiguous; if the kernel follows its strides, say so with kjit.strided");
    if (array->read_only && !slot->parameter->is_const)
        return refuse(slot, KJIT_ERROR_TYPE, "is read-only, but the parameter is not a pointer to const");
    if ((uintptr_t)array->data & (slot->parameter->element_alignment - 1))
        return refuse(slot, KJIT_ERROR_TYPE, "is not aligned to %zu bytes", slot->parameter->element_alignment);
    if (is_elsewhere) return KJIT_OK; // every GPU reaches it
    if (array->device >= 0) return join_device(slot, array->device);
    return array->data ? join_device(slot, module->api->device_of(array->data)) : KJIT_OK;
}

static kjit_status check_buffer(const Slot *slot, const kjit_buffer *buffer) {
    const kjit_module *module = slot->kernel->module;
    if (buffer->runner != module->runner || (!buffer->runner && buffer->module->api != module->api))
        return refuse(slot, KJIT_ERROR_TYPE, "is a buffer of another runner or device");
    TRY(check_elements(slot, buffer->dtype));
    return buffer->runner ? KJIT_OK : join_device(slot, buffer->device);
}

// A runner is sent handles in place of addresses, but it doesn't look inside structs.
static kjit_status pack_pointer(const Slot *slot, const kjit_arg *arg, char *out) {
    bool in_runner = slot->kernel->module->runner;
    uint64_t value = 0;
    if (arg->kind == KJIT_ARG_BUFFER) {
        TRY(check_buffer(slot, arg->as.buffer));
        value = in_runner && !slot->outer ? arg->as.buffer->handle : arg->as.buffer->address;
    } else if (arg->kind == KJIT_ARG_ARRAY && !in_runner) {
        TRY(check_array(slot, &arg->as.array, &value));
    } else if (arg->kind == KJIT_ARG_ADDRESS && !in_runner) {
        value = (uintptr_t)arg->as.address;
    } else if (arg->kind != KJIT_ARG_NULL) {
        return refuse_kind(slot, arg, in_runner ? "a buffer uploaded to its runner" : "an array");
    }
    memcpy(out, &value, sizeof value);
    return KJIT_OK;
}

static kjit_status pack_value(const Slot *slot, const kjit_arg *arg, char *out) {
    if (slot->parameter->count && !slot->element) return pack_elements(slot, arg, out);
    if (slot->parameter->kind == KJIT_PARAMETER_POINTER) return pack_pointer(slot, arg, out);
    return slot->parameter->kind == KJIT_PARAMETER_SCALAR ? pack_scalar(slot, arg, out) : pack_struct(slot, arg, out);
}

kjit_status refuse_count(const kjit_kernel *kernel, size_t count) {
    char list[512] = "";
    for (size_t i = 0, used = 0; i < kernel->parameter_count && used < sizeof list; i++) {
        const kjit_parameter *parameter = &kernel->parameters[i];
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s%s%s", i ? ", " : "", parameter->type,
                                 *parameter->name ? " " : "", parameter->name);
    }
    return fail(KJIT_ERROR_TYPE, "%s(%s) takes %zu argument%s, not %zu", kernel->name, list, kernel->parameter_count,
                kernel->parameter_count == 1 ? "" : "s", count);
}

// The commonest argument, which passes every check of check_array as it is.
static bool is_exact_array(const kjit_module *module, const kjit_parameter *parameter, const kjit_arg *arg,
                           int device) {
    const kjit_array *array = &arg->as.array;
    return arg->kind == KJIT_ARG_ARRAY && parameter->kind == KJIT_PARAMETER_POINTER && !module->runner &&
           array->dtype == parameter->dtype && array->memory == module->api->memory && !array->has_gaps &&
           !array->read_only && !((uintptr_t)array->data & (parameter->element_alignment - 1)) &&
           (unsigned)array->device < MAX_DEVICES && (device < 0 || device == array->device);
}

kjit_status pack_arguments(const kjit_kernel *kernel, const kjit_arg *args, size_t count, char *packed, int *device) {
    if (count != kernel->parameter_count) return refuse_count(kernel, count);
    for (size_t i = 0; i < count; i++) {
        if (is_exact_array(kernel->module, &kernel->parameters[i], &args[i], *device)) {
            memcpy(packed + kernel->offsets[i], (const void *)&args[i].as.array.data, sizeof(void *));
            *device = args[i].as.array.device;
        } else {
            TRY(pack_value(&(Slot){kernel, &kernel->parameters[i], device}, &args[i], packed + kernel->offsets[i]));
        }
    }
    return KJIT_OK;
}
