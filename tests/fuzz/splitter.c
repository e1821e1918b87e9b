// Any text is split or declined.
#include "daemon/compile/split/device_half.h"
#include "daemon/compile/split/guess.h"
#include "daemon/compile/split/host_half.h"
#include "daemon/compile/split/nvrtc_limits.h"
#include "daemon/syntax/printer.h"
#include "tests/fuzz/fuzz.h"

static Reason take_any(Installed *self, const Token *directive) { return (Reason){0}; }
static MacroState no_macro(Installed *self, const char *name, const char **definition) { return MACRO_UNDEFINED; }
static unsigned uses(Installed *self, const Token *name) {
    return is(name, "assert") ? USE_DEFINES | USE_QUOTES_ARGUMENTS : is(name, "offsetof");
}
static Strings definitions(Installed *self, const char *name) {
    static const char *pair[] = {"offsetof(a, b) a, b"};
    return (Strings){pair, equal(name, "offsetof"), 0};
}
static bool no_header(Installed *self, const char *name) { return false; }
static bool has_header(void *context, const char *header) { return *header == 'c'; }

static void split_for_device(Arena *arena, Items items, bool is_real) {
    DeviceHalf device = {.library = {is_real, has_header, has_header}};
    Tokens wanted = tokenize(arena, string_bytes("k<int>"), "");
    if (split_device_half(arena, items, wanted, &device).why) return;
    require(print_device_half(&device, NULL).text.size);
    list_layouts(&device.half);
    why_nvcc_is_better(&device, false);
}

static void split(Arena *arena, Items items) {
    HostHalf host;
    if (split_host_half(arena, items, &(HostOptions){true, true}, &host).why) return;
    Printer printer;
    printer_start(&printer, arena);
    print_tokens(&printer, host.tokens.items, host.tokens.items + host.tokens.count);
    Instances guessed;
    guess_instances(arena, &host, &guessed);
    split_for_device(arena, items, false);
    split_for_device(arena, items, true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Installed installed = {take_any, no_macro, uses, no_header, definitions};
    PreprocessRequest request = {.name = "a.cu",
                                 .folder = "/dev/null",
                                 .text = {arena_copy(&arena, (const char *)data, size), size},
                                 .installed = &installed};
    Tokens tokens;
    Items items;
    bool leaves_folder = memmem(data, size, "</", 2) || memmem(data, size, "\"/", 2); // to an absolute path
    if (!leaves_folder && !preprocess(&arena, &request, &tokens).why && !outline(&arena, tokens, &items).why)
        split(&arena, items);
    arena_free(&arena);
    return 0;
}
