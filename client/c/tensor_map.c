// Tensor maps. The driver answers any fault with "invalid argument", so the limits of cuTensorMapEncodeTiled, as cuda.h
// states them, are checked here first.
#include <inttypes.h>

#include "client/c/module.h"
#include "client/c/runner.h"
#include "protocol/dtype.h"
#include "protocol/error.h"

enum { UNIT_BYTES = 16, LONGEST_BOX_SIDE = 256, MOST_SHARED_BYTES = 227 << 10 };

#define refuse(...) fail(KJIT_ERROR_TYPE, "tensor map: " __VA_ARGS__)

// A stride of a dimension of one element means nothing, so it gets one that the driver takes.
static kjit_status check_dimensions(kjit_tensor_layout *layout, size_t element) {
    size_t last = layout->rank - 1;
    bool is_contiguous = true;
    for (size_t axis = 0; axis <= last; axis++) is_contiguous &= !layout->strides[axis];
    double span = (double)element;
    for (size_t axis = layout->rank; axis--;) {
        uint64_t size = layout->shape[axis];
        int64_t *stride = &layout->strides[axis];
        if (!size || size > UINT64_C(1) << 32)
            return refuse("dimension %zu has %" PRIu64 " elements, and must have 1 to 2^32", axis, size);
        if (is_contiguous || size == 1) *stride = span < 0x1p40 ? (int64_t)span : INT64_MAX;
        if (size == 1 && axis < last) *stride = UNIT_BYTES;
        if (axis == last && *stride != (int64_t)element)
            return refuse("the last dimension must be contiguous, and its stride is %" PRId64 " bytes", *stride);
        if (axis < last && (*stride < 0 || *stride % UNIT_BYTES || *stride >= INT64_C(1) << 40))
            return refuse("the stride of dimension %zu is %" PRId64
                          " bytes, and must be a multiple of 16 from 0 to 2^40",
                          axis, *stride);
        span *= (double)size;
    }
    return KJIT_OK;
}

static kjit_status check_box(const kjit_tensor_layout *layout, size_t element) {
    uint64_t bytes = element, row = (uint64_t)layout->box[layout->rank - 1] * element;
    for (size_t axis = 0; axis < layout->rank; axis++) {
        if (!layout->box[axis] || layout->box[axis] > LONGEST_BOX_SIDE)
            return refuse("the box has %u elements in dimension %zu, and must have 1 to 256", layout->box[axis], axis);
        bytes *= layout->box[axis];
    }
    uint32_t swizzle = layout->swizzle;
    if (swizzle && swizzle != 32 && swizzle != 64 && swizzle != 128)
        return refuse("the swizzle is 0, 32, 64 or 128 bytes, not %u", swizzle);
    if (row % UNIT_BYTES)
        return refuse("the box's last dimension is %" PRIu64 " bytes, and must be a multiple of 16", row);
    if (swizzle && row > swizzle)
        return refuse("the box's last dimension is %" PRIu64 " bytes, which is more than the swizzle of %u", row,
                      swizzle);
    if (bytes > MOST_SHARED_BYTES)
        return refuse("the box is %" PRIu64 " bytes, which is more than a block's shared memory", bytes);
    return KJIT_OK;
}

static kjit_status check_fit(const kjit_tensor_layout *layout, size_t element, const kjit_buffer *buffer) {
    double end = (double)element;
    for (size_t axis = 0; axis < layout->rank; axis++)
        end += (double)(layout->shape[axis] - 1) * (double)layout->strides[axis];
    return end <= (double)buffer->size
               ? KJIT_OK
               : refuse("the tensor spans %.0f bytes, and its buffer has %zu", end, buffer->size);
}

static kjit_status encode_in_runner(const kjit_tensor_layout *layout, const kjit_buffer *buffer, kjit_tensor_map *map) {
    json_t *shape = json_array(), *strides = json_array(), *box = json_array();
    for (size_t axis = 0; axis < layout->rank; axis++) {
        json_array_append_new(shape, json_integer((json_int_t)layout->shape[axis]));
        json_array_append_new(strides, json_integer(layout->strides[axis]));
        json_array_append_new(box, json_integer(layout->box[axis]));
    }
    Frame reply = {0};
    TRY(runner_call(buffer->runner,
                    json_pack("{s:s,s:I,s:o,s:o,s:o,s:i}", "op", "tensor_map", "buffer", (json_int_t)buffer->handle,
                              "shape", shape, "strides", strides, "box", box, "swizzle", (int)layout->swizzle),
                    (Bytes){0}, &reply));
    bool is_whole = reply.payload.size == sizeof *map;
    if (is_whole) memcpy(map, reply.payload.data, sizeof *map);
    frame_free(&reply);
    return is_whole ? KJIT_OK : fail(KJIT_ERROR_SYSTEM, "the runner sent no tensor map");
}

kjit_status kjit_tensor_map_encode(const kjit_tensor_layout *given, kjit_tensor_map *map) {
    kjit_tensor_layout layout = *given;
    const kjit_buffer *buffer = layout.array.kind == KJIT_ARG_BUFFER ? layout.array.as.buffer : NULL;
    if (!buffer && layout.array.kind != KJIT_ARG_ARRAY) return refuse("it takes an array or a buffer");
    kjit_array array = buffer
                           ? (kjit_array){pointer_to(buffer->address), buffer->dtype, KJIT_MEMORY_CUDA, buffer->device}
                           : layout.array.as.array;
    size_t element = dtype_size(array.dtype);
    if (!element || element > 8)
        return refuse("its elements have a known type of 1 to 8 bytes, not %s", dtype_name(array.dtype));
    if (!layout.rank || layout.rank > KJIT_TENSOR_MAP_MAX_RANK)
        return refuse("a tensor has 1 to 5 dimensions, not %zu", layout.rank);
    TRY(check_dimensions(&layout, element));
    TRY(check_box(&layout, element));
    if ((uintptr_t)array.data % UNIT_BYTES) return refuse("the tensor's address is not aligned to 16 bytes");
    if (buffer) TRY(check_fit(&layout, element, buffer));
    if (buffer && buffer->runner) return encode_in_runner(&layout, buffer, map);
    if (array.memory == KJIT_MEMORY_HOST || (buffer && buffer->module->api != &CUDA_DEVICE))
        return refuse("the tensor must be in the memory of an NVIDIA GPU, sm_90 or later");
    int device = array.device < 0 ? CUDA_DEVICE.device_of(array.data) : array.device;
    if (device < 0 || device >= MAX_DEVICES) return refuse("the tensor is not in an NVIDIA GPU's memory");
    return CUDA_DEVICE.encode_tensor_map(device, &array, &layout, map);
}
