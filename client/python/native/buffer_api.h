// The buffer protocol, which Python's headers show to the stable ABI only from 3.11 on. Python 3.10 exports the same
// functions with the same struct, so declaring them here lets one binary serve it and every later version.
#pragma once

typedef struct {
    void *buf;
    PyObject *obj;
    Py_ssize_t len, itemsize;
    int readonly, ndim;
    char *format;
    Py_ssize_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;

enum { PyBUF_SIMPLE = 0, PyBUF_RECORDS_RO = 0x1c }; // the latter asks for the format, shape and strides

PyAPI_FUNC(int) PyObject_CheckBuffer(PyObject *object);
PyAPI_FUNC(int) PyObject_GetBuffer(PyObject *object, Py_buffer *view, int flags);
PyAPI_FUNC(int) PyBuffer_IsContiguous(const Py_buffer *view, char order);
PyAPI_FUNC(void) PyBuffer_Release(Py_buffer *view);
