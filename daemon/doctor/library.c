// Why a prebuilt library won't load or run here.
#include <errno.h>
#include <unistd.h>

#include "daemon/build/process.h"
#include "daemon/doctor/doctor.h"
#include "daemon/doctor/fatbin.h"
#include "daemon/doctor/missing_symbols.h"
#include "daemon/toolchain/target.h"

enum { MOST_REPORTED = 50, MOST_PRINTED = 8 };

#define REBUILD "rebuild it here (with pip: --no-binary :all: --no-build-isolation --no-cache-dir)"

typedef struct {
    Examined examined;
    Arena *arena;
    Loaded library;
    ProcessImage image;
    Strings missing_libraries, architectures;
    MissingSymbols symbols;
} Examination;

static bool check_processor(Examination *exam) {
    SharedObject own;
    if (!open_shared_object(exam->examined.task, OWN_PROGRAM, &own) ||
        own.elf.header.e_machine == exam->library.object.elf.header.e_machine)
        return true;
    add_problem(&exam->examined, "processor", "install the build for this machine's processor, or " REBUILD,
                "it was built for another kind of processor");
    return false;
}

static void check_python_names(Examination *exam) {
    Examined *examined = &exam->examined;
    const char *file = exam->library.name, *tag = text_after(exam->arena, file, ".cpython-3", "-t.");
    const char *minor = text_after(exam->arena, examined->python_version, "3.", ".");
    if (tag && minor && !equal(tag, minor))
        add_problem(examined, "python_version",
                    arena_format(exam->arena, "install its cp3%s wheel, or " REBUILD, minor),
                    "it was built for Python 3.%s, and this is Python %s", tag, examined->python_version);

    const char *module = arena_copy(exam->arena, file, strcspn(file, ".")), *other = NULL, *symbol;
    for (size_t index = 0; (symbol = next_symbol(&exam->library.object, SYMBOL_EXPORTED, &index));) {
        if (!starts_with(symbol, "PyInit_")) continue;
        other = symbol + strlen("PyInit_");
        bool is_version_from_load = strlen(module) == strlen(other) + 17 && starts_with(module, other); // NAME_HASH
        if (equal(other, module) || is_version_from_load) return;
    }
    if (other)
        add_problem(examined, "module_name", "rename the file, or write PYBIND11_MODULE(TORCH_EXTENSION_NAME, m)",
                    "it defines the module \"%s\", and Python will look in it for \"%s\"", other, module);
}

static void explain_missing_library(Examination *exam, const char *name) {
    Examined *examined = &exam->examined;
    const char *runtime = starts_with(name, "libcudart.so.") ? name + strlen("libcudart.so.") : NULL;
    bool is_of_torch = starts_with(name, "libtorch") || starts_with(name, "libc10");
    if (is_of_torch && !examined->torch_root)
        add_problem(examined, "torch_version", "install PyTorch, or name the interpreter that has it in KJIT_PYTHON",
                    "it needs %s, and this Python has no PyTorch", name);
    else if (examined->torch_root && !examined->torch_cuda && (runtime || (is_of_torch && strstr(name, "cuda"))))
        add_problem(examined, "cuda_version", "install a CUDA build of PyTorch",
                    "it needs %s, and PyTorch %s was built without CUDA", name, examined->torch_version);
    else if (runtime && examined->torch_cuda && major_version(runtime) != major_version(examined->torch_cuda))
        add_problem(examined, "cuda_version",
                    arena_format(exam->arena, "install its build for CUDA %d, or PyTorch's for CUDA %d, or " REBUILD,
                                 major_version(examined->torch_cuda), major_version(runtime)),
                    "it was built for CUDA %d (%s), and PyTorch %s for CUDA %s", major_version(runtime), name,
                    examined->torch_version, examined->torch_cuda);
    else if (is_of_torch)
        add_problem(examined, "torch_version", "install its build for this PyTorch, or " REBUILD,
                    "it needs %s, which PyTorch %s doesn't have", name, examined->torch_version);
    else
        add_problem(examined, "missing_library",
                    equal(name, "libcuda.so.1") ? "install the NVIDIA driver, or give the container the GPU"
                                                : "install it, or add its folder to LD_LIBRARY_PATH",
                    "it needs %s, which is not found", name);
}

