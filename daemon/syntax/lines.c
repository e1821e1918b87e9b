#include "daemon/syntax/lines.h"

#include "daemon/syntax/names.h"
#include "daemon/syntax/outline.h"

static const char TELLING_PIECES[] = "_LINE __builtin_COLUMN source_location SourceLocation assert";
static const char MACROS_WITHOUT_LINES[] = "PYBIND11_MODULE offsetof static_assert";

// In another library, any function may have __builtin_LINE() for a default argument.
static const char KNOWN_FOLDERS[] =
    "ATen/ c10/ torch/ THC/ pybind11/ cub/ thrust/ cuda/ nv/ cooperative_groups/ crt/ kjit/ sys/ bits/";

bool can_tell_lines(Tokens tokens, Installed *installed) {
    EACH(token, tokens) {
        if (token->kind == TOKEN_INCLUDE && strchr(token->text, '/') && !starts_with_any(token->text, KNOWN_FOLDERS))
            return true;
        if (token->kind != TOKEN_NAME || is_any(token, MACROS_WITHOUT_LINES)) continue;
        if (name_contains(token->text, token->length, TELLING_PIECES)) return true;
        // TORCH_CHECK(x.is_cuda())
        bool is_call = is(token + 1, "(") && skip_attribute(token) == token;
        if (is_call && (installed->uses(installed, token) & USE_DEFINES)) return true;
    }
    return false;
}
