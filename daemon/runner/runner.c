// A runner owns one device for one client, and serves it with libkjit's own in-process calls. Its memory, modules and
// events go with the process, which ends when the client hangs up or the device is lost.
//
// Launches and frees get no reply. The failure of one is kept, later launches are dropped, and the next request that
// does get a reply is answered with that failure instead.
#include "daemon/runner/runner.h"

#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/build/workers.h"
#include "daemon/runner/handles.h"
#include "daemon/runner/watchdog.h"
#include "protocol/dtype.h"
#include "protocol/error.h"

enum { DEVICE = 0, MAX_OUTPUT_BYTES = 4 << 20 };

static const DeviceApi *api;
static json_t *kept_failure;
static kjit_module memory_owner; // stands as the module of buffers that are plain memory

static uint64_t handle_in(const json_t *header, const char *name) { return (uint64_t)get_integer(header, name); }

static kjit_status reply_with_handle(HandleKind kind, void *object, Frame *reply) {
    uint64_t handle = handle_add(kind, object);
    json_object_set_new(reply->header, "handle", json_integer((json_int_t)handle));
    return handle ? KJIT_OK : KJIT_ERROR_SYSTEM;
}

static kjit_status load(Frame *request, Frame *reply) {
    Frame described = {json_incref(json_object_get(request->header, "module")), request->payload};
    request->payload = (Bytes){0};
    kjit_module *module;
    void *loaded;
    TRY(module_from_reply(&described, &module));
    kjit_status status = module->api == api
                             ? module_on_device(module, DEVICE, &loaded)
                             : fail(KJIT_ERROR_REQUEST, "this runner's device can't run a module built for %s",
                                    kjit_module_target(module));
    if (status) {
        kjit_module_free(module);
        return status;
    }
    json_t *handles = json_array();
    for (size_t i = 0; i < module->kernel_count; i++) {
        module->kernels[i].handle = handle_add(HANDLE_KERNEL, &module->kernels[i]);
        json_array_append_new(handles, json_integer((json_int_t)module->kernels[i].handle));
    }
    json_object_set_new(reply->header, "kernels", handles);
    return reply_with_handle(HANDLE_MODULE, module, reply);
}

static kjit_status reply_with_buffer(kjit_buffer *buffer, Frame *reply) {
    json_object_set_new(reply->header, "address", json_integer((json_int_t)buffer->address));
    json_object_set_new(reply->header, "size", json_integer((json_int_t)buffer->size));
    return reply_with_handle(HANDLE_BUFFER, buffer, reply);
}

static kjit_status alloc(Frame *request, Frame *reply) {
    const json_t *size = json_object_get(request->header, "size");
    if (!json_is_integer(size) || json_integer_value(size) < 0)
        return fail(KJIT_ERROR_REQUEST, "\"size\" must be a number of bytes");
    kjit_buffer buffer = {.module = &memory_owner,
                          .size = (size_t)json_integer_value(size),
                          .dtype = dtype_named(get_string(request->header, "dtype"))};
    TRY(api->alloc(DEVICE, buffer.size, &buffer.address));
    return reply_with_buffer(memcpy(allocated(malloc(sizeof buffer)), &buffer, sizeof buffer), reply);
}

static kjit_status variable(Frame *request, Frame *reply) {
    kjit_module *module;
    kjit_buffer *buffer;
    TRY(handle_find(handle_in(request->header, "module"), HANDLE_MODULE, &module));
    TRY(kjit_module_variable(module, get_string_or(request->header, "name", ""), &buffer));
    return reply_with_buffer(buffer, reply);
}

static kjit_status write_buffer(Frame *request, Frame *reply) {
    kjit_buffer *buffer;
    TRY(handle_find(handle_in(request->header, "buffer"), HANDLE_BUFFER, &buffer));
    return kjit_buffer_write(buffer, (size_t)get_integer(request->header, "offset"), request->payload.data,
                             request->payload.size);
}

static kjit_status read_buffer(Frame *request, Frame *reply) {
    kjit_buffer *buffer;
    TRY(handle_find(handle_in(request->header, "buffer"), HANDLE_BUFFER, &buffer));
    size_t offset = (size_t)get_integer(request->header, "offset");
    size_t size =
        json_object_get(request->header, "size") ? (size_t)get_integer(request->header, "size") : buffer->size - offset;
    if (size > MAX_PAYLOAD_BYTES)
        return fail(KJIT_ERROR_REQUEST, "a read must lie in the buffer, and is at most 1 GiB");
    reply->payload = (Bytes){malloc(size + 1), size};
    return reply->payload.data ? kjit_buffer_read(buffer, offset, reply->payload.data, size) : fail_no_memory();
}

