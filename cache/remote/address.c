#include "cache/remote/address.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

static void copy_range(char *out, const char *start, const char *end) {
    *(char *)mempcpy(out, start, (size_t)(end - start)) = '\0';
}

static void decode_range(char *out, const char *at, const char *end) {
    for (; at < end; at++) {
        bool is_escape = *at == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *out++ = (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    *out = '\0';
}

bool parse_address(const char *variable, const char *url, Address *address, Problem *problem) {
    *address = (Address){0};
    const char *mark = strstr(url, "://"), *end = url + strlen(url);
    if (end - url >= MAX_URL_BYTES)
        return set_problem(problem, "%s is past the limit of %d bytes", variable, MAX_URL_BYTES - 1);
    if (!mark || (size_t)(mark - url) >= sizeof address->scheme)
        return set_problem(problem, "%s is not a URL, such as https://HOST/PATH", variable);
    const char *start = mark + strlen("://"), *slash = strchrnul(start, '/'), *at_sign = strrchr(start, '@');
    const char *host = at_sign ? at_sign + 1 : start;
    // Either reading of such a URL could send a password to the wrong host, or show it.
    if (host > slash) return set_problem(problem, "%s has a / before its @: write %%2F for / and %%40 for @", variable);
    if (host == slash) return set_problem(problem, "%s names no host", variable);
    for (const char *c = host; *c; c++)
        if (*c <= ' ' || *c > '~' || strchr("?#", *c))
            return set_problem(problem, "%s has a space, ?, # or other character that needs a %%XX escape", variable);
    if (at_sign) {
        const char *colon = memchr(start, ':', (size_t)(at_sign - start));
        decode_range(address->user, start, colon ? colon : at_sign);
        address->has_password = colon;
        if (colon) decode_range(address->password, colon + 1, at_sign);
    }
    while (end > slash && end[-1] == '/') end--;
    copy_range(address->scheme, url, mark);
    copy_range(address->authority, host, slash);
    copy_range(address->path, slash, end);
    snprintf(address->shown, sizeof address->shown, "%s://%.*s", address->scheme, (int)(end - host), host);
    return true;
}
