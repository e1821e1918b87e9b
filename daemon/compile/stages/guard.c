#include "daemon/compile/stages/guard.h"

#include "daemon/support/table.h"

#define MARK "// kjit "

// Warning 2912 is of `if constexpr` before C++17.
static const char HEAD[] =
    "# 1 \"<kjit>\"\n#pragma nv_diag_suppress 2912\n"
    "__attribute__((host)) __attribute__((device)) constexpr long long __kjit_hash(const char *__name) { "
    "unsigned long long __hash = 14695981039346656037ULL; "
    "for (; *__name; __name++) __hash = (__hash ^ (unsigned char)*__name) * 1099511628211ULL; "
    "return (long long)(__hash >> 1); } "
    "template <long long> struct __kjit_wanted { static constexpr bool value = false; };\n";

static bool is_wanted(const KernelBody *kernel, KernelInstances wanted) {
    EACH(instance, wanted) {
        if (equal(instance->place.hex, kernel->place.hex)) return true;
    }
    return false;
}

// Templates are instantiated at the end of the text, so they can be asked for there. Other kernels can't wait so long.
Bytes guard_text(Arena *arena, Bytes text, KernelBodies kernels, KernelInstances wanted) {
    Text out = text_new(arena);
    size_t at = strcspn(text.data, "\n") + 1; // the first line marker names the source
    if (at > text.size || (kernels.count && kernels.items->start < at)) return text;
    text_add_bytes(&out, text.data, at);
    text_add(&out, HEAD);
    text_add_bytes(&out, text.data, at);
    EACH(kernel, kernels) {
        if (!kernel->is_template && is_wanted(kernel, wanted)) continue;
        text_add_bytes(&out, text.data + at, kernel->start - at);
        text_format(&out,
                    "{ constexpr long long __kjit_id = __kjit_hash(__PRETTY_FUNCTION__); if constexpr (%s) "
                    "asm volatile(\"" MARK "%s %%0\" :: \"n\"(__kjit_id)); else ",
                    kernel->is_template ? "!__kjit_wanted<__kjit_id>::value" : "true", kernel->place.hex);
        text_add_bytes(&out, text.data + kernel->start, kernel->end - kernel->start);
        text_add(&out, "}");
        at = kernel->end;
    }
    text_add_bytes(&out, text.data + at, text.size - at);
    Table asked = {0};
    EACH(instance, wanted) {
        if (!*instance->id || table_get(&asked, instance->id)) continue;
        table_add(arena, &asked, instance->id);
        text_format(&out, "\ntemplate <> struct __kjit_wanted<%sLL> { static constexpr bool value = true; };\n",
                    instance->id);
    }
    return text_bytes(&out);
}

// .visible .entry _Z1kIfEvPT_(
//     // kjit 0123456789abcdef0123456789abcdef 4611686018427387904
KernelInstances instances_in_ptx(Arena *arena, Bytes ptx) {
    static const char ENTRY[] = ".entry ";
    KernelInstances found = {0};
    const char *end = ptx.data + ptx.size;
    for (const char *at = ptx.data, *line_end; (line_end = memchr(at, '\n', (size_t)(end - at))); at = line_end + 1) {
        const char *entry = *at == '.' ? memmem(at, (size_t)(line_end - at), ENTRY, strlen(ENTRY)) : NULL;
        if (entry) {
            entry += strlen(ENTRY);
            PUSH(arena, &found, (KernelInstance){.symbol = arena_copy(arena, entry, strcspn(entry, "(\n")), .id = ""});
        } else if (found.count && line_end - at > (ptrdiff_t)strlen("\t" MARK) + KEY_DIGITS &&
                   starts_with(at, "\t" MARK)) {
            KernelInstance *instance = &found.items[found.count - 1];
            const char *place = at + strlen("\t" MARK), *id = place + KEY_DIGITS + 1;
            instance->place = key_from_digits(arena_copy(arena, place, KEY_DIGITS));
            instance->id = arena_copy(arena, id, strspn(id, "0123456789"));
        }
    }
    return found;
}
