// Binds thin functions with the real pybind11, so that conversions, overloads, signatures and errors are its own.
#include <kjit/thin_module.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "slots.h"

namespace kjit::thin {
namespace {

using py::detail::function_call;
using py::detail::function_record;
using py::detail::make_caster;

struct Converter {
    void *(*load)(Slots &slots, py::handle source, bool convert); // null when the object doesn't fit
    py::handle (*cast)(void *value);
    const char *name;
    const std::type_info *const *name_types; // one for each "%" in the name
};

template <class Value> struct Conversions {
    static void *load(Slots &slots, py::handle source, bool convert) {
        auto &caster = slots.add<make_caster<Value>>();
        return caster.load(source, convert) ? &py::detail::cast_op<Value &>(caster) : nullptr;
    }
    static py::handle cast(void *value) {
        return make_caster<Value>::cast(std::move(*static_cast<Value *>(value)), py::return_value_policy::move, {});
    }
    static constexpr auto name = make_caster<Value>::name;
    static constexpr auto name_types = name.types();
};

#define CONVERTER(...)                                                                                                 \
    {Conversions<__VA_ARGS__>::load, Conversions<__VA_ARGS__>::cast, Conversions<__VA_ARGS__>::name.text,              \
     Conversions<__VA_ARGS__>::name_types.data()},
const Converter CONVERTERS[] = {KJIT_OPERATOR_TYPES(CONVERTER) KJIT_PYTHON_ONLY_TYPES(CONVERTER)};

struct Binding {
    Function function;
    bool translates_errors, releases_gil;
};

// Collects a call's results. It holds the released GIL, as results can't be converted without it.
struct PythonResults final : Receiver {
    const Function &function;
    std::optional<py::gil_scoped_release> released;
    py::object result;
    size_t count = 0;

    explicit PythonResults(const Function &called) : function(called) {}

    void receive(void *value) override {
        released.reset();
        py::handle item = CONVERTERS[function.result_types[count]].cast(value);
        if (!item) throw py::error_already_set();
        if (function.returns_tuple && !count) result = py::tuple(function.result_count);
        if (function.returns_tuple)
            PyTuple_SET_ITEM(result.ptr(), count++, item.ptr());
        else
            result = py::reinterpret_steal<py::object>(item);
    }
};

py::handle call_bound(function_call &call) {
    const auto &binding = *static_cast<const Binding *>(call.func.data[0]);
    const Function &function = binding.function;
    Slots slots;
    void *arguments[MAX_VALUES];
    for (size_t i = 0; i < function.parameter_count; i++) {
        arguments[i] = CONVERTERS[function.parameter_types[i]].load(slots, call.args[i], call.args_convert[i]);
        if (!arguments[i]) return PYBIND11_TRY_NEXT_OVERLOAD;
    }
    PythonResults results(function);
    auto run = [&] { function.call(function.callable, arguments, results); };
    if (binding.releases_gil) results.released.emplace();
    try {
        if (binding.translates_errors)
            torch::wrap_pybind_function(run)();
        else
            run();
    } catch (...) {
        results.released.reset();
        throw;
    }
    results.released.reset();
    return function.result_count ? results.result.release() : py::none().release();
}

// A signature in pybind11's own notation.
struct Signature {
    std::string text;
    std::vector<const std::type_info *> types;

    void add_list(const unsigned char *codes, size_t count, const char *before, const char *after) {
        for (size_t i = 0; i < count; i++) {
            const Converter &converter = CONVERTERS[codes[i]];
            text.append(i ? ", " : "").append(before).append(converter.name).append(after);
            for (const auto *type = converter.name_types; *type; type++) types.push_back(*type);
        }
    }

