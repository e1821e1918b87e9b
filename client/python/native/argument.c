#include "client/python/native/argument.h"

#include "protocol/dtype.h"
#include "util/strings.h"

typedef struct Nested {
    struct Nested *next;
    kjit_member *members;
    ArrayView views[];
} Nested;

// Those that are no fault of the argument's pass through as they are.
static bool is_arguments_fault(void) {
    return PyErr_ExceptionMatches(PyExc_Exception) && !PyErr_ExceptionMatches(PyExc_MemoryError) &&
           !PyErr_ExceptionMatches(traced_error) && !PyErr_ExceptionMatches(exception_for(KJIT_ERROR_SYSTEM));
}

// Puts the parameter in front of the reason that is being raised.
static bool name_parameter(const kjit_kernel *kernel, size_t index, PyObject *value) {
    if (!is_arguments_fault()) return false;
    PyObject *raised = PyErr_ExceptionMatches(PyExc_OverflowError) ? PyExc_OverflowError : PyExc_TypeError;
    PyObject *type, *reason, *traceback;
    PyErr_Fetch(&type, &reason, &traceback);
    PyObject *given = PyObject_GetAttrString((PyObject *)Py_TYPE(value), "__name__");
    const kjit_parameter *parameter = kjit_kernel_parameter(kernel, index);
    if (given)
        PyErr_Format(raised, "%s: argument %zu (%s%s%s) can't take this %U: %S", kjit_kernel_name(kernel), index + 1,
                     parameter->type, *parameter->name ? " " : "", parameter->name, given, reason ? reason : type);
    Py_XDECREF(given);
    Py_XDECREF(type);
    Py_XDECREF(reason);
    Py_XDECREF(traceback);
    return false;
}

static bool read_integer(PyObject *value, const kjit_parameter *parameter, kjit_arg *arg) {
    int overflow;
    *arg = (kjit_arg){KJIT_ARG_INT, {.integer = PyLong_AsLongLongAndOverflow(value, &overflow)}};
    if (!overflow) return true;
    bool wants_real = parameter->kind == KJIT_PARAMETER_SCALAR && parameter->dtype >= KJIT_FLOAT16;
    *arg = wants_real ? kjit_float(PyLong_AsDouble(value)) : kjit_uint(PyLong_AsUnsignedLongLong(value));
    if (!PyErr_Occurred()) return true;
    PyErr_SetString(PyExc_OverflowError, "it is out of range");
    return false;
}

static bool read_number(PyObject *value, const kjit_parameter *parameter, kjit_arg *arg) {
    if (PyLong_Check(value)) return read_integer(value, parameter, arg);
    *arg = kjit_float(PyFloat_AsDouble(value));
    return !PyErr_Occurred();
}

static bool read_other_number(PyObject *value, const kjit_parameter *parameter, kjit_arg *arg) {
    PyObject *number = call_helper("plain_number", value);
    bool read = number && read_number(number, parameter, arg);
    Py_XDECREF(number);
    return read;
}

static bool name_member(const char *name) {
    if (!is_arguments_fault()) return false;
    PyObject *type, *reason, *traceback;
    PyErr_Fetch(&type, &reason, &traceback);
    PyErr_Format(type == PyExc_OverflowError ? type : PyExc_TypeError, "member %s: %S", name, reason ? reason : type);
    Py_XDECREF(type);
    Py_XDECREF(reason);
    Py_XDECREF(traceback);
    return false;
}

static bool read_value(Holdings *holdings, PyObject *value, const kjit_parameter *parameter, kjit_arg *arg,
                       ArrayView *view);

static void hold(Holdings *holdings, ArrayView *view, const kjit_parameter *parameter) {
    view->next = NULL;
    view->name = parameter->name;
    *holdings->last = view;
    holdings->last = &view->next;
}

// For a view of what is no array. Takes the keeper.
static bool hold_object(Holdings *holdings, ArrayView *view, const kjit_parameter *parameter, PyObject *keeper) {
    *view = (ArrayView){.keeper = keeper};
    hold(holdings, view, parameter);
    return keeper;
}

static bool read_array(Holdings *holdings, PyObject *value, const kjit_parameter *parameter, kjit_arg *arg,
                       ArrayView *view) {
    bool opened = array_open(value, view);
    hold(holdings, view, parameter);
    arg->kind = view->is_address ? KJIT_ARG_ADDRESS : KJIT_ARG_ARRAY;
    arg->as.array = view->array; // an address lies where the data pointer does
    return opened;
}

