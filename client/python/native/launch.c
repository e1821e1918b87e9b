// kernel[grid, block](...) and kernel(..., grid=, block=).
#include "client/python/native/argument.h"

#include <structmember.h>

#include "client/python/native/tracing.h"

enum { GRID, BLOCK, SHARED, STREAM, CLUSTER, COOPERATIVE, DEPENDENT, SETTINGS };
static const char *const SETTING_NAMES[SETTINGS] = {"grid",    "block",       "shared",   "stream",
                                                    "cluster", "cooperative", "dependent"};

typedef struct {
    kjit_launch_config config;
    bool has_stream;
} Settings;

typedef struct {
    PyObject_HEAD KernelObject *kernel;
    PyObject *configuration; // as it was given
    Settings settings;
} LauncherObject;

static bool check_not_symbolic(PyObject *value) {
    PyObject *result = call_helper("refuse_symbolic", value);
    Py_XDECREF(result);
    return result;
}

static bool read_size(const KernelObject *self, const char *what, PyObject *value, uint32_t *out) {
    const char *name = kjit_kernel_name(self->kernel);
    if (!PyLong_CheckExact(value) && !check_not_symbolic(value)) return false;
    if (!PyLong_CheckExact(value) && !PyIndex_Check(value)) {
        PyErr_Format(PyExc_TypeError, "%s: %s takes integers, not %R", name, what, value);
        return false;
    }
    int overflow = 0;
    Py_ssize_t size =
        PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflow) : PyNumber_AsSsize_t(value, NULL);
    *out = (uint32_t)size;
    if (size >= 0 && size <= UINT32_MAX) return true;
    if (!PyErr_Occurred()) PyErr_Format(exception_for(KJIT_ERROR_LAUNCH), "%s: %s can't be %S", name, what, value);
    return false;
}

// libkjit reads a 0 in y or z as 1, so an empty extent is given to it in x.
static bool read_extent(const KernelObject *self, const char *what, PyObject *value, uint32_t out[3]) {
    if (PyLong_CheckExact(value) || !(PyTuple_Check(value) || PyList_Check(value)))
        return read_size(self, what, value, out);
    Py_ssize_t count = PySequence_Size(value);
    bool read = count >= 1 && count <= 3;
    if (!read)
        PyErr_Format(PyExc_TypeError, "%s: %s has one to three sizes, not %R", kjit_kernel_name(self->kernel), what,
                     value);
    for (Py_ssize_t axis = 0; read && axis < count; axis++) {
        PyObject *size = PySequence_GetItem(value, axis);
        read = size && read_size(self, what, size, &out[axis]);
        Py_XDECREF(size);
        if (!out[axis]) out[0] = 0;
    }
    return read;
}

static bool read_stream(PyObject *value, void **stream) {
    PyObject *handle = PyLong_CheckExact(value) ? Py_NewRef(value) : call_helper("stream_handle", value);
    if (handle) *stream = PyLong_AsVoidPtr(handle);
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}

static bool read_flag(PyObject *value, bool *flag) {
    int truth = value ? PyObject_IsTrue(value) : 0;
    *flag = truth > 0;
    return truth >= 0;
}

static bool read_attributes(const KernelObject *self, PyObject *const given[SETTINGS], kjit_launch_config *config) {
    if (given[CLUSTER] && given[CLUSTER] != Py_None) {
        if (!read_extent(self, "the cluster", given[CLUSTER], config->cluster)) return false;
        if (!config->cluster[0]) config->cluster[1] = 1; // so that libkjit refuses it, rather than see none
    }
    if (!read_flag(given[COOPERATIVE], &config->cooperative)) return false;
    config->ordinary = given[COOPERATIVE] && given[COOPERATIVE] != Py_None && !config->cooperative;
    return read_flag(given[DEPENDENT], &config->dependent);
}

static bool read_settings(const KernelObject *self, PyObject *const given[SETTINGS], Settings *settings) {
    if (!given[GRID] || !given[BLOCK]) {
        const char *name = kjit_kernel_name(self->kernel);
        PyErr_Format(PyExc_TypeError, "launch it as %s[grid, block](...), or with grid= and block=", name);
        return false;
    }
    PyObject *stream = given[STREAM] == Py_None ? NULL : given[STREAM];
    *settings = (Settings){.has_stream = stream != NULL};
    kjit_launch_config *config = &settings->config;
    return read_extent(self, "the grid", given[GRID], config->grid) &&
           read_extent(self, "the block", given[BLOCK], config->block) &&
           (!given[SHARED] || read_size(self, "shared memory", given[SHARED], &config->shared_bytes)) &&
           (!stream || read_stream(stream, &config->stream)) && read_attributes(self, given, config);
}

