// Launch stubs, and their registration with the CUDA runtime. KJIT_UNIT is this source file's id in the image table.
//
// Each stub and variable enrols itself in a constructor. These run in no set order, so the last one registers them all.
#pragma once
#pragma GCC system_header

#include <kjit/images.h>
#include <kjit/layout.h>
#include <new>
#include <type_traits>
#include <typeinfo>

extern "C" {
#ifndef __CUDACC__
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes = 0, CUstream_st *stream = nullptr);
#endif
[[gnu::visibility("hidden")]] extern const char kjit_image_table[], kjit_images[];
}

namespace kjit {

// Under names of our own, as nvcc declares these in its own way.
cudaError_t pop_configuration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                              void *stream) __asm__("__cudaPopCallConfiguration");
void **begin_module(void *wrapper) __asm__("__cudaRegisterFatBinary");
void end_module(void **module) __asm__("__cudaRegisterFatBinaryEnd");
void register_kernel(void **module, const char *stub, char *, const char *device_name, int thread_limit, uint3 *,
                     uint3 *, dim3 *, dim3 *, int *) __asm__("__cudaRegisterFunction");
void register_variable(void **module, char *shadow, char *, const char *device_name, int is_extern, size_t bytes,
                       int is_constant, int is_global) __asm__("__cudaRegisterVar");

// A lazy library's (lazy/runtime.c).
[[gnu::visibility("hidden"), gnu::weak]] void *
begin_lazy_file(const void *const *recipe) __asm__("__kjit1___cudaRegisterFatBinary");
[[gnu::visibility("hidden"), gnu::weak]] void defer_kernel(void *file, const volatile void *stub, const char *,
                                                           const char *name) __asm__("__kjit1___cudaRegisterFunction");

namespace {

struct Enrolled {
    Enrolled *earlier;
    unsigned long hash;
    const volatile void *address;
    size_t variable_bytes; // 0 for a kernel
    bool is_constant;
};
Enrolled *last_enrolled;

const Enrolled *host_of(const KjitSymbol &symbol) {
    const Enrolled *host = last_enrolled;
    while (host && host->hash != symbol.host_hash) host = host->earlier;
    return host;
}

void register_symbol(void **handle, const KjitModule *module, const KjitSymbol &symbol) {
    char *name = (char *)module + symbol.name_offset;
    const Enrolled *host = host_of(symbol);
    if (host && host->variable_bytes)
        register_variable(handle, (char *)host->address, name, name, 0, host->variable_bytes, host->is_constant, 0);
    else if (host)
        register_kernel(handle, (const char *)host->address, name, name, -1, 0, 0, 0, 0, 0);
}

void register_module(const KjitModule *module) {
    struct FatbinWrapper {
        int magic, version;
        const void *image, *unused;
    };
    const KjitSymbol *symbols = (const KjitSymbol *)(module + 1);
    if (module->recipe_size) {
        const void *recipe = kjit_images + module->image_offset;
        void *file = begin_lazy_file(&recipe);
        for (unsigned long place = 0; place < module->symbol_count; place++)
            if (const Enrolled *host = host_of(symbols[place]))
                defer_kernel(file, host->address, nullptr, (const char *)module + symbols[place].name_offset);
        return;
    }
    void **handle = begin_module(new FatbinWrapper{0x466243b1, 1, kjit_images + module->image_offset, 0});
    for (unsigned long place = 0; place < module->symbol_count; place++)
        register_symbol(handle, module, symbols[place]);
    end_module(handle);
}

// This file's first module from `at` on, or null.
const KjitModule *own_module(const char *at) {
    for (auto *module = (const KjitModule *)at; module->size; module = (const KjitModule *)(at += module->size))
        if (memcmp(module->unit, KJIT_UNIT, sizeof module->unit) == 0) return module;
    return nullptr;
}

[[gnu::noinline]] void enrol(const char *name, const volatile void *address, size_t variable_bytes, bool is_constant) {
    static unsigned long count;
    last_enrolled = new Enrolled{last_enrolled, kjit_name_hash(name), address, variable_bytes, is_constant};
    const KjitModule *module = own_module(kjit_image_table);
    if (!module || ++count < module->unit_symbol_count) return;
    for (; module; module = own_module((const char *)module + module->size)) register_module(module);
}

// nvcc leaves out the initialiser of the host's copy, unless that is a constant.
template <class Type> void enrol_variable(const char *name, Type &copy, bool is_constant, bool has_value) {
    void *address = (void *)__builtin_addressof(copy);
    if (has_value && !std::is_const_v<Type>) {
        memset(address, 0, sizeof copy);
        if constexpr (std::is_default_constructible_v<Type>) ::new (address) Type();
    }
    enrol(name, address, sizeof copy, is_constant);
}

// The daemon reads the arguments back from the names of these types. `Place` counts the file's kernel definitions.
// `Here` is a class that is local to the stub, which shows whether that is the instance that it launches.
template <int Place, unsigned long ParameterLayout, class Signature, Signature Kernel, class Here> struct Stub {
    [[gnu::constructor, gnu::used]] static void announce() {
        enrol(typeid(Stub).name(), (const void *)Kernel, 0, false);
    }
};

inline void launch_pushed(const void *kernel, void **arguments) {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
    if (pop_configuration(&grid, &block, &shared_bytes, &stream) == cudaSuccess)
        (void)::cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

template <class... Parameters, class... Arguments> void pass(void (*kernel)(Parameters...), Arguments &...arguments) {
    static_assert(Digest<sizeof(typename Passed<Parameters>::Type)...>::value ==
                      Digest<sizeof(typename Passed<Parameters, Arguments>::Type)...>::value,
                  "kjit::launch was given other arguments than the kernel takes");
    void *addresses[] = {(void *)__builtin_addressof(arguments)..., nullptr}, **next [[maybe_unused]] = addresses;
    void *values[] = {(Passed<Parameters>::is_address ? next++ : *next++)..., nullptr};
    launch_pushed((const void *)kernel, values);
}

template <int Place, auto Kernel, class Here, class... Arguments> void launch(Arguments &...arguments) {
    (void)&Stub<Place, LayoutOf<decltype(Kernel)>::value, decltype(Kernel), Kernel, Here>::announce;
    ::kjit::pass(Kernel, arguments...);
}

} // namespace
} // namespace kjit
