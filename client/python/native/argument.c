#include "client/python/native/argument.h"

// Puts the parameter in front of the reason that is being raised.
static bool name_parameter(const kjit_kernel *kernel, size_t index, PyObject *value) {
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) return false;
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

static bool read_struct(PyObject *value, kjit_arg *arg, Py_buffer *buffer) {
    if (!PyObject_CheckBuffer(value)) {
        PyErr_SetString(PyExc_TypeError, "a struct is passed as a ctypes structure or a NumPy record");
        return false;
    }
    if (PyObject_GetBuffer(value, buffer, PyBUF_SIMPLE) != 0) return false;
    *arg = kjit_struct(buffer->buf, (size_t)buffer->len);
    return true;
}

static bool read_value(PyObject *value, const kjit_parameter *parameter, kjit_arg *arg, ArrayView *view) {
    if (value == Py_None) {
        arg->kind = KJIT_ARG_NULL;
        return true;
    }
    if (PyObject_TypeCheck(value, buffer_type)) {
        *arg = kjit_buffer_arg(((BufferObject *)value)->buffer);
        return true;
    }
    if (PyLong_Check(value) || PyFloat_CheckExact(value)) return read_number(value, parameter, arg);
    if (parameter->kind == KJIT_PARAMETER_SCALAR) return read_other_number(value, parameter, arg);
    if (parameter->kind == KJIT_PARAMETER_STRUCT) return read_struct(value, arg, &view->buffer);
    if (!array_open(value, view)) return false;
    *arg = view->is_address ? (kjit_arg){KJIT_ARG_ADDRESS, {.address = view->array.data}}
                            : (kjit_arg){KJIT_ARG_ARRAY, {.array = view->array}};
    return true;
}

bool argument_open(const kjit_kernel *kernel, size_t index, PyObject *value, kjit_arg *arg, ArrayView *view) {
    view->keeper = view->buffer.obj = NULL;
    return read_value(value, kjit_kernel_parameter(kernel, index), arg, view) || name_parameter(kernel, index, value);
}
