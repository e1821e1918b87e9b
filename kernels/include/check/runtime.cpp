// Stands in for the CUDA runtime's registration and launches under `kjit check`. It runs no kernel, and tells which
// one a stub would launch, and with what bytes.
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr size_t MOST_PARAMETER_BYTES = 32768, WORDS = MOST_PARAMETER_BYTES / sizeof(void *);

struct Extent {
    unsigned x, y, z;
};
struct Launch {
    std::string kernel = "nothing";
    std::vector<std::string> arguments;
};

struct Variable {
    std::string name;
    const unsigned char *copy;
    size_t size;
    bool is_constant;
};

std::map<const void *, std::string> kernels;
std::vector<Variable> variables;
std::vector<size_t> sizes;
Launch latest;

int record(const void *stub, void **arguments) {
    if (kernels.count(stub)) latest.kernel = kernels[stub];
    for (size_t i = 0; i < sizes.size(); i++) latest.arguments.emplace_back((const char *)arguments[i], sizes[i]);
    return 0;
}

// A stub's type is unknown. So every register and stack word that could be an argument holds another address, which
// serves as a number, as a part of a struct, and as a reference.
struct Stack {
    const void *words[WORDS];
};
using AnyStub = void (*)(const void *, const void *, const void *, const void *, const void *, const void *,
                         const void *, const void *, double, double, double, double, double, double, double, double,
                         Stack);

// Leaves nothing of an earlier call for padding to show.
[[gnu::noinline]] void clear_stack() {
    char room[4 * MOST_PARAMETER_BYTES];
    explicit_bzero(room, sizeof room);
}

[[gnu::noinline]] void call(AnyStub stub, const Stack &stack) {
    const void *const *last = stack.words + WORDS - 16;
    double real[8];
    memcpy(real, last + 8, sizeof real);
    stub(last[0], last[1], last[2], last[3], last[4], last[5], last[6], last[7], real[0], real[1], real[2], real[3],
         real[4], real[5], real[6], real[7], stack);
}

Launch launch_with_pattern(AnyStub stub, size_t pattern) {
    static unsigned char memory[2 * WORDS * 17 + 0x10101 + MOST_PARAMETER_BYTES];
    static Stack stack;
    for (size_t i = 0; !memory[1] && i < sizeof memory; i++) memory[sizeof memory - 1 - i] = 1 + i % 251;
    for (size_t i = 0; i < WORDS; i++) stack.words[i] = memory + pattern * 0x10101 + i * 17;
    latest = Launch();
    clear_stack();
    call(stub, stack);
    return latest;
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the runtime's own names
extern "C" {

// A byte that is the same under both patterns is no part of an argument, and is shown as "..".
const char *kjit_try_stub(const link_map *library, size_t address, const size_t *parameter_sizes, size_t count) {
    sizes.assign(parameter_sizes, parameter_sizes + count);
    AnyStub stub = (AnyStub)(library->l_addr + address);
    Launch first = launch_with_pattern(stub, 0), second = launch_with_pattern(stub, 1);
    static std::string outcome;
    outcome = first.kernel;
    for (size_t i = 0; i < first.arguments.size() && i < second.arguments.size(); i++) {
        outcome += ' ';
        for (size_t at = 0; at < first.arguments[i].size(); at++) {
            char digits[3] = "..";
            if (first.arguments[i][at] != second.arguments[i][at])
                snprintf(digits, sizeof digits, "%02x", (unsigned char)first.arguments[i][at]);
            outcome += digits;
        }
    }
    return outcome.c_str();
}

// A line for each variable since the last call, with a sum of what the host would read of it, but for addresses.
const char *kjit_take_variables() {
    static std::string lines;
    lines.clear();
    for (const Variable &variable : variables) {
        size_t sum = 0;
        for (size_t at = 0; at < variable.size; at += sizeof(void *)) {
            void *word = nullptr;
            memcpy(&word, variable.copy + at, std::min(sizeof word, variable.size - at));
            Dl_info library;
            sum = sum * 31 + (word && dladdr(word, &library) ? 1 : (size_t)word);
        }
        lines += variable.name + (variable.is_constant ? " constant " : " global ") + std::to_string(variable.size) +
                 " " + std::to_string(sum) + "\n";
    }
    variables.clear();
    return lines.c_str();
}

const void *__cudaRegisterFatBinary(const void *wrapper) { return wrapper; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterVar(const void *, const unsigned char *copy, const char *, const char *name, int, size_t size,
                       int is_constant) {
    variables.push_back({name, copy, size, is_constant != 0});
}
void __cudaRegisterManagedVar() {}
void __cudaRegisterFunction(const void *, const void *stub, const char *, const char *name) { kernels[stub] = name; }
char __cudaInitModule() { return 1; }
int __cudaPushCallConfiguration() { return 0; }
int __cudaPopCallConfiguration() { return 0; }
int __cudaGetKernel(const void **kernel, const void *stub) { return *kernel = stub, 0; }
int cudaLaunchKernel(const void *stub, Extent, Extent, void **arguments) { return record(stub, arguments); }
int cudaLaunchKernel_ptsz(const void *stub, Extent, Extent, void **arguments) { return record(stub, arguments); }
int __cudaLaunchKernel(const void *stub, Extent, Extent, void **arguments) { return record(stub, arguments); }
int __cudaLaunchKernel_ptsz(const void *stub, Extent, Extent, void **arguments) { return record(stub, arguments); }
}
// NOLINTEND(bugprone-reserved-identifier)
