#include "client/python/native/array.h"

#include "protocol/dtype.h"
#include "util/strings.h"

static const DLPackExchangeAPI *exchange_of(PyObject *type) {
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const DLPackExchangeAPI *api = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    while (api && api->header.version.major != DLPACK_MAJOR_VERSION) api = api->header.prev_api;
    return api && api->dltensor_from_py_object_no_sync ? api : NULL;
}

// Asking a tensor whether it is negated costs more than all else that a launch does with it. The answer is a bit among
// its dispatch keys. PyTorch tells the keys of this one tensor and the address of its C++ object, so finding those two
// values in memory shows where every tensor has them. Where they are not found, each tensor is asked.
static void find_negation(PyObject *tensor, ArrayKind *kind) {
    enum { OBJECT_WORDS = 4, IMPLEMENTATION_WORDS = 24 };
    PyObject *facts = call_helper("dispatch_keys", tensor);
    unsigned long long address, keys, mask;
    bool told = facts && PyArg_ParseTuple(facts, "KKK", &address, &keys, &mask);
    Py_XDECREF(facts);
    PyErr_Clear();
    const uint64_t *const *words = (const uint64_t *const *)tensor;
    size_t pointer = 0, word = 0;
    while (told && pointer < OBJECT_WORDS && (uintptr_t)words[pointer] != address) pointer++;
    if (!told || pointer == OBJECT_WORDS) return;
    while (word < IMPLEMENTATION_WORDS && words[pointer][word] != keys) word++;
    if (word == IMPLEMENTATION_WORDS) return;
    kind->negation.pointer = pointer, kind->negation.word = word, kind->negation.mask = mask;
}

// JAX's arrays have a buffer slot that fails on a GPU.
static PyObject *learn_kind(PyObject *object, PyObject *type) {
    PyObject *adapter = call_helper("adapter_for", object), *record = NULL;
    ArrayKind kind = {type};
    int is_real;
    if (adapter &&
        PyArg_ParseTuple(adapter, "OOOp", &kind.describe, &kind.current_stream, &kind.is_negated, &is_real)) {
        if (kind.is_negated != Py_None) find_negation(object, &kind);
        kind.is_strided = kind.describe == Py_None;
        kind.exchange = is_real ? exchange_of(type) : NULL;
        kind.has_buffer = PyObject_CheckBuffer(object) && !PyObject_HasAttrString(type, "__cuda_array_interface__");
        Py_INCREF(adapter);
        record = PyBytes_FromStringAndSize((const char *)&kind, sizeof kind);
    }
    Py_XDECREF(adapter);
    return record;
}

const ArrayKind *latest_kind;

const ArrayKind *array_kind(PyObject *object) {
    static PyObject *kinds; // type -> bytes of its ArrayKind; nothing leaves it
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (latest_kind && latest_kind->type == type) return latest_kind;
    if (!kinds && !(kinds = PyDict_New())) return NULL;
    PyObject *record = PyDict_GetItem(kinds, type);
    if (!record) {
        record = learn_kind(object, type); // the reference is kept, in case another thread replaces the entry
        if (!record || PyDict_SetItem(kinds, type, record) != 0) return NULL;
    }
    return latest_kind = (const ArrayKind *)PyBytes_AsString(record);
}

static bool refuse(const char *reason) {
    PyErr_SetString(PyExc_TypeError, reason);
    return false;
}

static inline kjit_dtype dtype_from(unsigned code, size_t bits) {
    static const kjit_dtype by_width[][5] = {
        // 8, 16, 32, 64 and 128 bits
        [kDLInt] = {KJIT_INT8, KJIT_INT16, KJIT_INT32, KJIT_INT64},
        [kDLUInt] = {KJIT_UINT8, KJIT_UINT16, KJIT_UINT32, KJIT_UINT64},
        [kDLFloat] = {[1] = KJIT_FLOAT16, KJIT_FLOAT32, KJIT_FLOAT64},
        [kDLBfloat] = {[1] = KJIT_BFLOAT16},
        [kDLComplex] = {[3] = KJIT_COMPLEX64, KJIT_COMPLEX128},
        [kDLBool] = {KJIT_BOOL},
        [kDLFloat8_e4m3fn] = {KJIT_FLOAT8_E4M3},
        [kDLFloat8_e5m2] = {KJIT_FLOAT8_E5M2},
    };
    size_t width = bits >= 8 && !(bits & (bits - 1)) ? (size_t)__builtin_ctzl(bits / 8) : SIZE_MAX;
    bool is_known = code < COUNT(by_width) && width < COUNT(by_width[0]) && by_width[code][width];
    return is_known ? by_width[code][width] : KJIT_OTHER_DTYPE;
}