static void check_dependencies(Examination *exam, const Loaded *parent, Strings *visited) {
    EACH(dependency, parent->dependencies) {
        const char *name = (*dependency)->name, *root = exam->examined.torch_root;
        if (strings_contain(*visited, name)) continue;
        ADD(exam->arena, visited, name);
        if (!(*dependency)->is_found) {
            ADD(exam->arena, &exam->missing_libraries, name);
            explain_missing_library(exam, name);
        } else if (!root ||
                   !path_below((*dependency)->path, root)) { // PyTorch has ways of its own to find what it needs
            check_dependencies(exam, *dependency, visited);
        }
    }
}

// A library gets its need of these from the compiler that built it, so building it again with that one changes nothing.
static const char *remedy_for_old(const Examination *exam, const char *library) {
    if (!starts_with_any(library, "libstdc++.so libgcc_s.so libgomp.so"))
        return "use a later release of that library, or " REBUILD;
    return arena_format(exam->arena,
                        "its compiler is newer than this process's %s: build it with an older one, as in CXX=g++-12, "
                        "or have Python load that compiler's own, as in LD_PRELOAD=$($CXX -print-file-name=%s)",
                        library, library);
}

static bool check_versions(Examination *exam) {
    Strings blamed = {0};
    EACH(need, exam->library.object.needed_versions) {
        const Loaded *provider = loaded_named(exam->image, need->library);
        if (!provider || !provider->is_found || !provider->object.defined_versions.count ||
            strings_contain(provider->object.defined_versions, need->version) || strings_contain(blamed, need->library))
            continue;
        ADD(exam->arena, &blamed, need->library);
        add_problem(&exam->examined, "system_library", remedy_for_old(exam, need->library),
                    "it needs version %s of %s, and %s is older", need->version, need->library, provider->path);
    }
    return !blamed.count;
}

static void explain_lack(Examination *exam, const MissingSymbol *example) {
    Examined *examined = &exam->examined;
    Arena *arena = exam->arena;
    int abi = examined->has_cxx11_abi;
    if (example->lack == LACKS_ABI)
        add_problem(examined, "cxx11_abi",
                    arena_format(arena, "install its cxx11abi%s wheel, or rebuild it with -D_GLIBCXX_USE_CXX11_ABI=%d",
                                 abi ? "TRUE" : "FALSE", abi),
                    "it was built %s the C++11 ABI, and PyTorch %s %s it", abi ? "without" : "with",
                    examined->torch_version, abi ? "with" : "without");
    if (example->lack == LACKS_LINK)
        add_problem(examined, "not_linked", arena_format(arena, "link it with %s", example->provider),
                    "it uses %s, and is not linked with it", example->provider);
    if (example->lack == LACKS_CUDA)
        add_problem(examined, "cuda_version", "install a CUDA build of PyTorch",
                    "it uses PyTorch's CUDA part, and PyTorch %s was built without CUDA", examined->torch_version);
    if (example->lack == LACKS_TORCH)
        add_problem(examined, "torch_version", "install its build for this PyTorch, or " REBUILD,
                    "it was built for another version of PyTorch than %s", examined->torch_version);
    if (example->lack == LACKS_PYTHON)
        add_problem(examined, "python_version", "install its build for this Python, or " REBUILD,
                    "it calls %s, which this Python doesn't have", example->symbol);
    if (example->lack == LACKS_OTHER)
        add_problem(examined, "undefined_symbol",
                    "add the source or library that defines it to the build, and check that the declaration matches "
                    "the definition, extern \"C\" included",
                    "nothing defines %s", example->demangled);
}

// Once a library is missing or too old, its symbols are missing too, and say no more.
static void check_symbols(Examination *exam, bool libraries_are_sound) {
    MissingSymbols all = find_missing_symbols(&exam->examined, &exam->library, exam->image, MOST_REPORTED);
    bool explained[LACK_KINDS] = {0};
    EACH(missing, all) {
        if (!libraries_are_sound &&
            (missing->lack == LACKS_OTHER || missing->lack == LACKS_CUDA || missing->lack == LACKS_LINK))
            continue;
        PUSH(exam->arena, &exam->symbols, *missing);
        if (!explained[missing->lack]) explain_lack(exam, missing);
        explained[missing->lack] = true;
    }
}

