// Compiles a lazy library's kernels, each when the CUDA runtime is first given its address.
#include <dlfcn.h>
#include <string.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include <kjit/images.h>
#include <kjit/lazy.h>

using Address = const void *;
struct Extent {
    unsigned x, y, z;
};

extern "C" {
[[gnu::visibility("default")]] void **__cudaRegisterFatBinary(void *wrapper);
[[gnu::visibility("default")]] void __cudaRegisterFatBinaryEnd(void **module);
[[gnu::visibility("default")]] void __cudaRegisterFunction(void **module, Address stub, const char *, const char *name,
                                                           int thread_limit, void *, void *, void *, void *, void *);
extern const char kjit_images[];
char kjit_lazy_settings[KJIT_SETTINGS_BYTES] = KJIT_SETTINGS_MARK;
}

namespace {

struct Place {
    const KjitModule *file;
    size_t index;
};

// The lock is never held while kjit works: that may need Python's own lock, which a waiting thread may hold.
struct Kernels {
    std::mutex lock;
    std::unordered_map<Address, Place> waiting;
    std::map<const KjitModule *, std::vector<Address>> stubs;
};

// Other files' constructors come here, perhaps before this one's have run.
Kernels &kernels() {
    static Kernels *all = new Kernels;
    return *all;
}

// The reply has a name for each of the file's instances, empty if the module lacks it. The module follows, aligned.
const char *fetch(Place place) {
    const char *library_path = kjit_lazy_settings, *settings = library_path + strlen(library_path) + 1;
    void *library = dlopen(library_path, RTLD_NOW);
    if (!library) throw std::runtime_error(std::string("an extension that was built lazily needs kjit: ") + dlerror());
    auto request = (int (*)(const char *, Address, size_t, void **))dlsym(library, "kjit_request_payload");
    auto error_message = (const char *(*)())dlsym(library, "kjit_error_message");
    std::string header =
        R"({"op":"first_use","instance":)" + std::to_string(place.index) + R"(,"settings":)" + settings + "}";
    void *reply;
    if (request(header.c_str(), kjit_images + place.file->image_offset, place.file->recipe_size, &reply) != 0)
        throw std::runtime_error(std::string("kjit can't compile a kernel at its first use:\n") + error_message());
    return (const char *)reply;
}

// The runtime keeps pointers into the reply for good.
void register_module(const KjitModule *file, const char *reply) {
    struct FatbinWrapper {
        int magic, version;
        Address image, unused;
    };
    const std::vector<Address> &stubs = kernels().stubs[file];
    size_t names_size = 0;
    for (size_t i = 0; i < stubs.size(); i++) names_size += strlen(reply + names_size) + 1;
    void **module = __cudaRegisterFatBinary(new FatbinWrapper{0x466243b1, 1, reply + (names_size + 7) / 8 * 8});
    const char *name = reply;
    for (Address stub : stubs) {
        if (*name && kernels().waiting.erase(stub)) __cudaRegisterFunction(module, stub, name, name, -1, 0, 0, 0, 0, 0);
        name += strlen(name) + 1;
    }
    __cudaRegisterFatBinaryEnd(module);
}

void make_ready(Address stub) {
    std::unique_lock<std::mutex> held(kernels().lock);
    auto found = kernels().waiting.find(stub);
    if (found == kernels().waiting.end()) return;
    Place place = found->second;
    held.unlock();
    const char *reply = fetch(place);
    held.lock();
    if (kernels().waiting.count(stub))
        register_module(place.file, reply);
    else
        free((void *)reply); // another thread was quicker
}

} // namespace

extern "C" void kjit_defer(const KjitModule *file, size_t index, Address stub) {
    std::lock_guard<std::mutex> held(kernels().lock);
    std::vector<Address> &stubs = kernels().stubs[file];
    stubs.resize(file->symbol_count);
    stubs[index] = stub;
    kernels().waiting.insert({stub, {file, index}});
}

// Weak, as an older runtime lacks some of them.
#define WRAP(name, parameters, arguments)                                                                              \
    extern "C" [[gnu::weak, gnu::visibility("default")]] int __real_##name parameters;                                 \
    extern "C" int __wrap_##name parameters {                                                                          \
        make_ready(kernel);                                                                                            \
        return __real_##name arguments;                                                                                \
    }
KJIT_KERNEL_CALLS(WRAP)
