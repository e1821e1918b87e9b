/* kjit: GPU kernels from source to running.
 *
 * Every function may be called from any thread. None exits or aborts: a failure is a status, and kjit_error_message()
 * says why. Results come through the last parameter, which is left alone on failure. Start each struct from {0}; its
 * reserved members must stay zero. Objects may be freed in any order, and each free accepts NULL. */
#ifndef KJIT_H
#define KJIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJIT_VERSION "0.1.0"
#define KJIT_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum {
    KJIT_OK,
    KJIT_ERROR_SYSTEM,    /* the daemon, a driver, a file or memory */
    KJIT_ERROR_REQUEST,   /* a bad target, setting, size or handle */
    KJIT_ERROR_COMPILE,   /* the source or its flags */
    KJIT_ERROR_LAUNCH,    /* the device refused a kernel, or the kernel faulted */
    KJIT_ERROR_TYPE,      /* an argument doesn't fit its parameter */
    KJIT_ERROR_OVERFLOW,  /* a number is outside its parameter's range */
    KJIT_ERROR_NOT_FOUND, /* no kernel or variable has that name */
    KJIT_ERROR_INTERRUPTED
} kjit_status;

/* These describe the calling thread's latest failure, and stay valid until its next. */
KJIT_API const char *kjit_error_message(void);
KJIT_API const char *kjit_error_log(void); /* the compiler's whole output, or "" */
/* A JSON array of {file, line, column, severity, message, hint}, which may be empty. */
KJIT_API const char *kjit_error_diagnostics(void);

/* Optional ways into the host program. Set them before any other call. */
typedef struct {
    bool (*interrupted)(void);                       /* asked while waiting; true gives the call up */
    void (*print)(const char *text, bool is_notice); /* notices, else a runner's printf; default: stderr, stdout */
    void *reserved[4];
} kjit_hooks;
KJIT_API void kjit_set_hooks(const kjit_hooks *hooks);

/* ---- Compiling ---- */

typedef struct kjit_module kjit_module;
typedef struct kjit_kernel kjit_kernel; /* belongs to its module */

/* Give `text` or `path`. All else is optional. Lists end in NULL. */
typedef struct {
    const char *text;
    const char *path;
    const char *name;           /* what diagnostics call the source */
    const char *target;         /* "sm_90", "cpu"...; default: KJIT_TARGET, then the current device */
    const char *const *kernels; /* template instances, such as "scale<float>"; plain kernels are found unasked */
    const char *const *flags;   /* as for nvcc */
    const char *const *include_dirs;
    const char *const *package_dirs; /* Python folders whose NVIDIA wheels are preferred to a toolkit */
    void *reserved[8];
} kjit_source;

/* Starts the daemon if need be. Initialises no GPU: a module is loaded at its first launch. */
KJIT_API kjit_status kjit_compile(const kjit_source *source, kjit_module **module);
KJIT_API void kjit_module_free(kjit_module *module);

KJIT_API bool kjit_module_cache_hit(const kjit_module *module);
KJIT_API const char *kjit_module_key(const kjit_module *module);
KJIT_API const char *kjit_module_target(const kjit_module *module);
KJIT_API const char *kjit_module_log(const kjit_module *module);
KJIT_API const void *kjit_module_binary(const kjit_module *module, size_t *size);
KJIT_API size_t kjit_module_kernel_count(const kjit_module *module);
KJIT_API kjit_kernel *kjit_module_kernel_at(kjit_module *module, size_t index);

/* Spaces in the name don't matter, and namespaces may be left out where that leaves no doubt. */
KJIT_API kjit_status kjit_module_kernel(kjit_module *module, const char *name, kjit_kernel **kernel);

