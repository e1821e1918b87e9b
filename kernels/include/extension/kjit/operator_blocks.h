// Runs a library's TORCH_LIBRARY blocks so that a failure can be reported, and so that a later version of the library
// can take its operators over. Include it after <torch/library.h>.
#pragma once

#include <cstdio>
#include <functional>
#include <memory>

#pragma GCC visibility push(hidden)
namespace kjit {

struct OperatorBlock {
    std::function<std::shared_ptr<void>()> run;
    std::shared_ptr<void> registration;
};

// Never destroyed, as the dispatcher may be gone by then.
inline std::vector<OperatorBlock> &operator_blocks() {
    static auto *blocks = new std::vector<OperatorBlock>;
    return *blocks;
}

// Returns what went wrong, or null.
inline const char *run_block(OperatorBlock &block) {
    static std::string problem;
    try {
        if (!block.registration) block.registration = block.run();
        return nullptr;
    } catch (const c10::Error &error) {
        problem = error.what_without_backtrace();
    } catch (const std::exception &error) {
        problem = error.what();
    }
    return problem.c_str();
}

inline const char *register_operators() {
    for (auto &block : operator_blocks())
        if (const char *problem = run_block(block)) return problem;
    return nullptr;
}

inline void release_operators() {
    // Python may still hold handles to these operators, and an operator's entry lives while its name is registered.
    auto &dispatcher = c10::Dispatcher::singleton();
    auto names = dispatcher.getAllOpNames();
    std::vector<c10::RegistrationHandleRAII> holds;
    holds.reserve(names.size());
    for (const auto &name : names) holds.push_back(dispatcher.registerName(name));
    for (auto &block : operator_blocks()) block.registration.reset();
    for (size_t i = 0; i < names.size(); i++)
        if (!dispatcher.findSchema(names[i])) new c10::RegistrationHandleRAII(std::move(holds[i]));
}

// The loader (cpp_extension/_operators.py) finds these by their section, as a version script can hide any symbol.
struct OperatorHooks {
    const char *(*register_all)();
    void (*release_all)();
};
[[gnu::section(".kjit_operators")]] inline OperatorHooks operator_hooks = {register_operators, release_operators};

// Runs the block at once. Returns what went wrong, or null.
inline const char *add_block(std::function<std::shared_ptr<void>()> run) {
    asm volatile("" : : "r"(&operator_hooks)); // keeps them, under --gc-sections too
    operator_blocks().push_back({std::move(run), nullptr});
    return run_block(operator_blocks().back());
}

struct OperatorBlockInit {
    OperatorBlockInit(torch::Library::Kind kind, const std::function<void(torch::Library &)> &fill, const char *space,
                      std::optional<c10::DispatchKey> key, const char *file, uint32_t line) {
        asm volatile("" : : "r"(this)); // keeps the object's symbol, from which the daemon reads the namespace
        auto run = [=] {
            auto library = std::make_shared<torch::Library>(kind, space, key, file, line);
            fill(*library);
            return library;
        };
        if (const char *problem = add_block(run))
            fprintf(stderr, "%s:%u: the operators of %s were not registered: %s\n", file, line, space, problem);
    }
};

} // namespace kjit
#pragma GCC visibility pop

namespace torch::detail {
using KjitLibraryInit = kjit::OperatorBlockInit;
}
#define TorchLibraryInit KjitLibraryInit