static kjit_status synchronize(Frame *request, Frame *reply) { return api->wait_for_stream(DEVICE, NULL); }

static kjit_status record(Frame *request, Frame *reply) {
    void *event;
    TRY(api->record(DEVICE, &event));
    return reply_with_handle(HANDLE_EVENT, event, reply);
}

static kjit_status elapsed(Frame *request, Frame *reply) {
    void *start, *end;
    double milliseconds;
    TRY(handle_find(handle_in(request->header, "start"), HANDLE_EVENT, &start));
    TRY(handle_find(handle_in(request->header, "end"), HANDLE_EVENT, &end));
    TRY(api->elapsed(DEVICE, start, end, &milliseconds));
    json_object_set_new(reply->header, "milliseconds", json_real(milliseconds));
    return KJIT_OK;
}

static void free_module(kjit_module *module) {
    void *unused;
    for (size_t i = 0; i < module->kernel_count; i++) handle_remove(module->kernels[i].handle, &unused);
    kjit_module_free(module);
}

static kjit_status free_handle(Frame *request, Frame *reply) {
    void *object = NULL;
    HandleKind kind = handle_remove(handle_in(request->header, "handle"), &object);
    kjit_buffer *buffer = object;
    if (kind == HANDLE_FREE) return fail(KJIT_ERROR_REQUEST, "this runner has no such handle to free");
    if (kind == HANDLE_MODULE) free_module(object);
    if (kind == HANDLE_EVENT) api->free_event(DEVICE, object);
    if (kind == HANDLE_BUFFER && buffer->module == &memory_owner) {
        api->free(DEVICE, buffer->address);
        free(buffer);
    } else if (kind == HANDLE_BUFFER) {
        kjit_buffer_free(buffer);
    }
    return KJIT_OK;
}

static kjit_status read_dimensions(const json_t *header, const char *name, uint32_t out[3]) {
    const json_t *list = json_object_get(header, name);
    bool sound = json_array_size(list) >= 1 && json_array_size(list) <= 3;
    for (size_t i = 0; sound && i < json_array_size(list); i++) {
        json_int_t size = json_is_integer(json_array_get(list, i)) ? json_integer_value(json_array_get(list, i)) : -1;
        sound = size >= (i ? 1 : 0) && size <= UINT32_MAX;
        out[i] = (uint32_t)size;
    }
    return sound ? KJIT_OK : fail(KJIT_ERROR_REQUEST, "\"%s\" must be a list of one to three sizes", name);
}

static kjit_status read_argument(const json_t *value, Bytes payload, kjit_arg *arg) {
    size_t offset = (size_t)get_integer(value, "offset"), size = (size_t)get_integer(value, "size");
    if (json_object_get(value, "buffer")) {
        arg->kind = KJIT_ARG_BUFFER;
        return handle_find(handle_in(value, "buffer"), HANDLE_BUFFER, &arg->as.buffer);
    }
    if (json_is_null(value))
        *arg = (kjit_arg){KJIT_ARG_NULL, {0}};
    else if (json_is_real(value))
        *arg = kjit_float(json_real_value(value));
    else if (json_is_integer(value) || json_is_boolean(value))
        *arg = kjit_int(json_integer_value(value) + json_is_true(value));
    else if (size && offset <= payload.size && size <= payload.size - offset)
        *arg = kjit_struct(payload.data + offset, size);
    else
        return fail(KJIT_ERROR_TYPE, "an argument is a number, a boolean, null, a buffer or a range of the payload");
    return KJIT_OK;
}

// A checked kernel may touch any of the runner's buffers. The list lasts until the next call.
static const kjit_region *regions_for(const kjit_kernel *kernel) {
    static kjit_region *regions;
    if (!kernel->module->is_checked) return NULL;
    size_t count = 0;
    for (size_t place = 0; handle_next(&place, HANDLE_BUFFER);) count++;
    free(regions);
    kjit_region *region = regions = allocated(calloc(count + 1, sizeof *regions));
    const kjit_buffer *buffer;
    for (size_t place = 0; (buffer = handle_next(&place, HANDLE_BUFFER));)
        *region++ = (kjit_region){pointer_to(buffer->address), buffer->size, "a buffer"};
    return regions;
}

