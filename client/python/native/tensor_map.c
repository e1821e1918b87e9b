// The native half of kjit.tensor_map.
#include "client/python/native/array.h"

static bool read_sizes(PyObject *tuple, uint64_t sizes[KJIT_TENSOR_MAP_MAX_RANK]) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple) && i < KJIT_TENSOR_MAP_MAX_RANK && !PyErr_Occurred(); i++) {
        Py_ssize_t size = PyNumber_AsSsize_t(PyTuple_GetItem(tuple, i), NULL);
        sizes[i] = size < 0 ? 0 : (uint64_t)size;
    }
    return !PyErr_Occurred();
}

static bool describe_array(PyObject *array, ArrayView *view, kjit_tensor_layout *layout) {
    if (!array_open(array, view)) return false;
    layout->array = (kjit_arg){KJIT_ARG_ARRAY, {.array = view->array}};
    layout->rank = (size_t)view->rank;
    for (int axis = 0; axis < view->rank && axis < KJIT_TENSOR_MAP_MAX_RANK; axis++) {
        layout->shape[axis] = (uint64_t)view->shape[axis];
        layout->strides[axis] = view->strides ? view->strides[axis] * view->stride_unit : 0;
    }
    bool repeats_one_element =
        view->strides && view->bytes > view->element_bytes && array_extent(view).size == view->element_bytes;
    if (repeats_one_element)
        PyErr_SetString(PyExc_TypeError, "tensor map: the last dimension must be contiguous, and its stride is 0");
    return !repeats_one_element;
}

// Takes an array or a buffer, a buffer's shape, the box and the swizzle.
PyObject *encode_tensor_map(PyObject *self, PyObject *arguments) {
    PyObject *array, *shape, *box;
    int swizzle;
    uint64_t sides[KJIT_TENSOR_MAP_MAX_RANK] = {0};
    if (!PyArg_ParseTuple(arguments, "OO!O!i", &array, &PyTuple_Type, &shape, &PyTuple_Type, &box, &swizzle) ||
        !read_sizes(box, sides))
        return NULL;
    kjit_tensor_layout layout = {.rank = (size_t)PyTuple_Size(shape), .swizzle = (uint32_t)swizzle};
    for (int axis = 0; axis < KJIT_TENSOR_MAP_MAX_RANK; axis++)
        layout.box[axis] = sides[axis] > UINT32_MAX ? UINT32_MAX : (uint32_t)sides[axis];
    ArrayView view = {0};
    bool is_buffer = PyObject_TypeCheck(array, buffer_type);
    if (is_buffer) layout.array = kjit_buffer_arg(((BufferObject *)array)->buffer);
    bool done = is_buffer ? read_sizes(shape, layout.shape) : describe_array(array, &view, &layout);
    if (done && (size_t)PyTuple_Size(box) != layout.rank)
        done = PyErr_Format(PyExc_TypeError, "tensor map: the box has %zd dimensions, and the tensor %zu",
                            PyTuple_Size(box), layout.rank);
    kjit_tensor_map map;
    done = done && WITHOUT_GIL(kjit_tensor_map_encode(&layout, &map));
    array_close(&view);
    return done ? PyBytes_FromStringAndSize((const char *)&map, sizeof map) : NULL;
}
