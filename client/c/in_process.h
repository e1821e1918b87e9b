// All that the daemon may use of libkjit beyond kjit.h. A runner holds modules and buffers and launches with the same
// code as any client, and the daemon asks the same device tables which GPU is here.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/c/device/device.h"
#include "protocol/frame.h"

enum { MAX_PARAMETERS = 1024, MAX_ARGUMENT_BYTES = 32764, MAX_ARGUMENT_ALIGNMENT = 256 };

struct kjit_kernel {
    kjit_module *module;
    const char *name, *symbol;
    kjit_parameter *parameters;
    size_t *offsets; // of each parameter among the packed arguments
    size_t parameter_count, argument_bytes;
    uint64_t handle; // in the module's runner
    bool is_cooperative;
    struct Template *open; // for a template, which has no code
    _Atomic(void *) functions[MAX_DEVICES];
};

struct kjit_module {
    atomic_int references;
    Frame reply; // the daemon's description, which owns the strings, and the binary
    Bytes ptx;   // lies after the binary
    const DeviceApi *api;
    kjit_kernel *kernels;
    size_t kernel_count;
    kjit_runner *runner;
    uint64_t handle;
    pthread_mutex_t loading;
    void *loaded[MAX_DEVICES];
    bool is_checked;

    // What was asked of the daemon, to ask again for an instance or a struct's layout.
    json_t *request;
    char *text;

    // These lists only grow, so they are read without a lock.
    _Atomic(struct Template *) templates;
    _Atomic(struct Layout *) layouts;
    _Atomic(kjit_module *) instances;
    kjit_module *base, *next_instance; // of an instance that was compiled on first use
};

struct kjit_buffer {
    kjit_runner *runner; // NULL for a variable in this process
    kjit_module *module; // that a variable belongs to
    const char *name;    // a variable's
    uint64_t handle, address;
    size_t size;
    kjit_dtype dtype;
    int device;
};

// Takes the reply, whether or not it succeeds.
kjit_status module_from_reply(Frame *reply, kjit_module **module);

kjit_status module_on_device(kjit_module *module, int device, void **loaded);

// Launches in this process, on arguments that are already packed.
kjit_status launch_packed(kjit_kernel *kernel, int device, const kjit_launch_config *config, char *arguments);

// Fills in the dimensions left 0, and holds the launch to the limits that all GPUs share.
kjit_status check_config(const kjit_kernel *kernel, kjit_launch_config *config);