typedef enum {
    KJIT_UNTYPED, /* raw bytes, or a struct */
    KJIT_BOOL,
    KJIT_INT8,
    KJIT_INT16,
    KJIT_INT32,
    KJIT_INT64,
    KJIT_UINT8,
    KJIT_UINT16,
    KJIT_UINT32,
    KJIT_UINT64,
    KJIT_FLOAT16,
    KJIT_BFLOAT16,
    KJIT_FLOAT32,
    KJIT_FLOAT64,
    KJIT_COMPLEX64,
    KJIT_COMPLEX128,
    KJIT_FLOAT8_E4M3,
    KJIT_FLOAT8_E5M2,
    KJIT_OTHER_DTYPE /* an element type that only an untyped pointer takes */
} kjit_dtype;

typedef enum { KJIT_PARAMETER_SCALAR, KJIT_PARAMETER_POINTER, KJIT_PARAMETER_STRUCT } kjit_parameter_kind;

typedef struct {
    const char *name; /* "" when it has none */
    const char *type; /* as C++ spells it */
    kjit_parameter_kind kind;
    kjit_dtype dtype; /* of a scalar, or of the elements pointed to */
    size_t size, alignment;
    size_t element_alignment; /* that a pointer's address must have */
    bool is_const;            /* a pointer to const */
} kjit_parameter;

KJIT_API const char *kjit_kernel_name(const kjit_kernel *kernel);
KJIT_API size_t kjit_kernel_parameter_count(const kjit_kernel *kernel);
KJIT_API const kjit_parameter *kjit_kernel_parameter(const kjit_kernel *kernel, size_t index);

/* ---- What the compiler made. None of this touches a GPU ---- */

/* A figure that the target doesn't have is -1. */
typedef struct {
    int registers; /* a thread's */
    int spill_store_bytes, spill_load_bytes;
    int shared_bytes; /* static, of a block */
    int local_bytes;  /* a thread's stack and spills */
    int max_threads;  /* in a block */
    int threads;      /* the block size that the next two are for */
    int blocks_per_multiprocessor;
    double occupancy; /* resident warps, as a share of the most there can be */
    void *reserved[8];
} kjit_resources;

/* With `threads` 0, picks the largest block that has the best occupancy. */
KJIT_API kjit_status kjit_kernel_resources(const kjit_kernel *kernel, int threads, size_t dynamic_shared_bytes,
                                           kjit_resources *resources);

/* The caller frees the text with free(). Only an NVIDIA target has PTX. For the others, "SASS" is their own machine
 * code. `package_dirs` is as in kjit_source, and may hold the disassembler. */
KJIT_API kjit_status kjit_kernel_ptx(const kjit_kernel *kernel, char **text);
KJIT_API kjit_status kjit_kernel_sass(const kjit_kernel *kernel, const char *const *package_dirs, char **text);

/* ---- Launching ---- */

typedef struct kjit_buffer kjit_buffer;

typedef enum { KJIT_MEMORY_HOST, KJIT_MEMORY_CUDA /* any GPU's, AMD's too */ } kjit_memory;

typedef struct {
    void *data;
    kjit_dtype dtype; /* KJIT_UNTYPED skips the check of the element type */
    kjit_memory memory;
    int device; /* -1 has the driver say */
    bool has_gaps, read_only;
} kjit_array;

typedef enum {
    KJIT_ARG_NULL,
    KJIT_ARG_INT,
    KJIT_ARG_UINT,
    KJIT_ARG_FLOAT,
    KJIT_ARG_BYTES,   /* a struct by value */
    KJIT_ARG_ARRAY,   /* memory of the calling process */
    KJIT_ARG_ADDRESS, /* likewise, unchecked */
    KJIT_ARG_BUFFER
} kjit_arg_kind;

typedef struct {
    kjit_arg_kind kind;
    union {
        int64_t integer;
        uint64_t natural;
        double real;
        struct {
            const void *data;
            size_t size;
        } bytes;
        kjit_array array;
        const void *address;
        kjit_buffer *buffer;
    } as;
} kjit_arg;