static bool read_device(int32_t type, int device, ArrayView *view) {
    bool on_host = type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost;
    if (!on_host && type != kDLCUDA && type != kDLCUDAManaged && type != kDLROCM)
        return refuse("it is on a kind of device that kjit doesn't run on");
    view->device_type = type;
    view->array.memory = on_host ? KJIT_MEMORY_HOST : KJIT_MEMORY_CUDA;
    view->array.device = on_host ? 0 : device;
    return true;
}

static bool read_tensor(const DLTensor *tensor, ArrayView *view) {
    int64_t elements = 1;
    bool has_gaps = false;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        has_gaps |= tensor->strides && tensor->shape[axis] != 1 && tensor->strides[axis] != elements;
        elements *= tensor->shape[axis];
    }
    if (elements && has_gaps) view->array.has_gaps = true;
    if (elements && !tensor->data) return refuse("it has no memory of its own");
    DLDataType dtype = tensor->dtype;
    view->array.data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    view->array.dtype = dtype.lanes == 1 ? dtype_from(dtype.code, dtype.bits) : KJIT_OTHER_DTYPE;
    view->bytes = (size_t)elements * dtype.bits * dtype.lanes / 8;
    view->element_bytes = ((size_t)dtype.bits * dtype.lanes + 7) / 8;
    view->stride_unit = (int64_t)view->element_bytes;
    view->rank = tensor->ndim, view->shape = tensor->shape, view->strides = tensor->strides;
    return read_device(tensor->device.device_type, tensor->device.device_id, view);
}

// The capsule is left unconsumed, so its own destructor frees the tensor.
static bool read_capsule(PyObject *capsule, ArrayView *view) {
    if (PyCapsule_IsValid(capsule, "dltensor")) return read_tensor(PyCapsule_GetPointer(capsule, "dltensor"), view);
    const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed) return false;
    if (managed->version.major != DLPACK_MAJOR_VERSION) return refuse("it speaks a later version of DLPack");
    view->array.read_only = managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED);
    return read_tensor(&managed->dl_tensor, view);
}

static bool read_description(PyObject *description, ArrayView *view) {
    PyObject *address, *stream;
    const char *dtype;
    const char *shape, *strides; // of 64-bit integers
    Py_ssize_t bytes, element_bytes, shape_size, strides_size;
    int has_gaps, read_only, on_gpu;
    if (!PyArg_ParseTuple(description, "OsnpppOny#y#", &address, &dtype, &bytes, &has_gaps, &read_only, &on_gpu,
                          &stream, &element_bytes, &shape, &shape_size, &strides, &strides_size))
        return false;
    view->element_bytes = (size_t)element_bytes;
    view->stride_unit = 1;
    view->rank = (int)((size_t)shape_size / sizeof(int64_t));
    view->shape = (const int64_t *)shape, view->strides = strides_size ? (const int64_t *)strides : NULL;
    view->array = (kjit_array){.data = PyLong_AsVoidPtr(address), .dtype = dtype_named(dtype)};
    view->array.has_gaps = has_gaps;
    view->array.read_only = read_only;
    view->bytes = (size_t)bytes;
    view->names_stream = true;
    view->stream = PyLong_AsVoidPtr(stream);
    return !PyErr_Occurred() && read_device(on_gpu ? kDLCUDA : kDLCPU, -1, view);
}

// Formats are those of the struct module.
static bool read_buffer(const Py_buffer *buffer, ArrayView *view) {
    const char *format = buffer->format ? buffer->format + strspn(buffer->format, "@=<") : "B";
    view->is_address = !buffer->ndim && (*format == 'P' || *format == '&');
    if (!buffer->ndim && buffer->readonly) return refuse("it is a single value");
    unsigned code = one_of(format, "f d e")         ? kDLFloat
                    : one_of(format, "b h i l q n") ? kDLInt
                    : one_of(format, "B H I L Q N") ? kDLUInt
                    : one_of(format, "Zf Zd")       ? kDLComplex
                    : equal(format, "?")            ? kDLBool
                                                    : UINT_MAX;
    view->array = (kjit_array){.data = view->is_address ? *(void **)buffer->buf : buffer->buf,
                               .dtype = dtype_from(code, 8 * (size_t)buffer->itemsize),
                               .has_gaps = !PyBuffer_IsContiguous(buffer, 'C'),
                               .read_only = buffer->readonly};
    view->bytes = (size_t)buffer->len;
    view->element_bytes = (size_t)buffer->itemsize;
    view->stride_unit = 1;
    view->rank = buffer->ndim, view->shape = buffer->shape, view->strides = buffer->strides;
    return read_device(kDLCPU, 0, view);
}