static kjit_status tensor_map(Frame *request, Frame *reply) {
    const json_t *shape = json_object_get(request->header, "shape");
    kjit_tensor_layout layout = {.array.kind = KJIT_ARG_BUFFER,
                                 .rank = json_array_size(shape),
                                 .swizzle = (uint32_t)get_integer(request->header, "swizzle")};
    TRY(handle_find(handle_in(request->header, "buffer"), HANDLE_BUFFER, &layout.array.as.buffer));
    for (size_t axis = 0; axis < KJIT_TENSOR_MAP_MAX_RANK; axis++) {
        layout.shape[axis] = (uint64_t)json_integer_value(json_array_get(shape, axis));
        layout.strides[axis] = json_integer_value(json_array_get(json_object_get(request->header, "strides"), axis));
        layout.box[axis] = (uint32_t)json_integer_value(json_array_get(json_object_get(request->header, "box"), axis));
    }
    reply->payload = (Bytes){allocated(calloc(1, sizeof(kjit_tensor_map))), sizeof(kjit_tensor_map)};
    return kjit_tensor_map_encode(&layout, (kjit_tensor_map *)reply->payload.data);
}

static kjit_status launch_described(Frame *request, Frame *reply) {
    static kjit_arg args[MAX_PARAMETERS + 1];
    const json_t *values = json_object_get(request->header, "args");
    size_t count = json_array_size(values) < COUNT(args) ? json_array_size(values) : COUNT(args);
    json_int_t shared = get_integer(request->header, "shared");
    kjit_launch_config config = {.shared_bytes = shared < 0 || shared > UINT32_MAX ? UINT32_MAX : (uint32_t)shared};
    kjit_kernel *kernel;
    TRY(handle_find(handle_in(request->header, "kernel"), HANDLE_KERNEL, &kernel));
    TRY(read_dimensions(request->header, "grid", config.grid));
    TRY(read_dimensions(request->header, "block", config.block));
    if (json_object_get(request->header, "cluster")) TRY(read_dimensions(request->header, "cluster", config.cluster));
    config.cooperative = get_flag(request->header, "cooperative");
    config.dependent = get_flag(request->header, "dependent");
    config.ordinary = get_flag(request->header, "ordinary");
    config.regions = regions_for(kernel);
    for (size_t i = 0; i < count; i++) TRY(read_argument(json_array_get(values, i), request->payload, &args[i]));
    return kjit_launch(kernel, &config, args, count);
}

static kjit_status launch_binary(Frame *request, Frame *reply) {
    static alignas(MAX_ARGUMENT_ALIGNMENT) char arguments[MAX_ARGUMENT_BYTES];
    LaunchFrame frame;
    kjit_kernel *kernel;
    if (request->payload.size < sizeof frame) return fail(KJIT_ERROR_REQUEST, "a launch frame is too short");
    memcpy(&frame, request->payload.data, sizeof frame);
    TRY(handle_find(frame.kernel, HANDLE_KERNEL, &kernel));
    if (request->payload.size - sizeof frame != kernel->argument_bytes)
        return fail(KJIT_ERROR_TYPE, "%s takes %zu bytes of arguments", kernel->name, kernel->argument_bytes);
    memcpy(arguments, request->payload.data + sizeof frame, kernel->argument_bytes);
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        if (kernel->parameters[i].kind != KJIT_PARAMETER_POINTER) continue;
        uint64_t handle;
        kjit_buffer *buffer;
        memcpy(&handle, arguments + kernel->offsets[i], sizeof handle);
        if (!handle) continue;
        TRY(handle_find(handle, HANDLE_BUFFER, &buffer));
        memcpy(arguments + kernel->offsets[i], &buffer->address, sizeof buffer->address);
    }
    kjit_launch_config config = {.shared_bytes = frame.shared_bytes,
                                 .cluster = {frame.cluster[0], frame.cluster[1], frame.cluster[2]},
                                 .cooperative = frame.flags & LAUNCH_COOPERATIVE,
                                 .dependent = frame.flags & LAUNCH_DEPENDENT,
                                 .ordinary = frame.flags & LAUNCH_ORDINARY,
                                 .regions = regions_for(kernel)};
    memcpy(config.grid, frame.grid, sizeof config.grid);
    memcpy(config.block, frame.block, sizeof config.block);
    TRY(check_config(kernel, &config));
    return launch_packed(kernel, DEVICE, &config, arguments);
}

