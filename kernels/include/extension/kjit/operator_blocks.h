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

struct OperatorBlockInit {
    OperatorBlockInit(torch::Library::Kind kind, const std::function<void(torch::Library &)> &fill, const char *space,
                      std::optional<c10::DispatchKey> key, const char *file, uint32_t line) {
        asm volatile("" : : "r"(this)); // keeps the object's symbol, from which the daemon reads the namespace
        auto run = [=] {
            auto library = std::make_shared<torch::Library>(kind, space, key, file, line);
            fill(*library);
            return library;
        };
        operator_blocks().push_back({run, nullptr});
        if (const char *problem = run_block(operator_blocks().back()))
            fprintf(stderr, "%s:%u: the operators of %s were not registered: %s\n", file, line, space, problem);
    }
};

} // namespace kjit
#pragma GCC visibility pop

extern "C" [[gnu::used, gnu::visibility("default")]] inline const char *kjit_register_operators() {
    for (auto &block : kjit::operator_blocks())
        if (const char *problem = kjit::run_block(block)) return problem;
    return nullptr;
}

extern "C" [[gnu::used, gnu::visibility("default")]] inline void kjit_release_operators() {
    // Python may still hold handles to these operators, and an operator's entry lives while its name is registered.
    auto &dispatcher = c10::Dispatcher::singleton();
    auto names = dispatcher.getAllOpNames();
    std::vector<c10::RegistrationHandleRAII> holds;
    holds.reserve(names.size());
    for (const auto &name : names) holds.push_back(dispatcher.registerName(name));
    for (auto &block : kjit::operator_blocks()) block.registration.reset();
    for (size_t i = 0; i < names.size(); i++)
        if (!dispatcher.findSchema(names[i])) new c10::RegistrationHandleRAII(std::move(holds[i]));
}

namespace torch::detail {
using KjitLibraryInit = kjit::OperatorBlockInit;
}
#define TorchLibraryInit KjitLibraryInit
