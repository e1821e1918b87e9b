// A PyTorch extension, as the "load" operation describes it (docs/extensions.md). The request is parsed here, once:
// nothing else below daemon/extension reads it.
#pragma once

#include "daemon/build/step.h"
#include "daemon/toolchain/cuda_toolkit.h"
#include "daemon/toolchain/host_compiler.h"
#include "daemon/toolchain/nvcc/passes.h"
#include "daemon/toolchain/nvcc_flags.h"
#include "daemon/toolchain/torch_install.h"

typedef enum { ROUTE_LEAN, ROUTE_FULL, ROUTE_EXACT, ROUTE_COUNT } Route;
extern const char *const ROUTE_NAMES[ROUTE_COUNT];

// What compiles a device half. With DEVICE_EITHER, kjit chooses for each file.
typedef enum { DEVICE_EITHER, DEVICE_NVRTC, DEVICE_NVCC } DeviceCompiler;

typedef struct {
    const char *target;
    bool wants_cubin, wants_ptx;
    Strings macros; // that nvcc defines in its pass for this target; see study_nvcc
} Architecture;

typedef struct {
    LIST(Architecture) list; // the images of the fast routes; those with a cubin come first
    Strings flags;           // that PyTorch's loader would add for nvcc or hipcc
    bool are_local;          // they are this machine's GPUs, so the fast routes leave out PTX
} Architectures;

// The flags of one kind of source, sorted for the fast routes.
typedef struct {
    HostCompiler compiler;
    Strings macros;
    Strings include_dirs; // the user's, from -I and CPATH, which are searched before PyTorch's
    Strings late_dirs;    // from -isystem and CPLUS_INCLUDE_PATH, which are searched after them
    Strings dialect;      // those that change what headers mean: -std, -f, -m
    Strings others;       // -O, -g and -W
    bool optimised, debug;
    const char *why_exact; // why only `exact` can take them, or NULL
    Key account;           // of what the compiler makes of those that kjit can't sort; else empty
} HostFlags;

typedef struct {
    const char *path;
    Bytes text;
    const char *preamble; // not NULL for load_inline's sources, whose files may not hold the text
    bool is_cuda;
    bool is_foreign; // by its name it is neither CUDA nor C++, but assembly, say
} Source;

typedef struct {
    const char *name, *build_dir;
    const char *output; // the library's path, or NULL for one in the build folder
    Strings gpus;       // the targets of the client's GPUs, where it knows them
    LIST(Source) sources;
    Strings cflags, cuda_cflags, ldflags, dlink_flags, include_dirs; // as given
    bool with_cuda, is_standalone;
    bool is_portable;           // it must run on other machines
    bool has_unasked_debugging; // only Python's own flags hold -g, so the build needn't name its folder
    bool is_compared;           // by `kjit check`, so g++ must see the bodies that PyTorch's build does
    bool limits_python_api;
    bool allows[ROUTE_COUNT];
    bool warms_full;      // the "warm" operation precompiles for that route too
    bool is_strict;       // KJIT_STRICT
    bool is_lazy;         // kernels may be left for their first use; only the "load" operation sets it
    bool has_lazy_stages; // likewise, in the files that nvcc has whole
    DeviceCompiler device_compiler;

    Torch torch;
    HostCompiler compiler;
    HostFlags cpp_flags, cu_flags, foreign_flags;
    NvccFlags nvcc_flags; // what NVRTC is told
    NvccPasses
        nvcc_passes;  // without nvcc, study_nvcc sets the macros and version that one of NVRTC's release would have
    const char *nvcc; // NULL unless its stages can be replayed for the fast routes
    Architectures architectures;
    CudaToolkit toolkit; // its identity is NULL when there is none
    const char *why_no_toolkit;
    const char *cuda_home;     // or NULL
    const char *fatbinary;     // the toolkit's program, or NULL
    Strings cuda_include_dirs; // for host code on the fast routes; nvcc's own come first
    Key installed_identity;    // of PyTorch, Python and CUDA
} Extension;

bool read_extension(Task *task, Extension *extension);

static inline const HostFlags *flags_of(const Extension *extension, const Source *source) {
    if (source->is_foreign) return &extension->foreign_flags;
    return source->is_cuda ? &extension->cu_flags : &extension->cpp_flags;
}

bool has_cuda_sources(const Extension *extension);

// A source's own folder, then the user's include folders.
Strings source_roots(Arena *arena, const Extension *extension, const Source *source);

// Adds flags to a key with the roots' names taken out, so that a copied project still hits.
void key_add_relocated(Arena *arena, KeyBuilder *key, Strings flags, Strings roots);

// Adds an entry's inputs to a product's, as they lie below the roots that the entry was found for.
void inherit_inputs(Arena *arena, Product *product, const json_t *inputs, Strings roots);