static kjit_status unknown(Frame *request, Frame *reply) {
    return fail(KJIT_ERROR_REQUEST, "a runner has no operation \"%.100s\"", get_string_or(request->header, "op", ""));
}

typedef struct {
    const char *name;
    kjit_status (*run)(Frame *request, Frame *reply);
    bool replies;
} Operation;

static Operation operation_for(const json_t *header) {
    static const Operation operations[] = {
        {"launch", launch_described, false},
        {"free", free_handle, false},
        {"load", load, true},
        {"alloc", alloc, true},
        {"variable", variable, true},
        {"write", write_buffer, true},
        {"read", read_buffer, true},
        {"synchronize", synchronize, true},
        {"record", record, true},
        {"elapsed", elapsed, true},
        {"tensor_map", tensor_map, true},
    };
    if (!header) return (Operation){"launch", launch_binary, false};
    for (size_t i = 0; i < COUNT(operations); i++)
        if (equal(operations[i].name, get_string_or(header, "op", ""))) return operations[i];
    return (Operation){"", unknown, true};
}

static void keep_failure(kjit_status status) {
    if (!status || kept_failure) return;
    kept_failure = allocated(error_reply(status, kjit_error_message(), NULL));
    if (status == KJIT_ERROR_LAUNCH && (!api || api->wait_for_stream(DEVICE, NULL)))
        json_object_set_new(kept_failure, "fatal", json_true());
}

// Standard output is a file in memory, where kernels' printf gathers.
static void attach_output(json_t *header) {
    fflush(stdout);
    off_t size = lseek(STDOUT_FILENO, 0, SEEK_END);
    if (size <= 0) return;
    if (size > MAX_OUTPUT_BYTES) size = MAX_OUTPUT_BYTES;
    char *text = allocated(malloc((size_t)size));
    if (read_at(STDOUT_FILENO, text, (size_t)size, 0) && ftruncate(STDOUT_FILENO, 0) == 0)
        json_object_set_new(header, "output", json_lossy_string(text, (size_t)size));
    free(text);
}

static void send_reply(Frame *reply) {
    if (kept_failure) {
        frame_free(reply);
        reply->header = kept_failure;
        kept_failure = NULL;
    }
    attach_output(reply->header);
    if (frame_send(CHANNEL_FD, reply->header, reply->payload, NULL) != IO_OK || get_flag(reply->header, "fatal"))
        _exit(0);
    frame_free(reply);
}

static kjit_status open_device(const char *target) {
    int output = memory_file("kjit-output", "", 0);
    if (output < 0 || fcntl(output, F_SETFL, O_APPEND) != 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        return fail(KJIT_ERROR_SYSTEM, "the runner can't capture its output");
    memory_owner.api = api = device_api_for(target);
    return api ? api->wait_for_stream(DEVICE, NULL) : fail(KJIT_ERROR_REQUEST, "no device runs target %s", target);
}

int runner_main(const char *greeting) {
    fcntl(CHANNEL_FD, F_SETFL, 0); // the daemon had it non-blocking
    exit_on_hangup(CHANNEL_FD);
    Frame reply = {.header = allocated(json_loads(greeting, 0, NULL))};
    json_object_set_new(reply.header, "pid", json_integer(getpid()));
    watchdog_start((int)get_integer(reply.header, "kernel_timeout"));
    keep_failure(open_device(get_string_or(reply.header, "target", "")));
    if (kept_failure) json_object_set_new(kept_failure, "fatal", json_true());
    send_reply(&reply);

    static FrameReader reader = {.fd = CHANNEL_FD};
    for (Frame request; frame_receive(&reader, &request, NULL) == IO_OK; frame_free(&request)) {
        Operation operation = operation_for(request.header);
        if (operation.replies) reply.header = allocated(json_object());
        watchdog_enter();
        if (!kept_failure || operation.run == free_handle) keep_failure(operation.run(&request, &reply));
        watchdog_leave();
        if (operation.replies) send_reply(&reply);
    }
    _exit(0);
}
