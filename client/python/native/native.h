// What the files of the extension module share. It keeps to the stable ABI of Python 3.10.
#pragma once

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "client/python/native/buffer_api.h"
#include "include/kjit.h"

typedef struct {
    PyObject_HEAD kjit_module *module;
    PyObject *runner;  // or None
    bool on_local_gpu; // so its launches have a stream
    bool is_checked;   // so they need their arrays' extents
    PyObject *weak_references;
} ModuleObject;

typedef struct {
    PyObject_HEAD ModuleObject *owner;
    kjit_kernel *kernel;
    bool is_template;
} KernelObject;

typedef struct {
    PyObject_HEAD kjit_runner *runner;
} RunnerObject;

typedef struct {
    PyObject_HEAD kjit_buffer *buffer;
    PyObject *origin; // its runner or module, which must stay open; or the buffer object that it wraps
} BufferObject;

extern PyType_Spec MODULE_SPEC, KERNEL_SPEC, LAUNCHER_SPEC, RUNNER_SPEC, BUFFER_SPEC;
extern PyTypeObject *module_type, *kernel_type, *launcher_type, *runner_type, *buffer_type;

// kjit._arrays.Traced: a value stands for one that a PyTorch graph will have later.
extern PyObject *traced_error;

// Raises the exception for a failure, unless one is already being raised.
bool succeeded(kjit_status status);
PyObject *exception_for(kjit_status status); // borrowed

// Every call into libkjit that may wait or lock goes through one of these, because its hooks take the GIL.
#define WITHOUT_GIL(call)                                                                                              \
    __extension__({                                                                                                    \
        PyThreadState *thread_ = PyEval_SaveThread();                                                                  \
        kjit_status status_ = (call);                                                                                  \
        PyEval_RestoreThread(thread_);                                                                                 \
        succeeded(status_);                                                                                            \
    })

// For destructors, which must leave a pending exception as it is.
#define FREE_WITHOUT_GIL(call)                                                                                         \
    do {                                                                                                               \
        PyObject *type_, *value_, *traceback_;                                                                         \
        PyErr_Fetch(&type_, &value_, &traceback_);                                                                     \
        if (!WITHOUT_GIL(((call), KJIT_OK))) PyErr_WriteUnraisable(NULL);                                              \
        PyErr_Restore(type_, value_, traceback_);                                                                      \
    } while (0)

void *new_object(PyTypeObject *type);
void free_object(void *object);
PyObject *text_from(const char *utf8);
PyObject *take_text(bool done, char *utf8); // frees it; NULL unless done
static inline PyObject *none_if(bool done) { return done ? Py_NewRef(Py_None) : NULL; }

// Calls a function of kjit._arrays, with one argument or, for NULL, none.
PyObject *call_helper(const char *name, PyObject *argument);

PyObject *call_python(const char *module, const char *name, const char *format, ...);

BufferObject *new_buffer(void *origin);
PyObject *compile_module(PyObject *self, PyObject *arguments);
PyObject *restore_module(PyObject *self, PyObject *bytes);
PyObject *encode_tensor_map(PyObject *self, PyObject *arguments);
PyObject *find_statics(PyObject *self, PyObject *arguments);
PyObject *flip_statics(PyObject *self, PyObject *arguments);
PyObject *locate_array(PyObject *self, PyObject *array);
PyObject *kernel_configure(PyObject *kernel, PyObject *configuration);
PyObject *kernel_call(PyObject *kernel, PyObject *arguments, PyObject *keywords);