KJIT_API kjit_arg kjit_int(int64_t value);
KJIT_API kjit_arg kjit_uint(uint64_t value);
KJIT_API kjit_arg kjit_float(double value);
KJIT_API kjit_arg kjit_struct(const void *data, size_t size);
KJIT_API kjit_arg kjit_host_array(void *data, kjit_dtype dtype);
KJIT_API kjit_arg kjit_cuda_array(void *data, kjit_dtype dtype);
KJIT_API kjit_arg kjit_buffer_arg(kjit_buffer *buffer);

/* The y and z of grid and block may be left 0, for 1. A grid whose x is 0 launches nothing. */
typedef struct {
    uint32_t grid[3], block[3];
    uint32_t shared_bytes;
    void *stream; /* CUDA's or HIP's; NULL for the default stream, and always in a runner */
    void *reserved[4];
} kjit_launch_config;

/* Converts and checks the arguments against the kernel's signature, and launches on the arrays' device (with no array,
 * the current one). On a GPU and in a runner it returns before the kernel ends. */
KJIT_API kjit_status kjit_launch(kjit_kernel *kernel, const kjit_launch_config *config, const kjit_arg *args,
                                 size_t count);

/* Waits for a stream of the calling process, on the kind of device that runs this module. Device -1 is the current. */
KJIT_API kjit_status kjit_synchronize(kjit_module *module, int device, void *stream);

/* ---- Runners: a process of the daemon holds the device, modules and buffers ---- */

typedef struct kjit_runner kjit_runner;
typedef uint64_t kjit_event;

KJIT_API kjit_status kjit_runner_open(const char *target /* or NULL */, kjit_runner **runner);
KJIT_API void kjit_runner_close(kjit_runner *runner); /* ends the process; later calls fail */
KJIT_API void kjit_runner_free(kjit_runner *runner);  /* closes it too */
KJIT_API const char *kjit_runner_target(const kjit_runner *runner);
KJIT_API int kjit_runner_pid(const kjit_runner *runner);

/* Like kjit_compile. The module's kernels launch in the runner, on its buffers. */
KJIT_API kjit_status kjit_runner_load(kjit_runner *runner, const kjit_source *source, kjit_module **module);

/* Waits for all launches. This, or any other call that waits, reports a launch that failed. */
KJIT_API kjit_status kjit_runner_synchronize(kjit_runner *runner);

/* Marks this point among the launches. An event lasts until it is freed or the runner ends. */
KJIT_API kjit_status kjit_runner_record(kjit_runner *runner, kjit_event *event);
KJIT_API kjit_status kjit_runner_elapsed(kjit_runner *runner, kjit_event start, kjit_event end, double *milliseconds);
KJIT_API void kjit_runner_free_event(kjit_runner *runner, kjit_event event);

/* ---- Buffers: a runner's memory, or a module's device variable ---- */

KJIT_API kjit_status kjit_runner_alloc(kjit_runner *runner, size_t size, kjit_dtype dtype, kjit_buffer **zeroed);
KJIT_API kjit_status kjit_runner_upload(kjit_runner *runner, const void *data, size_t size, kjit_dtype dtype,
                                        kjit_buffer **buffer);

/* A __device__ or __constant__ variable. Outside a runner, it is the current device's copy. */
KJIT_API kjit_status kjit_module_variable(kjit_module *module, const char *name, kjit_buffer **buffer);

/* Both wait for earlier launches. */
KJIT_API kjit_status kjit_buffer_read(kjit_buffer *buffer, size_t offset, void *data, size_t size);
KJIT_API kjit_status kjit_buffer_write(kjit_buffer *buffer, size_t offset, const void *data, size_t size);
KJIT_API size_t kjit_buffer_size(const kjit_buffer *buffer);
KJIT_API uint64_t kjit_buffer_address(const kjit_buffer *buffer); /* on its device, for a struct's pointer member */
KJIT_API void kjit_buffer_free(kjit_buffer *buffer);

/* ---- Any other operation of the protocol ---- */

/* Sends a JSON header, with this process's context added. The caller frees the reply's JSON with free(). */
KJIT_API kjit_status kjit_request(const char *header, char **reply);

#ifdef __cplusplus
}
#endif
#endif