static void check_architectures(Examination *exam, const char *target) {
    if (!target && !client_variable(exam->examined.task, "KJIT_TARGET"))
        target = detected_target(exam->examined.task);
    else
        target = choose_target(exam->examined.task, target);
    if (!target || !starts_with(target, "sm_") || can_run_on(exam->architectures, target)) return;
    int number = (int)number_of_target(target);
    add_problem(&exam->examined, "gpu_architecture",
                arena_format(exam->arena, "rebuild it with TORCH_CUDA_ARCH_LIST=%d.%d", number / 10, number % 10),
                "it has GPU code for %s, and none of that runs on %s",
                strings_join(exam->arena, exam->architectures, ", "), target);
}

static const char *explanation(const Examination *exam) {
    const Examined *examined = &exam->examined;
    Text text = text_new(exam->arena);
    text_format(&text, "%s, with Python %s and PyTorch %s\n", exam->library.path,
                examined->python_version ? examined->python_version : "absent",
                examined->torch_root ? examined->torch_version : "absent");
    if (exam->architectures.count)
        text_format(&text, "GPU code: %s\n", strings_join(exam->arena, exam->architectures, ", "));
    for (size_t i = 0; i < exam->symbols.count && i < MOST_PRINTED; i++) {
        const MissingSymbol *missing = &exam->symbols.items[i];
        text_format(&text, "%smissing: %s\n", i ? "" : "\n", missing->demangled);
        if (missing->nearest) text_format(&text, "nearest: %s\n", missing->nearest);
    }
    if (exam->symbols.count > MOST_PRINTED) text_format(&text, "and %zu more\n", exam->symbols.count - MOST_PRINTED);
    write_problems(examined, &text);
    if (!json_array_size(examined->problems))
        text_format(&text, "\nNo problem found.%s\n",
                    strings_contain(exam->library.object.needed, "libc10.so") ? " Import torch before it." : "");
    return text.data;
}

static json_t *lossy(const char *text) { return text ? json_lossy_string(text, strlen(text)) : json_null(); }

static json_t *describe(const Examination *exam) {
    json_t *symbols = json_array();
    for (size_t i = 0; i < exam->symbols.count && i < MOST_REPORTED; i++) {
        const MissingSymbol *missing = &exam->symbols.items[i];
        json_array_append_new(symbols, json_pack("{s:o,s:o,s:o}", "symbol", lossy(missing->symbol), "demangled",
                                                 lossy(missing->demangled), "nearest", lossy(missing->nearest)));
    }
    return json_pack("{s:O,s:o,s:o,s:o,s:o}", "problems", exam->examined.problems, "missing_symbols", symbols,
                     "missing_libraries", strings_to_json(exam->missing_libraries), "architectures",
                     strings_to_json(exam->architectures), "explanation", lossy(explanation(exam)));
}

bool examine_library(Task *task, Frame *reply) {
    Examination exam = {.arena = task->arena};
    const char *path, *target;
    if (!read_examined(task, &exam.examined) || !read_text(task, task->request->frame.header, "path", &path) ||
        !read_text(task, task->request->frame.header, "target", &target) || (target && !choose_target(task, target)))
        return false;
    if (!path) return task_fail(task, KJIT_ERROR_REQUEST, "\"path\" is needed");
    path = client_path(task, path);
    if (access(path, R_OK) != 0) return task_fail(task, KJIT_ERROR_REQUEST, "can't read %s: %s", path, strerror(errno));
    exam.library = (Loaded){.name = base_name(path), .path = path, .is_found = true};
    if (!open_shared_object(task, path, &exam.library.object))
        return task_fail(task, KJIT_ERROR_REQUEST, "%s is not a 64-bit Linux library, or is cut short", path);
    if (check_processor(&exam)) {
        exam.image = load_process_image(&exam.examined, &exam.library);
        check_python_names(&exam);
        check_dependencies(&exam, &exam.library, &(Strings){0});
        check_symbols(&exam, check_versions(&exam) && !exam.missing_libraries.count);
    }
    exam.architectures = architectures_in(task->arena, gpu_code_of(&exam.library.object.elf));
    if (exam.architectures.count) check_architectures(&exam, target);
    reply->header = describe(&exam);
    return true;
}
