// One source file of an extension, on its way to an object and its device code.
#pragma once

#include "daemon/compile/routes/verdict.h"
#include "daemon/compile/spec/project.h"
#include "daemon/compile/split/host_half.h"

// In the linker's order, where the first copy of a function counts. Without NDEBUG, pybind11's read a member that other
// files' objects may lack.
typedef enum {
    HELPER_PYBIND11_NDEBUG,
    HELPER_MODULES,
    HELPER_OPERATORS,
    HELPER_VARIABLES,
    HELPER_PYBIND11,
    HELPER_LAZY,
    HELPER_COUNT
} Helper;

// One module of device code.
typedef struct {
    Bytes code;
    Strings host_names, device_names;
    bool is_recipe; // the code is still to be compiled (device/recipe.h)
} Image;

// A source as one pass of a compiler sees it.
typedef struct {
    Tokens tokens;
    Strings included; // the user's headers
    Installed *installed;
} Pass;

// A rung of the ladder. Headers and splitting are chosen separately; with neither shortcut it is `exact`.
typedef enum { THIN_BINDINGS, REAL_BINDINGS, REAL_HEADERS } HeaderChoice;
typedef struct {
    HeaderChoice headers; // the first two are over an excerpt
    bool is_split;        // else nvcc has the whole of a .cu file
    bool has_nvcc_host;   // nvcc has the host half, as it has the host code of a file that is not split
    Tokens more_types;    // that the excerpt must define
} Plan;

static inline bool uses_nvcc_on_host(const Plan *plan) { return !plan->is_split || plan->has_nvcc_host; }

// What an attempt that ended in BUILT has made.
typedef struct {
    Key id;
    CacheEntry *object;
    bool needs_helper[HELPER_COUNT];
    bool has_stubs, is_nvccs;
    LIST(Image) images;
    LIST(const CacheEntry *) modules; // that the images were packed from
    const char *device_compiler;      // "nvrtc", "nvcc" or "hipcc"; NULL if there is no device code
    const char *device_log;
    Reason why_not_nvrtc;   // of a device half that kjit chose to give to nvcc
    bool could_be_lazy;     // its kernels were compiled, though a lazy build might have left them
    Reason missing_include; // the source names something that only kjit's headers give it
} Built;

typedef struct {
    const Project *project;
    const Source *source;
    Strings roots;
    size_t namesakes;         // earlier sources with the same file name
    Strings shared_templates; // see HostOptions
    Product reading;          // only its inputs and transience
    Pass host_pass;
    bool has_torch;
    bool reaches_tensor;  // else its headers are few, and need no excerpt
    HostHalf host;        // of a C++ source, or one that is not split, all its tokens
    size_t excerpt_bytes; // of the latest attempt
    Failure last_failure; // likewise

    Plan plan;
    Route route;
    Reason reason; // why it took no faster plan
    Built built;
} Unit;
typedef LIST(Unit) Units;

// Builds by the first plan that can take it.
bool build_unit(Task *task, void *unit);

// The same, but for `exact`. A decline has no reason where the fast plans have nothing to give.
Verdict build_unit_quickly(Task *task, Unit *unit);
