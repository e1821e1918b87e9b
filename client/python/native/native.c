// kjit._native: its functions and types, libkjit's hooks, and errors as exceptions.
#include "client/python/native/native.h"

#include <stdlib.h>

#include "client/python/native/tracing.h"
#include "util/strings.h"

PyTypeObject *module_type, *kernel_type, *launcher_type, *runner_type, *buffer_type;
PyObject *traced_error;
static PyObject *exceptions[KJIT_ERROR_INTERRUPTED + 1];

PyObject *text_from(const char *utf8) { return PyUnicode_DecodeUTF8(utf8, (Py_ssize_t)strlen(utf8), "replace"); }

PyObject *take_text(bool done, char *utf8) {
    PyObject *text = done ? text_from(utf8) : NULL;
    free(utf8);
    return text;
}

PyObject *exception_for(kjit_status status) {
    return exceptions[status < COUNT(exceptions) && exceptions[status] ? status : KJIT_ERROR_SYSTEM];
}

bool succeeded(kjit_status status) {
    if (PyErr_Occurred()) return false; // from a signal's handler
    if (!status) return true;
    PyObject *type = exception_for(status), *message = text_from(kjit_error_message());
    PyObject *error = status == KJIT_ERROR_COMPILE
                          ? PyObject_CallFunction(type, "NNN", message, text_from(kjit_error_log()),
                                                  text_from(kjit_error_diagnostics()))
                          : PyObject_CallFunction(type, "N", message);
    if (error) PyErr_SetObject(type, error);
    Py_XDECREF(error);
    return false;
}

void *new_object(PyTypeObject *type) { return PyType_GenericAlloc(type, 0); }

void free_object(void *object) {
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

PyObject *call_helper(const char *name, PyObject *argument) {
    static PyObject *helpers;
    if (!helpers && !(helpers = PyImport_ImportModule("kjit._arrays"))) return NULL;
    PyObject *function = PyObject_GetAttrString(helpers, name);
    PyObject *result = function ? PyObject_CallFunctionObjArgs(function, argument, NULL) : NULL;
    Py_XDECREF(function);
    return result;
}

PyObject *call_python(const char *module, const char *name, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *home = arguments ? PyImport_ImportModule(module) : NULL;
    PyObject *function = home ? PyObject_GetAttrString(home, name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(home);
    Py_XDECREF(arguments);
    return result;
}

// Puts a function where a reader of the class finds it, and leaves the class's C slot as it is. torch.compile can
// trace only the function, and every other call stays as fast as C.
static PyObject *show_method(PyObject *self, PyObject *arguments) {
    PyObject *type, *name, *function;
    if (!PyArg_ParseTuple(arguments, "O!UO", &PyType_Type, &type, &name, &function)) return NULL;
    PyObject *members = PyObject_GenericGetDict(type, NULL);
    bool done = members && PyDict_SetItem(members, name, function) == 0;
    Py_XDECREF(members);
    PyType_Modified((PyTypeObject *)type);
    return none_if(done);
}

// What a signal's handler raises stays pending until the call returns.
static bool is_interrupted(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool interrupted = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return interrupted;
}

// Through sys.stdout and sys.stderr, which a notebook replaces.
static void print(const char *text, bool is_notice) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *decoded = text_from(text);
    if (decoded) (is_notice ? PySys_FormatStderr : PySys_FormatStdout)("%U", decoded);
    Py_XDECREF(decoded);
    PyGILState_Release(state);
}

// An exception that is pending, or that a signal raises meanwhile, ends the request.
static bool show_progress(const char *bar) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *value, *traceback, *shown = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyDict_GetItemString(PyImport_GetModuleDict(), "IPython"))
        shown = call_python("kjit._notebook.builds", "show_progress", "(N)", bar ? text_from(bar) : Py_BuildValue(""));
    if (type) PyErr_Restore(type, value, traceback);
    bool is_shown = shown == Py_True;
    Py_XDECREF(shown);
    PyGILState_Release(state);
    return is_shown;
}

static PyObject *request(PyObject *self, PyObject *argument) {
    const char *header;
    char *reply = NULL;
    bool answered = PyArg_Parse(argument, "s", &header) && WITHOUT_GIL(kjit_request(header, &reply));
    return take_text(answered, reply);
}

static bool find_exceptions(void) {
    static const char *const names[COUNT(exceptions)] = {
        [KJIT_ERROR_SYSTEM] = "Error",
        [KJIT_ERROR_COMPILE] = "CompileError",
        [KJIT_ERROR_LAUNCH] = "LaunchError",
        [KJIT_ERROR_NOT_FOUND] = "NotFoundError",
    };
    exceptions[KJIT_ERROR_TYPE] = PyExc_TypeError;
    exceptions[KJIT_ERROR_OVERFLOW] = PyExc_OverflowError;
    PyObject *errors = PyImport_ImportModule("kjit._errors");
    bool found = errors;
    for (size_t i = 0; found && i < COUNT(names); i++)
        if (names[i]) found = (exceptions[i] = PyObject_GetAttrString(errors, names[i]));
    Py_XDECREF(errors);
    PyObject *helpers = found ? PyImport_ImportModule("kjit._arrays") : NULL;
    traced_error = helpers ? PyObject_GetAttrString(helpers, "Traced") : NULL;
    Py_XDECREF(helpers);
    return traced_error;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef functions[] = {{"compile", compile_module, METH_VARARGS},
                                      {"restore", restore_module, METH_O},
                                      {"request", request, METH_O},
                                      {"encode_tensor_map", encode_tensor_map, METH_VARARGS},
                                      {"find_statics", find_statics, METH_VARARGS},
                                      {"flip_statics", flip_statics, METH_VARARGS},
                                      {"locate_array", locate_array, METH_O},
                                      {"show_method", show_method, METH_VARARGS},
                                      {"call_untraced", call_untraced, METH_VARARGS},
                                      {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kjit._native", "libkjit for Python.", -1, functions};
    kjit_set_hooks(&(kjit_hooks){.interrupted = is_interrupted, .print = print, .progress = show_progress});
    PyObject *module = PyModule_Create(&definition);
    if (module && find_exceptions() && PyModule_AddStringConstant(module, "VERSION", KJIT_VERSION) == 0 &&
        add_type(module, &MODULE_SPEC, &module_type) && add_type(module, &KERNEL_SPEC, &kernel_type) &&
        add_type(module, &LAUNCHER_SPEC, &launcher_type) && add_type(module, &RUNNER_SPEC, &runner_type) &&
        add_type(module, &BUFFER_SPEC, &buffer_type))
        return module;
    Py_XDECREF(module);
    return NULL;
}
