// Compiling, and the handles of modules and kernels.
#include "client/python/native/native.h"

#include "protocol/dtype.h"
#include "util/strings.h"

// A converter from a list of str. The caller frees the array, whose strings stay the list's.
static int read_strings(PyObject *list, const char ***out) {
    Py_ssize_t count = PyList_Size(list);
    *out = count < 0 ? NULL : (const char **)PyMem_Calloc((size_t)count + 1, sizeof **out);
    if (!*out && count >= 0) PyErr_NoMemory();
    for (Py_ssize_t i = 0; *out && i < count; i++)
        if (!PyArg_Parse(PyList_GetItem(list, i), "s", &(*out)[i])) return false;
    return *out != NULL;
}

PyObject *compile_module(PyObject *self, PyObject *arguments) {
    kjit_source source = {0};
    const char **lists[4] = {0};
    PyObject *runner;
    ModuleObject *module = NULL;
    if (PyArg_ParseTuple(arguments, "OzzzzO&O&O&O&:compile", &runner, &source.text, &source.path, &source.name,
                         &source.target, read_strings, &lists[0], read_strings, &lists[1], read_strings, &lists[2],
                         read_strings, &lists[3]))
        module = new_object(module_type);
    if (module) module->runner = Py_NewRef(runner);
    source.kernels = lists[0];
    source.flags = lists[1];
    source.include_dirs = lists[2];
    source.package_dirs = lists[3];
    kjit_runner *host = module && Py_IS_TYPE(runner, runner_type) ? ((RunnerObject *)runner)->runner : NULL;
    if (module &&
        !WITHOUT_GIL(host ? kjit_runner_load(host, &source, &module->module) : kjit_compile(&source, &module->module)))
        Py_CLEAR(module);
    if (module) module->on_local_gpu = !host && !equal(kjit_module_target(module->module), "cpu");
    for (size_t i = 0; i < COUNT(lists); i++) PyMem_Free((void *)lists[i]);
    return (PyObject *)module;
}

static void module_free(ModuleObject *self) {
    FREE_WITHOUT_GIL(kjit_module_free(self->module));
    Py_DECREF(self->runner);
    free_object(self);
}

static PyObject *module_key(ModuleObject *self, void *unused) { return text_from(kjit_module_key(self->module)); }
static PyObject *module_target(ModuleObject *self, void *unused) { return text_from(kjit_module_target(self->module)); }
static PyObject *module_log(ModuleObject *self, void *unused) { return text_from(kjit_module_log(self->module)); }

static PyObject *module_cache_hit(ModuleObject *self, void *unused) {
    return PyBool_FromLong(kjit_module_cache_hit(self->module));
}

static PyObject *module_binary(ModuleObject *self, void *unused) {
    size_t size;
    const char *data = kjit_module_binary(self->module, &size);
    return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
}

// Takes the item. Gives the list up when the item is NULL.
static PyObject *append(PyObject *list, PyObject *item) {
    if (!item || PyList_Append(list, item) != 0) Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *module_kernels(ModuleObject *self, void *unused) {
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && i < kjit_module_kernel_count(self->module); i++)
        names = append(names, text_from(kjit_kernel_name(kjit_module_kernel_at(self->module, i))));
    return names;
}

static PyObject *module_variable(ModuleObject *self, PyObject *argument) {
    const char *name;
    BufferObject *buffer = PyArg_Parse(argument, "s", &name) ? new_buffer(self) : NULL;
    if (buffer && !WITHOUT_GIL(kjit_module_variable(self->module, name, &buffer->buffer))) Py_CLEAR(buffer);
    return (PyObject *)buffer;
}

static PyGetSetDef module_attributes[] = {
    {"key", (getter)module_key},
    {"target", (getter)module_target},
    {"log", (getter)module_log},
    {"cache_hit", (getter)module_cache_hit},
    {"binary", (getter)module_binary},
    {"kernels", (getter)module_kernels},
    {0},
};
static PyMethodDef module_methods[] = {{"variable", (PyCFunction)module_variable, METH_O}, {0}};
static PyType_Slot module_slots[] = {
    {Py_tp_getset, module_attributes}, {Py_tp_methods, module_methods}, {Py_tp_dealloc, module_free}, {0}};
