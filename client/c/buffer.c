#include <stdlib.h>

#include "client/c/module.h"
#include "client/c/runner.h"
#include "protocol/dtype.h"
#include "protocol/error.h"

enum { CHUNK_BYTES = 16 << 20 };

static kjit_status new_buffer(kjit_buffer contents, kjit_buffer **out) {
    kjit_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) return fail_no_memory();
    *buffer = contents;
    if (buffer->runner) runner_hold(buffer->runner);
    if (buffer->module) atomic_fetch_add(&buffer->module->references, 1);
    *out = buffer;
    return KJIT_OK;
}

static kjit_status request_buffer(kjit_buffer contents, json_t *header, kjit_buffer **out) {
    Frame reply = {0};
    TRY(runner_call(contents.runner, header, (Bytes){0}, &reply));
    contents.handle = (uint64_t)get_integer(reply.header, "handle");
    contents.address = (uint64_t)get_integer(reply.header, "address");
    contents.size = (size_t)get_integer(reply.header, "size");
    frame_free(&reply);
    return new_buffer(contents, out);
}

kjit_status kjit_runner_alloc(kjit_runner *runner, size_t size, kjit_dtype dtype, kjit_buffer **zeroed) {
    json_t *header = json_pack("{s:s,s:I,s:s}", "op", "alloc", "size", (json_int_t)size, "dtype", dtype_name(dtype));
    return request_buffer((kjit_buffer){.runner = runner, .dtype = dtype}, header, zeroed);
}

kjit_status kjit_runner_upload(kjit_runner *runner, const void *data, size_t size, kjit_dtype dtype,
                               kjit_buffer **out) {
    kjit_buffer *buffer = NULL;
    TRY(kjit_runner_alloc(runner, size, dtype, &buffer));
    kjit_status status = kjit_buffer_write(buffer, 0, data, size);
    if (status)
        kjit_buffer_free(buffer);
    else
        *out = buffer;
    return status;
}

kjit_status variable_on_device(kjit_module *module, size_t index, int device, kjit_buffer **out) {
    const json_t *variable = json_array_get(json_object_get(module->reply.header, "variables"), index);
    kjit_buffer contents = {
        .runner = module->runner, .module = module, .name = get_string_or(variable, "name", ""), .device = device};
    if (module->runner)
        return request_buffer(
            contents,
            json_pack("{s:s,s:I,s:s}", "op", "variable", "module", (json_int_t)module->handle, "name", contents.name),
            out);
    void *loaded;
    TRY(module_on_device(module, device, &loaded));
    TRY(module->api->variable(device, loaded, get_string_or(variable, "symbol", ""), &contents.address,
                              &contents.size));
    return new_buffer(contents, out);
}

kjit_status kjit_module_variable(kjit_module *module, const char *name, kjit_buffer **out) {
    size_t index;
    int device = 0;
    TRY(find_by_name(module, "variables", name, &index));
    if (!module->runner) TRY(module->api->current_device(&device));
    return variable_on_device(module, index, device, out);
}

static kjit_status check_range(const kjit_buffer *buffer, size_t offset, size_t size) {
    if (offset <= buffer->size && size <= buffer->size - offset) return KJIT_OK;
    return fail(KJIT_ERROR_REQUEST, "%zu bytes at offset %zu don't fit in a buffer of %zu", size, offset, buffer->size);
}

static json_t *range_header(const char *operation, const kjit_buffer *buffer, size_t offset, size_t size) {
    return json_pack("{s:s,s:I,s:I,s:I}", "op", operation, "buffer", (json_int_t)buffer->handle, "offset",
                     (json_int_t)offset, "size", (json_int_t)size);
}

kjit_status kjit_buffer_read(kjit_buffer *buffer, size_t offset, void *data, size_t size) {
    TRY(check_range(buffer, offset, size));
    if (!buffer->runner) return buffer->module->api->read(buffer->device, buffer->address + offset, data, size);
    if (!size) return kjit_runner_synchronize(buffer->runner);
    for (size_t done = 0; done < size; done += CHUNK_BYTES) {
        size_t part = size - done < CHUNK_BYTES ? size - done : CHUNK_BYTES;
        Frame reply = {0};
        TRY(runner_call(buffer->runner, range_header("read", buffer, offset + done, part), (Bytes){0}, &reply));
        bool whole = reply.payload.size == part;
        if (whole) memcpy((char *)data + done, reply.payload.data, part);
        frame_free(&reply);
        if (!whole) return fail(KJIT_ERROR_SYSTEM, "the runner sent too few bytes");
    }
    return KJIT_OK;
}

kjit_status kjit_buffer_write(kjit_buffer *buffer, size_t offset, const void *data, size_t size) {
    TRY(check_range(buffer, offset, size));
    if (buffer->name) TRY(write_to_instances(buffer, offset, data, size));
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a buffer with no runner has a module
    if (!buffer->runner) return buffer->module->api->write(buffer->device, buffer->address + offset, data, size);
    for (size_t done = 0; done < size; done += CHUNK_BYTES) {
        Bytes part = {(char *)data + done, size - done < CHUNK_BYTES ? size - done : CHUNK_BYTES};
        TRY(runner_call(buffer->runner, range_header("write", buffer, offset + done, part.size), part, NULL));
    }
    return KJIT_OK;
}

size_t kjit_buffer_size(const kjit_buffer *buffer) { return buffer->size; }
uint64_t kjit_buffer_address(const kjit_buffer *buffer) { return buffer->address; }

void kjit_buffer_free(kjit_buffer *buffer) {
    if (!buffer) return;
    if (buffer->runner) runner_let_go(buffer->runner, buffer->handle);
    kjit_module_free(buffer->module);
    free(buffer);
}
