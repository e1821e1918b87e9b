#include "daemon/syntax/names.h"

void add_names(Arena *arena, Table *names, const Token *begin, const Token *end) {
    for (const Token *token = begin; token < end; token++)
        if (token->kind == TOKEN_NAME) table_put(arena, names, token->text, token->length, token);
}

bool name_contains(const char *name, size_t length, const char *pieces) {
    for (size_t size; (size = strcspn(pieces, " ")); pieces += size + (pieces[size] == ' '))
        if (size <= length && memmem(name, length, pieces, size)) return true;
    return false;
}

bool any_name_contains(const Table *names, const char *pieces) {
    for (const TableSlot *slot = names->slots; slot && slot < names->slots + names->capacity; slot++)
        if (slot->key && name_contains(slot->key, slot->length, pieces)) return true;
    return false;
}

const Token *find_word(const Token *begin, const Token *end, const char *words) {
    for (const Token *token = begin; token < end; token++)
        if (token->kind == TOKEN_NAME && is_any(token, words)) return token;
    return NULL;
}

const Token *find_token(const Token *begin, const Token *end, const char *tokens) {
    while (begin < end && !is_any(begin, tokens)) begin++;
    return begin;
}

bool is_configuration_macro(const char *name) {
    return !equal(name, "TORCH_EXTENSION_NAME") &&
           starts_with_any(name,
                           "_ NDEBUG CUDA_ CUB_ CCCL_ THRUST_ LIBCUDACXX_ NV_ C10_ AT_ TORCH_ USE_ PYBIND11_ Py_ PY_");
}

bool mentions_narrow_floats(const Table *names) {
    return any_name_contains(names, "half Half float16 Float16 Float8 _fp8 _fp6 _fp4 FP16 BF16 wmma nvcuda");
}

bool is_narrow_float_header(const char *header) { return starts_with_any(header, "cuda_fp cuda_bf16 mma.h"); }
