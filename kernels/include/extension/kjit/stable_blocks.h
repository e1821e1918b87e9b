// Puts a library's STABLE_TORCH_LIBRARY blocks among those of kjit/operator_blocks.h, whose headers the stable ones
// can't be mixed with. Include it after <torch/csrc/stable/library.h>.
#pragma once

#include <functional>
#include <memory>

#pragma GCC visibility push(hidden)
namespace kjit {
void add_operator_block(std::function<std::shared_ptr<void>()> run); // in helpers/operators.cpp

struct StableBlockInit {
    using Library = torch::stable::detail::StableLibrary;

    StableBlockInit(Library::Kind kind, void (*fill)(Library &), const char *space, const char *key, const char *file,
                    uint32_t line) {
        asm volatile("" : : "r"(this)); // keeps the object's symbol, from which the daemon reads the namespace
        add_operator_block([=] {
            auto library = std::make_shared<Library>(kind, space, key, file, line);
            fill(*library);
            return library;
        });
    }
};
} // namespace kjit
#pragma GCC visibility pop

namespace torch::stable::detail {
using KjitStableInit = kjit::StableBlockInit;
}
#define StableTorchLibraryInit KjitStableInit
