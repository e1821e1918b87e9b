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
    bool (*progress)(const char *bar); /* of a long build, then NULL; false leaves it to the terminal or to `print` */
    void *reserved[3];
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

/* Spaces in the name don't matter, and namespaces may be left out where that leaves no doubt. A template's instance,
 * such as "scale<float, 4>", is compiled if the module lacks it. A name that leaves arguments open gives the template
 * itself, unless the module was built with just one instance of it. */
KJIT_API kjit_status kjit_module_kernel(kjit_module *module, const char *name, kjit_kernel **kernel);

/* The names of the module's kernel templates; NULL past the last. */
KJIT_API const char *kjit_module_template_name(const kjit_module *module, size_t index);

/* A module as bytes, which the caller frees with free(), and back. Variables start afresh. Not for a runner's. */
KJIT_API kjit_status kjit_module_save(const kjit_module *module, size_t *size, void **bytes);
KJIT_API kjit_status kjit_module_restore(const void *bytes, size_t size, kjit_module **module);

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
    size_t offset, count; /* of a struct's member; one that is an array has a count, and the rest is its element's */
} kjit_parameter;

KJIT_API const char *kjit_kernel_name(const kjit_kernel *kernel);
KJIT_API size_t kjit_kernel_parameter_count(const kjit_kernel *kernel);
KJIT_API const kjit_parameter *kjit_kernel_parameter(const kjit_kernel *kernel, size_t index);

/* The module that holds its code: for an instance that was compiled on first use, one that its first module owns. */
KJIT_API const kjit_module *kjit_kernel_module(const kjit_kernel *kernel);

/* Whether it synchronises its whole grid, and so is launched as cooperative unless the launch is `ordinary`. */
KJIT_API bool kjit_kernel_is_cooperative(const kjit_kernel *kernel);

/* A template's parameters have only a name, a type as written, and whether they are pointers, and to const. */
KJIT_API bool kjit_kernel_is_template(const kjit_kernel *kernel);

/* The instance for arguments of these types, one for each parameter, compiled on first use. kjit_launch does this
 * itself for a template. A parameter `T *` or `T` deduces T, and arrays go before numbers. */
KJIT_API kjit_status kjit_kernel_deduce(kjit_kernel *kernel, const kjit_dtype *types, kjit_kernel **instance);

/* The members of a parameter's or a member's struct `type`, by offset. The first call for a type asks the compiler. */
KJIT_API kjit_status kjit_struct_members(kjit_module *module, const char *type, size_t *count,
                                         const kjit_parameter **members);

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
KJIT_API kjit_status kjit_module_ptx(const kjit_module *module, char **text);
KJIT_API kjit_status kjit_kernel_sass(const kjit_kernel *kernel, const char *const *package_dirs, char **text);

/* ---- Launching ---- */

typedef struct kjit_buffer kjit_buffer;

/* A GPU's kernel takes host memory too, if it is pinned or managed. */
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
    KJIT_ARG_BUFFER,
    KJIT_ARG_MEMBERS /* a struct, or an array in one, member by member */
} kjit_arg_kind;

typedef struct kjit_member kjit_member;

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
        struct {
            const kjit_member *items;
            size_t count;
        } members;
    } as;
} kjit_arg;

struct kjit_member {
    const char *name; /* NULL in all of a struct's, to give them in order */
    kjit_arg value;
};

KJIT_API kjit_arg kjit_int(int64_t value);
KJIT_API kjit_arg kjit_uint(uint64_t value);
KJIT_API kjit_arg kjit_float(double value);
KJIT_API kjit_arg kjit_struct(const void *data, size_t size);
KJIT_API kjit_arg kjit_host_array(void *data, kjit_dtype dtype);
KJIT_API kjit_arg kjit_cuda_array(void *data, kjit_dtype dtype);
KJIT_API kjit_arg kjit_buffer_arg(kjit_buffer *buffer);

KJIT_API kjit_arg kjit_members(const kjit_member *members, size_t count);

/* The type that an argument deduces: an array's elements', int32 or int64 for an integer, float32 for a real number. */
KJIT_API kjit_dtype kjit_arg_dtype(const kjit_arg *arg);

/* Memory that a kernel built with --checked may touch. */
typedef struct {
    const void *start;
    size_t size;
    const char *name; /* for messages; may be NULL */
} kjit_region;
KJIT_API bool kjit_module_is_checked(const kjit_module *module);

/* The y and z of grid and block may be left 0, for 1. A grid whose x is 0 launches nothing. */
typedef struct {
    uint32_t grid[3], block[3];
    uint32_t shared_bytes;
    void *stream;               /* CUDA's or HIP's; NULL for the default stream, and always in a runner */
    uint32_t cluster[3];        /* blocks that run together, from sm_90 on; all 0 for none */
    bool cooperative;           /* all blocks run at once, or the launch is refused */
    bool dependent;             /* it may start before the kernel ahead of it ends: see cudaGridDependencySynchronize */
    bool ordinary;              /* not cooperative unasked, even if the kernel may synchronise its grid */
    const kjit_region *regions; /* for a checked module outside a runner; the list ends in a NULL start */
    void *reserved[1];
} kjit_launch_config;

/* Converts and checks the arguments against the kernel's signature, and launches on the arrays' device (with no array,
 * the current one). On a GPU and in a runner it returns before the kernel ends. */
KJIT_API kjit_status kjit_launch(kjit_kernel *kernel, const kjit_launch_config *config, const kjit_arg *args,
                                 size_t count);

/* A tensor for the copy engine of sm_90 and later (TMA). Dimensions go from outermost to innermost. */
enum { KJIT_TENSOR_MAP_MAX_RANK = 5 };
typedef struct {
    kjit_arg array; /* a GPU's array or a runner's buffer, with its element type */
    size_t rank;
    uint64_t shape[KJIT_TENSOR_MAP_MAX_RANK];
    int64_t strides[KJIT_TENSOR_MAP_MAX_RANK]; /* in bytes; all 0 for a contiguous tensor */
    uint32_t box[KJIT_TENSOR_MAP_MAX_RANK];    /* the elements that one copy moves */
    uint32_t swizzle;                          /* 0, 32, 64 or 128 bytes */
    void *reserved[4];
} kjit_tensor_layout;

/* The bytes of a CUtensorMap: pass them with kjit_struct. Elements outside the tensor read as zero. */
typedef struct {
    uint64_t opaque[16];
} kjit_tensor_map;
KJIT_API kjit_status kjit_tensor_map_encode(const kjit_tensor_layout *layout, kjit_tensor_map *map);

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
/* The same with a payload each way. It gives the reply's payload alone, which the caller frees with free(). */
KJIT_API kjit_status kjit_request_payload(const char *header, const void *payload, size_t size, void **reply);

#ifdef __cplusplus
}
#endif
#endif
