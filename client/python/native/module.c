// Compiling, and the handles of modules and kernels.
#include "client/python/native/native.h"

#include <stdlib.h>
#include <structmember.h>

#include "protocol/dtype.h"
#include "util/strings.h"

static const char *const KINDS[] = {
    [KJIT_PARAMETER_SCALAR] = "scalar", [KJIT_PARAMETER_POINTER] = "pointer", [KJIT_PARAMETER_STRUCT] = "struct"};

// A converter from a list of str. The caller frees the array, whose strings stay the list's.
static int read_strings(PyObject *list, const char ***out) {
    Py_ssize_t count = PyList_Size(list);
    *out = count < 0 ? NULL : (const char **)PyMem_Calloc((size_t)count + 1, sizeof **out);
    if (!*out && count >= 0) PyErr_NoMemory();
    for (Py_ssize_t i = 0; *out && i < count; i++)
        if (!PyArg_Parse(PyList_GetItem(list, i), "s", &(*out)[i])) return false;
    return *out != NULL;
}

static void note_kind_of_launch(ModuleObject *self) {
    self->on_local_gpu = self->runner == Py_None && !equal(kjit_module_target(self->module), "cpu");
    self->is_checked = self->runner == Py_None && kjit_module_is_checked(self->module);
}

PyObject *restore_module(PyObject *self, PyObject *bytes) {
    char *data;
    Py_ssize_t size;
    ModuleObject *module = PyBytes_AsStringAndSize(bytes, &data, &size) == 0 ? new_object(module_type) : NULL;
    if (!module) return NULL;
    module->runner = Py_NewRef(Py_None);
    if (succeeded(kjit_module_restore(data, (size_t)size, &module->module)))
        note_kind_of_launch(module);
    else
        Py_CLEAR(module);
    return (PyObject *)module;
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
    if (module) note_kind_of_launch(module);
    for (size_t i = 0; i < COUNT(lists); i++) PyMem_Free((void *)lists[i]);
    return (PyObject *)module;
}

static void module_free(ModuleObject *self) {
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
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

static PyObject *module_templates(ModuleObject *self, void *unused) {
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && kjit_module_template_name(self->module, i); i++)
        names = append(names, text_from(kjit_module_template_name(self->module, i)));
    return names;
}

static PyObject *module_members(ModuleObject *self, PyObject *argument) {
    const char *type;
    const kjit_parameter *members;
    size_t count;
    if (!PyArg_Parse(argument, "s", &type) || !WITHOUT_GIL(kjit_struct_members(self->module, type, &count, &members)))
        return NULL;
    PyObject *list = PyList_New(0);
    for (const kjit_parameter *member = members; list && member < members + count; member++)
        list = append(list, Py_BuildValue("sssznNnn", member->name, member->type, KINDS[member->kind],
                                          member->dtype ? dtype_name(member->dtype) : NULL, (Py_ssize_t)member->size,
                                          PyBool_FromLong(member->is_const), (Py_ssize_t)member->offset,
                                          (Py_ssize_t)member->count));
    return list;
}

static PyObject *module_reduce(ModuleObject *self, PyObject *unused) {
    void *saved;
    size_t size;
    if (!succeeded(kjit_module_save(self->module, &size, &saved))) return NULL;
    PyObject *reduced = call_python("kjit._module", "reduced", "(y#)", saved, (Py_ssize_t)size);
    free(saved);
    return reduced;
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
    {"templates", (getter)module_templates},
    {0},
};
static PyMethodDef module_methods[] = {{"variable", (PyCFunction)module_variable, METH_O},
                                       {"members", (PyCFunction)module_members, METH_O},
                                       {"__reduce__", (PyCFunction)module_reduce, METH_NOARGS},
                                       {0}};
static PyMemberDef module_fields[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(ModuleObject, weak_references), READONLY}, {0}};
static PyType_Slot module_slots[] = {{Py_tp_members, module_fields},
                                     {Py_tp_getset, module_attributes},
                                     {Py_tp_methods, module_methods},
                                     {Py_tp_dealloc, module_free},
                                     {0}};
PyType_Spec MODULE_SPEC = {"kjit._native.Module", sizeof(ModuleObject), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           module_slots};

// A subclass may take more arguments, after the module and the name.
static PyObject *kernel_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    ModuleObject *owner;
    const char *name;
    kjit_kernel *kernel;
    PyObject *leading = PyTuple_GetSlice(arguments, 0, 2);
    bool found = leading && PyArg_ParseTuple(leading, "O!s", module_type, &owner, &name) &&
                 WITHOUT_GIL(kjit_module_kernel(owner->module, name, &kernel));
    Py_XDECREF(leading);
    KernelObject *self = found ? new_object(type) : NULL;
    if (!self) return NULL;
    self->owner = (ModuleObject *)Py_NewRef((PyObject *)owner);
    self->kernel = kernel;
    self->is_template = kjit_kernel_is_template(kernel);
    return (PyObject *)self;
}

static void kernel_free(KernelObject *self) {
    Py_DECREF(self->owner);
    free_object(self);
}

static PyObject *kernel_name(KernelObject *self, void *unused) { return text_from(kjit_kernel_name(self->kernel)); }

static PyObject *kernel_cache_hit(KernelObject *self, void *unused) {
    return PyBool_FromLong(kjit_module_cache_hit(kjit_kernel_module(self->kernel)));
}

static PyObject *kernel_cooperative(KernelObject *self, void *unused) {
    return PyBool_FromLong(kjit_kernel_is_cooperative(self->kernel));
}

static PyObject *kernel_parameters(KernelObject *self, void *unused) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < kjit_kernel_parameter_count(self->kernel); i++) {
        const kjit_parameter *parameter = kjit_kernel_parameter(self->kernel, i);
        list = append(list, Py_BuildValue("sssznN", parameter->name, parameter->type, KINDS[parameter->kind],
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
    {"cache_hit", (getter)kernel_cache_hit},
    {"cooperative", (getter)kernel_cooperative},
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
