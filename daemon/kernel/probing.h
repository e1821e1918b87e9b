// Finds the kernels and signatures in what a GPU compiler makes.
//
// A binary doesn't hold its kernels' parameter types, so each kernel is named to the compiler inside a probe, whose
// mangled name spells out the signature. The names come from a best-effort reading of the source. The binary has the
// last word: a kernel that the reading missed costs a second run.
#pragma once

#include "daemon/kernel/backend.h"
#include "daemon/syntax/outline.h"
#include "daemon/toolchain/diagnostics.h"
#include "util/elf.h"

typedef struct {
    Tokens tokens;
    Items items;
    bool is_complete;
    bool names_std; // and doesn't bring its own
} Preview;

// `predefined` is the compiler's own macros, as directives.
Preview preview_source(Task *task, const KernelSource *source, const char *predefined);

typedef struct {
    bool succeeded;
    const char *log;
    Strings lowered; // for each name, the kernel's symbol and then its probe's
    Bytes binary;
} Probed;

typedef struct Prober {
    Task *task;
    const KernelSource *source;
    Items items;
    LoggedSource logged;
    const char *names_file; // where the log places errors in the names
    unsigned lines_per_name;

    // Fails only when the compiler can't be run.
    bool (*run)(struct Prober *self, Strings names, Product *product, Probed *out);
    bool (*is_entry)(const Elf64_Sym *symbol);
} Prober;

// Sets the product's "kernels" and "variables".
bool compile_with_probes(Prober *prober, Product *product, Probed *out);
