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

kjit_arg kjit_host_array(void *data, kjit_dtype dtype) {
    return (kjit_arg){KJIT_ARG_ARRAY, {.array = {.data = data, .dtype = dtype, .memory = KJIT_MEMORY_HOST}}};
}

kjit_arg kjit_cuda_array(void *data, kjit_dtype dtype) {
    return (kjit_arg){KJIT_ARG_ARRAY,
                      {.array = {.data = data, .dtype = dtype, .memory = KJIT_MEMORY_CUDA, .device = -1}}};
}

typedef struct {
    const kjit_kernel *kernel;
    const kjit_parameter *parameter;
    int *device;
} Slot;

PRINTF_LIKE(3) static kjit_status refuse(const Slot *slot, kjit_status status, const char *format, ...) {
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    const kjit_parameter *parameter = slot->parameter;
    return fail(status, "%s: argument %td (%s%s%s) %s", slot->kernel->name, parameter - slot->kernel->parameters + 1,
                parameter->type, *parameter->name ? " " : "", parameter->name, reason);
}

static kjit_status refuse_kind(const Slot *slot, const kjit_arg *arg, const char *wanted) {
    static const char *const kinds[] = {"null",     "an integer", "an integer", "a floating-point number",
                                        "a struct", "an array",   "an address", "a buffer"};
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

static kjit_status pack_struct(const Slot *slot, const kjit_arg *arg, char *out) {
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

static kjit_status check_array(const Slot *slot, const kjit_array *array) {
    const kjit_module *module = slot->kernel->module;
    if (array->memory != module->api->memory)
        return refuse(slot, KJIT_ERROR_TYPE, "is in %s memory, but the kernel runs on device %s",
                      array->memory == KJIT_MEMORY_HOST ? "host (CPU)" : "GPU", kjit_module_target(module));
    TRY(check_elements(slot, array->dtype));
    if (array->has_gaps) return refuse(slot, KJIT_ERROR_TYPE, "is not contiguous");
    if (array->read_only && !slot->parameter->is_const)
        return refuse(slot, KJIT_ERROR_TYPE, "is read-only, but the parameter is not a pointer to const");
    if ((uintptr_t)array->data & (slot->parameter->element_alignment - 1))
        return refuse(slot, KJIT_ERROR_TYPE, "is not aligned to %zu bytes", slot->parameter->element_alignment);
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

// A runner is sent handles in place of addresses.
static kjit_status pack_pointer(const Slot *slot, const kjit_arg *arg, char *out) {
    bool in_runner = slot->kernel->module->runner;
    uint64_t value = 0;
    if (arg->kind == KJIT_ARG_BUFFER) {
        TRY(check_buffer(slot, arg->as.buffer));
        value = in_runner ? arg->as.buffer->handle : arg->as.buffer->address;
    } else if (arg->kind == KJIT_ARG_ARRAY && !in_runner) {
        TRY(check_array(slot, &arg->as.array));
        value = (uintptr_t)arg->as.array.data;
    } else if (arg->kind == KJIT_ARG_ADDRESS && !in_runner) {
        value = (uintptr_t)arg->as.address;
    } else if (arg->kind != KJIT_ARG_NULL) {
        return refuse_kind(slot, arg, in_runner ? "a buffer uploaded to its runner" : "an array");
    }
    memcpy(out, &value, sizeof value);
    return KJIT_OK;
}

static kjit_status refuse_count(const kjit_kernel *kernel, size_t count) {
    char list[512] = "";
    for (size_t i = 0, used = 0; i < kernel->parameter_count && used < sizeof list; i++) {
        const kjit_parameter *parameter = &kernel->parameters[i];
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s%s%s", i ? ", " : "", parameter->type,
                                 *parameter->name ? " " : "", parameter->name);
    }
    return fail(KJIT_ERROR_TYPE, "%s(%s) takes %zu argument%s, not %zu", kernel->name, list, kernel->parameter_count,
                kernel->parameter_count == 1 ? "" : "s", count);
}

kjit_status pack_arguments(const kjit_kernel *kernel, const kjit_arg *args, size_t count, char *packed, int *device) {
    if (count != kernel->parameter_count) return refuse_count(kernel, count);
    for (size_t i = 0; i < count; i++) {
        Slot slot = {kernel, &kernel->parameters[i], device};
        char *out = packed + kernel->offsets[i];
        if (slot.parameter->kind == KJIT_PARAMETER_POINTER)
            TRY(pack_pointer(&slot, &args[i], out));
        else if (slot.parameter->kind == KJIT_PARAMETER_SCALAR)
            TRY(pack_scalar(&slot, &args[i], out));
        else
            TRY(pack_struct(&slot, &args[i], out));
    }
    return KJIT_OK;
}
