// All that the ladder needs to know of the files that it builds: their compilers, flags and architectures, and the
// PyTorch that they include. PyTorch's loader (daemon/extension/loader) and a compiler's command both come to this.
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
    Strings macros; // that nvcc defines in its pass for this target
} Architecture;

typedef struct {
    LIST(Architecture) list; // the images of the fast routes; those with a cubin come first
    Strings flags;           // that PyTorch's loader would add for nvcc or hipcc
    bool are_local;          // they are this machine's GPUs, so the fast routes leave out PTX
} Architectures;

// The flags of one kind of source, sorted for the fast routes.
typedef struct {
    Strings command; // of the `exact` route, without the source and the output
    Strings given;   // the user's part of that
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
    const char *name;
    LIST(Source) sources;
    Strings macros;       // that every file has before those of its flags
    Strings include_dirs; // that LOADERS_FOLDERS stands for after -I
    bool with_cuda, is_standalone;
    bool is_portable; // it must run on other machines
    bool is_launched; // by a compiler's own command, which nvcc's stages serve well unless it reads PyTorch's headers
    bool has_unasked_debugging; // only Python's own flags hold -g, so the build needn't name its folder
    bool is_compared;           // by `kjit check`, so g++ must see the bodies that PyTorch's build does
    bool is_reference;          // what that compares with, so nvcc itself runs, and kjit has no hand in its stages
    bool allows[ROUTE_COUNT];
    bool is_strict;              // KJIT_STRICT
    bool has_lazy_stages;        // kernels may be left for their first use
    const json_t *lazy_settings; // not NULL where a split file's may be too (extension/lazy/settings.h)
    DeviceCompiler device_compiler;

    Torch torch;
    HostCompiler compiler;
    HostFlags cpp_flags, cu_flags, foreign_flags;
    NvccFlags nvcc_flags;   // what NVRTC is told
    NvccPasses nvcc_passes; // without nvcc, it has the macros and version that one of NVRTC's release would have
    const char *nvcc;       // NULL unless its stages can be replayed for the fast routes
    Architectures architectures;
    CudaToolkit toolkit; // its identity is NULL when there is none
    const char *why_no_toolkit;
    const char *cuda_home;     // or NULL
    const char *fatbinary;     // the toolkit's program, or NULL
    Strings cuda_include_dirs; // for host code on the fast routes; nvcc's own come first
    Key installed_identity;    // of PyTorch, Python and CUDA
    Key device_identity;       // of nvcc or hipcc, with its stages' options. The user's macros and folders don't count.
} Project;

// Sets `allows`, `device_compiler` and `is_strict`, from the client's variables.
bool read_routes(Task *task, Project *project);

static inline const HostFlags *flags_of(const Project *project, const Source *source) {
    if (source->is_foreign) return &project->foreign_flags;
    return source->is_cuda ? &project->cu_flags : &project->cpp_flags;
}

bool has_cuda_sources(const Project *project);

// A source's own folder, then the user's include folders.
Strings source_roots(Arena *arena, const Project *project, const Source *source);

// Adds flags to a key with the roots' names taken out, so that a copied project still hits.
void key_add_relocated(Arena *arena, KeyBuilder *key, Strings flags, Strings roots);
