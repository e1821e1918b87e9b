// Each of PyTorch's tracers and dispatch modes switches on a dispatch key for its thread. The word that holds those is
// read in place, since even a call into libc10 for each key adds a tenth to a launch.
#include "client/python/native/tracing.h"

static _Thread_local struct {
    const uint64_t *keys; // NULL until PyTorch is imported
    uint64_t mask;
    bool is_untraced;
} thread;

static bool find_keys(void) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("torch._C"))) return false;
    PyObject *torch = PyDict_GetItem(PyImport_GetModuleDict(), name);
    if (!torch) return true;
    PyObject *facts = call_helper("tracing_keys", torch);
    unsigned long long address, mask;
    bool told = facts && PyArg_ParseTuple(facts, "KK", &address, &mask);
    Py_XDECREF(facts);
    if (!told) return false;
    thread.mask = mask;
    thread.keys = address ? (const uint64_t *)(uintptr_t)address : &thread.mask; // then every launch is dispatched
    return true;
}

bool check_not_traced(void) {
    if (!thread.keys && !find_keys()) return false;
    if (!thread.keys || !(*thread.keys & thread.mask) || thread.is_untraced) return true;
    PyErr_SetNone(traced_error);
    return false;
}

PyObject *call_untraced(PyObject *self, PyObject *arguments) {
    PyObject *function, *values, *keywords;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &function, &PyTuple_Type, &values, &PyDict_Type, &keywords)) return NULL;
    bool was_untraced = thread.is_untraced;
    thread.is_untraced = true;
    PyObject *result = PyObject_Call(function, values, keywords);
    thread.is_untraced = was_untraced;
    return result;
}
