// Takes the place of fatbinary's output in nvcc's host compile, for a file whose kernels are in several modules.
// kjit fills both sections afterwards: one with the fatbins, and the other with each one's kernels and an empty name.
#pragma GCC system_header

asm(".pushsection .nv_fatbin, \"a\"\n.balign 8\n__kjit_shard_code: .quad 0\n.popsection\n"
    ".pushsection .kjit_shards, \"a\"\n__kjit_shard_names: .quad 0\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const char __kjit_shard_code[], __kjit_shard_names[];

static struct __kjit_shard {
    struct {
        int magic, version;
        const char *fatbin, *unused;
    } wrapper;
    void **handle;
    const char *names;
} __kjit_shards[KJIT_MOST_SHARDS], *__kjit_next_shard = __kjit_shards;

// The shard's empty name, if it lacks the kernel.
static const char *__kjit_find_name(const char *kernel) {
    const char *name = __kjit_next_shard->names;
    while (*name && __builtin_strcmp(name, kernel) != 0) name += __builtin_strlen(name) + 1;
    return name;
}

static void __kjit_unregister_shards() {
    while (__kjit_next_shard != __kjit_shards) __cudaUnregisterFatBinary((--__kjit_next_shard)->handle);
}

// nvcc's function offers every kernel and variable to each module in turn.
static void __kjit_register_shards(void (*offer)(void **)) {
    for (const char *fatbin = __kjit_shard_code, *names = __kjit_shard_names; *names; __kjit_next_shard++) {
        __kjit_shard *shard = __kjit_next_shard;
        shard->wrapper.magic = 0x466243b1;
        shard->wrapper.version = 1;
        shard->wrapper.fatbin = fatbin;
        shard->names = names;
        offer(shard->handle = __cudaRegisterFatBinary(&shard->wrapper));
        __cudaRegisterFatBinaryEnd(shard->handle);
        names = __kjit_find_name("") + 1;
        unsigned long long header[2]; // the second word is the size of what follows
        __builtin_memcpy(header, fatbin, sizeof header);
        fatbin += sizeof header + header[1];
    }
    atexit(__kjit_unregister_shards);
}

#undef __cudaRegisterBinary
#define __cudaRegisterBinary(offer) __kjit_register_shards((void (*)(void **))(offer))
#define __cudaRegisterFunction(module, stub, unused, name, ...)                                                        \
    (*__kjit_find_name(name) ? __cudaRegisterFunction(module, stub, unused, name, __VA_ARGS__) : (void)0)
#define __cudaRegisterVar(...) (__kjit_next_shard == __kjit_shards ? __cudaRegisterVar(__VA_ARGS__) : (void)0)
