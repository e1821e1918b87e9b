#include "util/ptx.h"

#include "util/strings.h"

// The line that opens a kernel's definition, or NULL.
static const char *find_entry(Bytes ptx, const char *symbol) {
    static const char keyword[] = ".entry ";
    const char *end = ptx.data + ptx.size;
    for (const char *at = ptx.data; (at = memmem(at, (size_t)(end - at), keyword, strlen(keyword)));) {
        at += strlen(keyword);
        if ((size_t)(end - at) <= strlen(symbol) || !starts_with(at, symbol) || at[strlen(symbol)] != '(') continue;
        const char *after = at;
        while (after < end && *after != '{' && *after != ';') after++;
        if (after == end || *after == ';') continue;
        while (at > ptx.data && at[-1] != '\n') at--;
        return at;
    }
    return NULL;
}

Bytes ptx_of_kernel(Bytes ptx, const char *symbol) {
    const char *start = ptx.size ? find_entry(ptx, symbol) : NULL, *at = start,
               *end = start ? ptx.data + ptx.size : NULL;
    if (!start) return (Bytes){0};
    for (int depth = 0; at < end;) {
        depth += (*at == '{') - (*at == '}');
        if (*at++ == '}' && !depth) break;
    }
    return (Bytes){(char *)start, (size_t)(at - start) + (at < end)};
}
