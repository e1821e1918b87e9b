// Where a Python array's elements lie.
#pragma once

#include "client/python/native/native.h"

#include "client/python/native/dlpack_api.h"

// How the objects of one type show their memory. The first way that is there is taken.
typedef struct {
    PyObject *type;
    const DLPackExchangeAPI *exchange;
    bool has_buffer;
    bool is_strided;      // a kjit.strided, which holds the array
    PyObject *is_negated; // array -> whether its sign is still to be turned; or None
    struct {
        size_t pointer, word; // places among the words of the object, and of what it points to there
        uint64_t mask;        // 0 where the place is not known
    } negation;
    PyObject *describe;       // array -> a DLPack capsule, or kjit._arrays.Description
    PyObject *current_stream; // device -> its framework's stream; None if the framework doesn't say
} ArrayKind;

typedef struct ArrayView {
    kjit_array array;
    const ArrayKind *kind;
    bool names_stream; // as __cuda_array_interface__ does
    bool is_address;   // a ctypes pointer, whose value is in array.data
    void *stream;      // that it names
    PyObject *keeper;  // holds the memory

    // Opening clears only what is above, which is few enough bytes to be quick.
    Py_buffer buffer;
    int32_t device_type; // DLPack's
    int rank;
    const int64_t *shape, *strides; // the latter may be NULL, for a contiguous array
    int64_t stride_unit;            // in bytes
    size_t bytes, element_bytes;
    struct ArrayView *next; // among a launch's
    const char *name;       // of its parameter
} ArrayView;

// Valid for good. NULL with an exception.
const ArrayKind *array_kind(PyObject *object);

// A quick way to know that an object is no other kind of argument.
extern const ArrayKind *latest_kind;
static inline bool is_latest_array_type(PyObject *object) {
    return latest_kind && latest_kind->exchange && latest_kind->type == (PyObject *)Py_TYPE(object);
}

// False with an exception. Whatever it returns, close the view.
bool array_open(PyObject *object, ArrayView *view);
void array_close(ArrayView *view);

// From its lowest address to past its highest.
kjit_region array_extent(const ArrayView *view);

// Like array_open, for contiguous host memory alone.
bool host_array_open(PyObject *object, ArrayView *view);

// The stream that orders the work on a GPU array. `known` is false when its framework keeps that to itself.
bool array_stream(const ArrayView *view, void **stream, bool *known);