    explicit Signature(const Function &function) : text("(") {
        add_list(function.parameter_types, function.parameter_count, "{", "}");
        text += function.returns_tuple ? ") -> tuple[" : function.result_count ? ") -> " : ") -> None";
        add_list(function.result_types, function.result_count, "", "");
        text += function.returns_tuple ? "]" : "";
        types.push_back(nullptr);
    }
};

template <class Attribute> void apply(const Attribute &attribute, function_record *record) {
    py::detail::process_attribute<Attribute>::init(attribute, record);
}

void apply_option(const Option &option, Binding &binding, function_record *record) {
    const Argument &given = option.argument;
    py::arg argument = py::arg(given.name).noconvert(!given.converts).none(given.takes_none);
    if (option.kind == Option::DOCSTRING) apply(py::doc(given.name), record);
    if (option.kind == Option::KEYWORDS_ONLY) apply(py::kw_only(), record);
    if (option.kind == Option::POSITIONS_ONLY) apply(py::pos_only(), record);
    if (option.kind == Option::RELEASE_GIL) binding.releases_gil = true;
    if (option.kind != Option::ARGUMENT) return;
    if (given.default_value)
        apply(py::arg_v(argument, py::reinterpret_borrow<py::object>(given.default_value)), record);
    else
        apply(argument, record);
}

struct BoundFunction : py::cpp_function {
    BoundFunction(py::module_ &module, const char *name, Binding *binding, const Option *options) {
        auto record = make_function_record();
        record->impl = call_bound;
        record->data[0] = binding;
        record->nargs_pos = static_cast<uint16_t>(binding->function.parameter_count);
        py::object earlier = py::getattr(module, name, py::none());
        apply(py::name(name), record.get());
        apply(py::scope(module), record.get());
        apply(py::sibling(earlier), record.get());
        for (; options->kind != Option::END; options++) apply_option(*options, *binding, record.get());
        Signature signature(binding->function);
        initialize_generic(std::move(record), signature.text.c_str(), signature.types.data(),
                           binding->function.parameter_count);
    }
};

bool fill_module(PyObject *module, void (*fill)(Module &)) {
    try {
        py::detail::get_internals();
        Module thin{module};
        fill(thin);
        return true;
    } catch (py::error_already_set &error) {
        py::raise_from(error, PyExc_ImportError, "initialization failed");
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_ImportError, error.what());
    }
    return false;
}

} // namespace

_object *to_python(unsigned char type, void *value) { return CONVERTERS[type].cast(value).ptr(); }
_object *to_python(None) { return py::none().release().ptr(); }

void set_attribute(_object *module, const char *name, _object *value) {
    py::setattr(module, name, py::reinterpret_steal<py::object>(value));
}

void bind(_object *object, const char *name, const Function &function, bool translates_errors, const Option *options) {
    auto module = py::reinterpret_borrow<py::module_>(object);
    module.add_object(name, BoundFunction(module, name, new Binding{function, translates_errors, false}, options),
                      true);
}

// A module starts as this pybind11's own would. From version 3 that is in two phases, which leave sys.modules alone.
_object *create_module(const char *name, void (*fill)(Module &)) {
#if PYBIND11_VERSION_MAJOR >= 3
    struct Definition : PyModuleDef {
        void (*fill)(Module &);
    };
    int (*execute)(PyObject *) = [](PyObject *module) {
        return fill_module(module, static_cast<Definition *>(PyModule_GetDef(module))->fill) ? 0 : -1;
    };
    auto *slots = new PyModuleDef_Slot[2]{{Py_mod_exec, reinterpret_cast<void *>(execute)}};
    return PyModuleDef_Init(new Definition{{PyModuleDef_HEAD_INIT, name, nullptr, 0, nullptr, slots}, fill});
#else
    auto *definition = new PyModuleDef{PyModuleDef_HEAD_INIT, name, nullptr, -1};
    auto module = py::reinterpret_steal<py::object>(PyModule_Create(definition));
    return module && fill_module(module.ptr(), fill) ? module.release().ptr() : nullptr;
#endif
}

} // namespace kjit::thin
