// Each of PyTorch's tracers and dispatch modes switches on a dispatch key for its thread. libc10 is asked about those
// directly, since a Python call would add a fifth to a launch.
#include "client/python/native/tracing.h"

#include "util/strings.h"

static bool (*is_key_included)(uint16_t key); // NULL until PyTorch is imported
static uint16_t keys[3];
static _Thread_local bool is_untraced;

static bool find_torch(void) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("torch._C"))) return false;
    PyObject *torch = PyDict_GetItem(PyImport_GetModuleDict(), name);
    if (!torch) return true;
    PyObject *facts = call_helper("tracing_keys", torch), *keeper; // which is never released
    unsigned long long address;
    if (!facts || !PyArg_ParseTuple(facts, "OKHHH", &keeper, &address, &keys[0], &keys[1], &keys[2])) return false;
    is_key_included = (bool (*)(uint16_t))(uintptr_t)address;
    return true;
}

bool check_not_traced(void) {
    if (!is_key_included && !find_torch()) return false;
    for (size_t i = 0; is_key_included && i < COUNT(keys); i++) {
        if (!is_key_included(keys[i]) || is_untraced) continue;
        PyErr_SetNone(traced_error);
        return false;
    }
    return true;
}

PyObject *call_untraced(PyObject *self, PyObject *arguments) {
    PyObject *function, *values, *keywords;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &function, &PyTuple_Type, &values, &PyDict_Type, &keywords)) return NULL;
    bool was_untraced = is_untraced;
    is_untraced = true;
    PyObject *result = PyObject_Call(function, values, keywords);
    is_untraced = was_untraced;
    return result;
}