PyType_Spec MODULE_SPEC = {"kjit._native.Module", sizeof(ModuleObject), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           module_slots};

// A subclass may take more arguments, after the module and the name.
static PyObject *kernel_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    ModuleObject *owner;
    const char *name;
    kjit_kernel *kernel;
    PyObject *leading = PyTuple_GetSlice(arguments, 0, 2);
    bool found = leading && PyArg_ParseTuple(leading, "O!s", module_type, &owner, &name) &&
                 succeeded(kjit_module_kernel(owner->module, name, &kernel));
    Py_XDECREF(leading);
    KernelObject *self = found ? new_object(type) : NULL;
    if (!self) return NULL;
    self->owner = (ModuleObject *)Py_NewRef((PyObject *)owner);
    self->kernel = kernel;
    return (PyObject *)self;
}

static void kernel_free(KernelObject *self) {
    Py_DECREF(self->owner);
    free_object(self);
}

static PyObject *kernel_name(KernelObject *self, void *unused) { return text_from(kjit_kernel_name(self->kernel)); }

static PyObject *kernel_parameters(KernelObject *self, void *unused) {
    static const char *const kinds[] = {
        [KJIT_PARAMETER_SCALAR] = "scalar", [KJIT_PARAMETER_POINTER] = "pointer", [KJIT_PARAMETER_STRUCT] = "struct"};
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < kjit_kernel_parameter_count(self->kernel); i++) {
        const kjit_parameter *parameter = kjit_kernel_parameter(self->kernel, i);
        list = append(list, Py_BuildValue("sssznN", parameter->name, parameter->type, kinds[parameter->kind],
                                          parameter->dtype ? dtype_name(parameter->dtype) : NULL,
                                          (Py_ssize_t)parameter->size, PyBool_FromLong(parameter->is_const)));
    }
    return list;
}

static PyObject *kernel_resources(KernelObject *self, void *unused) {
    kjit_resources found;
    if (!succeeded(kjit_kernel_resources(self->kernel, 0, 0, &found))) return NULL;
#define FIGURE(name) #name, found.name
    return Py_BuildValue("{sisisisisisisisisd}", FIGURE(registers), FIGURE(spill_store_bytes), FIGURE(spill_load_bytes),
                         FIGURE(shared_bytes), FIGURE(local_bytes), FIGURE(max_threads), FIGURE(threads),
                         FIGURE(blocks_per_multiprocessor), FIGURE(occupancy));
}

static PyObject *kernel_ptx(KernelObject *self, PyObject *unused) {
    char *text = NULL;
    bool done = succeeded(kjit_kernel_ptx(self->kernel, &text));
    return take_text(done, text);
}

static PyObject *kernel_sass(KernelObject *self, PyObject *folders) {
    const char **package_dirs = NULL;
    char *text = NULL;
    bool done =
        read_strings(folders, &package_dirs) && WITHOUT_GIL(kjit_kernel_sass(self->kernel, package_dirs, &text));
    PyMem_Free((void *)package_dirs);
    return take_text(done, text);
}

static PyGetSetDef kernel_attributes[] = {
    {"name", (getter)kernel_name},
    {"_parameters", (getter)kernel_parameters},
    {"_resources", (getter)kernel_resources},
    {0},
};
static PyMethodDef kernel_methods[] = {
    {"_ptx", (PyCFunction)kernel_ptx, METH_NOARGS}, {"_sass", (PyCFunction)kernel_sass, METH_O}, {0}};
static PyType_Slot kernel_slots[] = {
    {Py_tp_new, kernel_new},
    {Py_tp_call, kernel_call},
    {Py_mp_subscript, kernel_configure},
    {Py_tp_getset, kernel_attributes},
    {Py_tp_methods, kernel_methods},
    {Py_tp_dealloc, kernel_free},
    {0},
};
PyType_Spec KERNEL_SPEC = {"kjit._native.Kernel", sizeof(KernelObject), 0, Py_TPFLAGS_BASETYPE, kernel_slots};