static bool is_on_gpu(const ArrayView *view) { return view->kind && view->array.memory != KJIT_MEMORY_HOST; }

// NULL and 1 both mean the legacy default stream.
static bool same_stream(const void *a, const void *b) { return a == b || ((uintptr_t)a | (uintptr_t)b) == 1; }

static bool wait_for(const KernelObject *self, int device, void *stream) {
    return WITHOUT_GIL(kjit_synchronize(self->owner->module, device, stream));
}

// Unless a stream was given, the first array's framework chooses it. An array whose work is ordered elsewhere is waited
// for, and then so is the kernel. One that hides its stream was made ready on the default stream by its export.
static bool launch_in_order(const KernelObject *self, kjit_kernel *kernel, Settings settings, const kjit_arg *args,
                            size_t count, const ArrayView *views) {
    bool chosen = settings.has_stream, must_finish = false;
    const ArrayView *previous = NULL;
    for (const ArrayView *view = views; view; view = view->next) {
        if (!is_on_gpu(view) || (previous && previous->kind == view->kind && !previous->names_stream)) continue;
        previous = view;
        void *stream;
        bool known;
        if (!array_stream(previous, &stream, &known)) return false;
        if (known && settings.has_stream) continue;
        if (!chosen) settings.config.stream = stream;
        chosen = true;
        bool elsewhere = !same_stream(stream, settings.config.stream);
        if (elsewhere && !wait_for(self, previous->array.device, stream)) return false;
        must_finish |= elsewhere || !known;
    }
    if (!chosen) {
        PyObject *ambient = call_helper("ambient_stream", NULL);
        bool read = ambient && read_stream(ambient, &settings.config.stream);
        Py_XDECREF(ambient);
        if (!read) return false;
    }
    return WITHOUT_GIL(kjit_launch(kernel, &settings.config, args, count)) &&
           (!must_finish || wait_for(self, previous->array.device, settings.config.stream));
}

static bool launch_checked(kjit_kernel *kernel, kjit_launch_config config, const kjit_arg *args, size_t count,
                           const ArrayView *views) {
    size_t most = 0, used = 0;
    for (const ArrayView *view = views; view; view = view->next) most++;
    kjit_region *regions = PyMem_Calloc(most + 1, sizeof *regions);
    if (!regions) return PyErr_NoMemory();
    for (const ArrayView *view = views; view; view = view->next)
        if (view->kind && view->array.data && !view->is_address) regions[used++] = array_extent(view);
    config.regions = regions;
    bool done = WITHOUT_GIL(kjit_launch(kernel, &config, args, count));
    PyMem_Free(regions);
    return done;
}

static PyObject *launch(const KernelObject *self, const Settings *settings, PyObject *values) {
    size_t count = (size_t)PyTuple_Size(values);
    kjit_kernel *kernel = self->kernel;
    if (count != kjit_kernel_parameter_count(kernel)) // libkjit words the refusal
        return none_if(succeeded(kjit_launch(kernel, &settings->config, NULL, count)));
    if (!check_not_traced()) return NULL;
    kjit_arg args[count + 1];
    ArrayView views[count + 1];
    Holdings holdings;
    holdings_start(&holdings, self->owner);
    bool done = read_arguments(&holdings, &kernel, self->is_template, values, count, args, views);
    if (done)
        done = self->owner->on_local_gpu ? launch_in_order(self, kernel, *settings, args, count, holdings.views)
               : self->owner->is_checked ? launch_checked(kernel, settings->config, args, count, holdings.views)
                                         : WITHOUT_GIL(kjit_launch(kernel, &settings->config, args, count));
    holdings_release(&holdings);
    return none_if(done);
}

static bool is_traced(const PyObject *result) {
    if (result || !PyErr_ExceptionMatches(traced_error)) return false;
    PyErr_Clear();
    return true;
}