static Nested *add_nested(Holdings *holdings, size_t count) {
    Nested *nested = PyMem_Calloc(1, sizeof *nested + count * (sizeof(ArrayView) + sizeof(kjit_member)));
    if (!nested) return (Nested *)PyErr_NoMemory();
    nested->members = (kjit_member *)(nested->views + count);
    nested->next = holdings->nested;
    return holdings->nested = nested;
}

static bool read_elements(Holdings *holdings, PyObject *value, const kjit_parameter *member, kjit_arg *arg,
                          ArrayView *view) {
    PyObject *list = call_python("kjit._structs", "elements_of", "(OnN)", value, (Py_ssize_t)member->count,
                                 PyBool_FromLong(member->kind == KJIT_PARAMETER_SCALAR));
    size_t count = hold_object(holdings, view, member, list) ? (size_t)PyList_Size(list) : 0;
    Nested *nested = list ? add_nested(holdings, count) : NULL;
    for (size_t i = 0; nested && i < count; i++)
        if (!read_value(holdings, PyList_GetItem(list, (Py_ssize_t)i), member, &nested->members[i].value,
                        &nested->views[i]))
            return false;
    if (nested) *arg = kjit_members(nested->members, count);
    return nested;
}

// `items` is a list of (name, value), or a tuple of values. One that is no member is left for libkjit to refuse.
static bool read_members(Holdings *holdings, PyObject *items, const kjit_parameter *parameter, kjit_arg *arg) {
    bool by_name = PyList_Check(items);
    size_t count = (size_t)PySequence_Size(items), known;
    const kjit_parameter *members;
    if (!WITHOUT_GIL(kjit_struct_members(holdings->module->module, parameter->type, &known, &members))) return false;
    if (!by_name && !(known && one_of(members->name, "x real")))
        return PyErr_Format(
            PyExc_TypeError,
            "only a vector takes a tuple; a struct takes a dict, a dataclass, a ctypes structure or a NumPy record");
    Nested *nested = add_nested(holdings, count);
    for (size_t i = 0; nested && i < count; i++) {
        kjit_member *given = &nested->members[i];
        PyObject *value = by_name ? NULL : PyTuple_GetItem(items, (Py_ssize_t)i);
        if (by_name &&
            !PyArg_ParseTuple(PyList_GetItem(items, (Py_ssize_t)i), "sO;a member's name is text", &given->name, &value))
            return false;
        size_t at = by_name ? 0 : i;
        while (by_name && at < known && !equal(members[at].name, given->name)) at++;
        if (at >= known || !members[at].size || (!by_name && count != known)) continue;
        if (!(members[at].count ? read_elements : read_value)(holdings, value, &members[at], &given->value,
                                                              &nested->views[i]))
            return name_member(members[at].name);
    }
    if (nested) *arg = kjit_members(nested->members, count);
    return nested;
}

static bool read_bytes(Holdings *holdings, PyObject *value, const kjit_parameter *parameter, kjit_arg *arg,
                       ArrayView *view) {
    hold_object(holdings, view, parameter, NULL);
    if (PyObject_GetBuffer(value, &view->buffer, PyBUF_SIMPLE) != 0) return false;
    *arg = kjit_struct(view->buffer.buf, (size_t)view->buffer.len);
    if (PyBytes_Check(value) || (size_t)view->buffer.len != parameter->size) return true;
    view->keeper = call_python("kjit._structs", "check_elements", "(OsO)", holdings->module, parameter->type, value);
    return view->keeper;
}

// The tensor's stream orders the launch, as that of any other array does.
static bool read_tensor_map(Holdings *holdings, PyObject *value, const kjit_parameter *parameter, kjit_arg *arg,
                            ArrayView *view) {
    PyObject *parts = call_helper("tensor_map_parts", value), *bytes, *array;
    if (!hold_object(holdings, view, parameter, parts) || !PyArg_ParseTuple(parts, "SO", &bytes, &array)) return false;
    *arg = kjit_struct(PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes));
    if (array == Py_None || PyObject_TypeCheck(array, buffer_type)) return true;
    kjit_arg unused;
    Nested *nested = add_nested(holdings, 1);
    return nested && read_array(holdings, array, parameter, &unused, nested->views);
}