static bool open_strided(PyObject *marker, ArrayView *view) {
    PyObject *array = PyObject_GetAttrString(marker, "array");
    bool opened = array && array_open(array, view);
    Py_XDECREF(array);
    view->array.has_gaps = false;
    return opened;
}

static bool check_sign(const ArrayKind *kind, PyObject *object) {
    if (kind->is_negated == Py_None) return true;
    const uint64_t *const *words = (const uint64_t *const *)object;
    if (kind->negation.mask && !(words[kind->negation.pointer][kind->negation.word] & kind->negation.mask)) return true;
    PyObject *answer = PyObject_CallFunctionObjArgs(kind->is_negated, object, NULL);
    Py_XDECREF(answer);
    return answer == Py_False || (answer && refuse("its negation is pending; call resolve_neg()"));
}

// The exchange table doesn't show PyTorch's lazy conjugation, so complex tensors take the slow way, which refuses it.
bool array_open(PyObject *object, ArrayView *view) {
    memset(view, 0, offsetof(ArrayView, buffer));
    view->buffer.obj = NULL;
    const ArrayKind *kind = view->kind = is_latest_array_type(object) ? latest_kind : array_kind(object);
    if (!kind || !check_sign(kind, object)) return false;
    if (kind->is_strided) return open_strided(object, view);
    if (kind->exchange) {
        DLTensor tensor;
        if (kind->exchange->dltensor_from_py_object_no_sync(object, &tensor) != 0) return false;
        if (tensor.dtype.code != kDLComplex) return read_tensor(&tensor, view);
    } else if (kind->has_buffer) {
        if (PyObject_GetBuffer(object, &view->buffer, PyBUF_RECORDS_RO) == 0) return read_buffer(&view->buffer, view);
        PyErr_Clear(); // NumPy has no format for bfloat16 and its like
    }
    view->keeper = PyObject_CallFunctionObjArgs(kind->describe, object, NULL);
    if (!view->keeper) return false;
    return PyCapsule_CheckExact(view->keeper) ? read_capsule(view->keeper, view) : read_description(view->keeper, view);
}

void array_close(ArrayView *view) {
    if (view->buffer.obj) PyBuffer_Release(&view->buffer);
    Py_XDECREF(view->keeper);
}

kjit_region array_extent(const ArrayView *view) {
    if (!view->strides || !view->bytes) return (kjit_region){view->array.data, view->bytes, view->name};
    int64_t lowest = 0, highest = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t reach = (view->shape[axis] - 1) * view->strides[axis] * view->stride_unit;
        *(reach < 0 ? &lowest : &highest) += reach;
    }
    return (kjit_region){(char *)view->array.data + lowest, (size_t)(highest - lowest) + view->element_bytes,
                         view->name};
}

PyObject *locate_array(PyObject *self, PyObject *array) {
    ArrayView view;
    PyObject *place = NULL;
    if (array_open(array, &view)) {
        kjit_region extent = array_extent(&view);
        place = Py_BuildValue("KKiN", (unsigned long long)(uintptr_t)extent.start, (unsigned long long)extent.size,
                              (int)view.array.dtype, PyBool_FromLong(view.array.has_gaps));
    }
    array_close(&view);
    return place;
}

bool host_array_open(PyObject *object, ArrayView *view) {
    if (!array_open(object, view)) return false;
    return (view->array.memory == KJIT_MEMORY_HOST && !view->array.has_gaps && !view->is_address) ||
           refuse("a copy needs contiguous host memory");
}

bool array_stream(const ArrayView *view, void **stream, bool *known) {
    const ArrayKind *kind = view->kind;
    *stream = view->stream;
    *known = view->names_stream || kind->exchange || kind->current_stream != Py_None;
    if (view->names_stream || !*known) return true;
    if (kind->exchange) return kind->exchange->current_work_stream(view->device_type, view->array.device, stream) == 0;
    PyObject *handle = PyObject_CallFunction(kind->current_stream, "i", view->array.device);
    if (handle) *stream = PyLong_AsVoidPtr(handle);
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}