// While PyTorch traces, or with fake tensors or symbolic sizes, a launch becomes an operator of PyTorch's.
static PyObject *or_traced(PyObject *result, PyObject *kernel, PyObject *configuration, PyObject *arguments,
                           PyObject *keywords) {
    if (!is_traced(result)) return result;
    return call_python("kjit._torch", "launch_traced", "(OOOO)", kernel, configuration, arguments,
                       keywords ? keywords : Py_None);
}

// Takes the settings from `first` on.
static bool read_keywords(const KernelObject *self, PyObject *keywords, size_t first, PyObject *given[SETTINGS]) {
    PyObject *name, *value;
    for (Py_ssize_t position = 0; keywords && PyDict_Next(keywords, &position, &name, &value);) {
        size_t i = first;
        while (i < SETTINGS && PyUnicode_CompareWithASCIIString(name, SETTING_NAMES[i]) != 0) i++;
        if (i == SETTINGS)
            return PyErr_Format(
                PyExc_TypeError, "%s%s cluster, cooperative and dependent, not %S", kjit_kernel_name(self->kernel),
                first ? "[grid, block, shared, stream] takes its arguments by position, and the keywords"
                      : " takes the keywords grid, block, shared, stream,",
                name);
        given[i] = value;
    }
    return true;
}

PyObject *kernel_call(PyObject *kernel, PyObject *arguments, PyObject *keywords) {
    KernelObject *self = (KernelObject *)kernel;
    PyObject *given[SETTINGS] = {0};
    Settings settings;
    bool read = read_keywords(self, keywords, GRID, given) && read_settings(self, given, &settings);
    return or_traced(read ? launch(self, &settings, arguments) : NULL, kernel, Py_None, arguments, keywords);
}

PyObject *kernel_configure(PyObject *kernel, PyObject *configuration) {
    KernelObject *self = (KernelObject *)kernel;
    PyObject *given[SETTINGS] = {0};
    Py_ssize_t count = PyTuple_Check(configuration) ? PyTuple_Size(configuration) : 0;
    for (Py_ssize_t i = 0; count <= CLUSTER && i < count; i++) given[i] = PyTuple_GetItem(configuration, i);
    Settings settings;
    LauncherObject *launcher = read_settings(self, given, &settings) ? new_object(launcher_type) : NULL;
    if (!launcher)
        return is_traced(NULL) ? call_python("kjit._torch", "configure_traced", "(OO)", kernel, configuration) : NULL;
    launcher->kernel = (KernelObject *)Py_NewRef(kernel);
    launcher->configuration = Py_NewRef(configuration);
    launcher->settings = settings;
    return (PyObject *)launcher;
}

static PyObject *launch_with_keywords(const LauncherObject *self, PyObject *arguments, PyObject *keywords) {
    Settings settings = self->settings;
    PyObject *given[SETTINGS] = {0};
    bool read =
        read_keywords(self->kernel, keywords, CLUSTER, given) && read_attributes(self->kernel, given, &settings.config);
    return read ? launch(self->kernel, &settings, arguments) : NULL;
}

static PyObject *launcher_call(LauncherObject *self, PyObject *arguments, PyObject *keywords) {
    PyObject *result =
        keywords ? launch_with_keywords(self, arguments, keywords) : launch(self->kernel, &self->settings, arguments);
    return or_traced(result, (PyObject *)self->kernel, self->configuration, arguments, keywords);
}

static void launcher_free(LauncherObject *self) {
    Py_DECREF(self->kernel);
    Py_DECREF(self->configuration);
    free_object(self);
}

static PyMemberDef launcher_fields[] = {
    {"_kernel", T_OBJECT_EX, offsetof(LauncherObject, kernel), READONLY},
    {"_configuration", T_OBJECT_EX, offsetof(LauncherObject, configuration), READONLY},
    {0}};
static PyType_Slot launcher_slots[] = {
    {Py_tp_members, launcher_fields},
    {Py_tp_doc, "A kernel with its grid and block. Call it with the kernel's arguments."},
    {Py_tp_call, launcher_call},
    {Py_tp_dealloc, launcher_free},
    {0},
};
PyType_Spec LAUNCHER_SPEC = {"kjit._native.Launcher", sizeof(LauncherObject), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION,
                             launcher_slots};