static bool read_struct(Holdings *holdings, PyObject *value, const kjit_parameter *parameter, kjit_arg *arg,
                        ArrayView *view) {
    if (equal(parameter->type, "CUtensorMap_st")) return read_tensor_map(holdings, value, parameter, arg, view);
    if (PyObject_CheckBuffer(value)) return read_bytes(holdings, value, parameter, arg, view);
    PyObject *items =
        PyDict_Check(value) ? PyDict_Items(value) : call_python("kjit._structs", "members_of", "(O)", value);
    return hold_object(holdings, view, parameter, items) && read_members(holdings, items, parameter, arg);
}

static bool read_value(Holdings *holdings, PyObject *value, const kjit_parameter *parameter, kjit_arg *arg,
                       ArrayView *view) {
    if (value == Py_None) {
        arg->kind = KJIT_ARG_NULL;
        return true;
    }
    if (PyLong_CheckExact(value) || PyFloat_CheckExact(value)) return read_number(value, parameter, arg);
    if (PyObject_TypeCheck(value, buffer_type)) {
        *arg = kjit_buffer_arg(((BufferObject *)value)->buffer);
        return true;
    }
    if (PyLong_Check(value)) return read_number(value, parameter, arg);
    if (parameter->kind == KJIT_PARAMETER_SCALAR) return read_other_number(value, parameter, arg);
    return (parameter->kind == KJIT_PARAMETER_STRUCT ? read_struct : read_array)(holdings, value, parameter, arg, view);
}

void holdings_release(Holdings *holdings) {
    for (ArrayView *view = holdings->views; view; view = view->next) array_close(view);
    for (Nested *nested = holdings->nested, *next; nested; nested = next) {
        next = nested->next;
        PyMem_Free(nested);
    }
}

static bool type_of_number(PyObject *value, kjit_dtype *type) {
    if (PyFloat_CheckExact(value) || PyBool_Check(value)) {
        *type = PyBool_Check(value) ? KJIT_BOOL : KJIT_FLOAT32;
    } else if (PyLong_Check(value)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        *type = overflow > 0 ? KJIT_UINT64 : !overflow && number == (int32_t)number ? KJIT_INT32 : KJIT_INT64;
    } else {
        PyObject *name = call_helper("type_of_number", value);
        if (name) *type = dtype_named(PyUnicode_AsUTF8AndSize(name, NULL));
        Py_XDECREF(name);
        return name;
    }
    return true;
}

// Tensors, the commonest of arguments, are told first.
static inline bool read_argument(Holdings *holdings, const kjit_kernel *kernel, size_t index, PyObject *value,
                                 kjit_arg *arg, ArrayView *view) {
    const kjit_parameter *parameter = kjit_kernel_parameter(kernel, index);
    bool is_tensor = parameter->kind == KJIT_PARAMETER_POINTER && is_latest_array_type(value);
    return (is_tensor ? read_array(holdings, value, parameter, arg, view)
                      : read_value(holdings, value, parameter, arg, view)) ||
           name_parameter(kernel, index, value);
}

// The template's pointers are read first, and once: they are pointers in every instance.
static bool deduce(Holdings *holdings, kjit_kernel **kernel, PyObject *values, size_t count, kjit_arg *args,
                   ArrayView *views, bool *is_read) {
    kjit_dtype types[count + 1];
    for (size_t i = 0; i < count; i++) {
        PyObject *value = PyTuple_GetItem(values, (Py_ssize_t)i);
        is_read[i] = kjit_kernel_parameter(*kernel, i)->kind == KJIT_PARAMETER_POINTER;
        if (!(is_read[i] ? read_argument(holdings, *kernel, i, value, &args[i], &views[i])
                         : type_of_number(value, &types[i])))
            return false;
        if (is_read[i]) types[i] = kjit_arg_dtype(&args[i]);
    }
    return WITHOUT_GIL(kjit_kernel_deduce(*kernel, types, kernel));
}

bool read_arguments(Holdings *holdings, kjit_kernel **kernel, bool is_template, PyObject *values, size_t count,
                    kjit_arg *args, ArrayView *views) {
    bool is_read[count + 1];
    if (is_template && !deduce(holdings, kernel, values, count, args, views, is_read)) return false;
    if (is_template && kjit_kernel_parameter_count(*kernel) != count) return true; // libkjit words the refusal
    for (size_t i = 0; i < count; i++)
        if (!(is_template && is_read[i]) &&
            !read_argument(holdings, *kernel, i, PyTuple_GetItem(values, (Py_ssize_t)i), &args[i], &views[i]))
            return false;
    return true;
}
