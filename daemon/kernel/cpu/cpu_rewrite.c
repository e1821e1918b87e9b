#include "daemon/kernel/cpu/cpu_rewrite.h"

#include <stdlib.h>

#include "daemon/support/table.h"
#include "daemon/syntax/kernel_address.h"
#include "daemon/toolchain/diagnostics.h"

typedef struct {
    const char *before, *instead, *after;
} Edit;

typedef struct {
    Arena *arena;
    Tokens tokens;
    Edit *edits; // one for each token
} Rewriter;

static Edit *edit_of(const Rewriter *rewriter, const Token *token) {
    return &rewriter->edits[token - rewriter->tokens.items];
}

static const char *unquote(Arena *arena, const Token *literal) {
    Text text = text_new(arena);
    for (const char *at = literal->text + 1; at < literal->text + literal->length - 1; at++) {
        at += *at == '\\';
        text_add_bytes(&text, at, 1);
    }
    return text.data;
}

// The tokens of the user's files, placed by the preprocessor's line markers.
static Tokens users_tokens(Arena *arena, Bytes text, Strings installed_dirs) {
    Tokens tokens = {.items = NEW(arena, Token)};
    Lexer lexer = lexer_start(arena, text, "");
    bool is_users = false;
    for (Token token = lexer_next(&lexer); token.kind;) {
        if (!(token.flags & STARTS_LINE) || !is(&token, "#")) {
            if (is_users) PUSH(arena, &tokens, token);
            token = lexer_next(&lexer);
            continue;
        }
        Token number = lexer_next(&lexer);
        Lexer ahead = lexer;
        Token file = lexer_next(&ahead);
        if (number.kind == TOKEN_NUMBER && file.kind == TOKEN_LITERAL) {
            lexer.file = unquote(arena, &file);
            lexer.line = (uint32_t)strtoul(number.text, NULL, 10) - 1;
            is_users = !is_below_any(lexer.file, installed_dirs);
        }
        for (token = number; !(token.flags & STARTS_LINE);) token = lexer_next(&lexer);
    }
    return tokens;
}

// A block runs on one thread of the pool, so that thread's own variables serve as its shared memory.
static void rewrite_shared(Rewriter *rewriter, const Token *keyword) {
    const Token *first = keyword, *storage = NULL;
    while (first > rewriter->tokens.items && !is_any(first - 1, "; { }")) first--;
    Item declaration = {.kind = ITEM_OTHER, .specifiers = first, .end = keyword};
    while (declaration.end->kind && !is(declaration.end++, ";")) continue;
    for (const Token *at = first; at < declaration.end; at++) {
        if (is_any(at, "static extern")) storage = at;
        if (is(at, "alignas") && is(at + 1, "(")) { // C++ has it only before all specifiers
            edit_of(rewriter, at)->instead = "__attribute__((aligned";
            edit_of(rewriter, closing_bracket(at + 1))->after = "))";
        }
    }
    if (storage) edit_of(rewriter, storage)->instead = "";
    edit_of(rewriter, keyword)->instead = "static thread_local __attribute__((aligned(16)))";
    if (!storage || !is(storage, "extern")) return;

    TokenRefs names = declared_names(rewriter->arena, &declaration);
    EACH(name, names) {
        const char *text = token_string(rewriter->arena, *name);
        edit_of(rewriter, *name)->instead = arena_format(rewriter->arena, "(&%s)", text);
        const Token *end = *name;
        while (end->kind && !is_any(end, ", ;")) end = is_opening(end) ? closing_bracket(end) : end + 1;
        edit_of(rewriter, end)->before =
            arena_format(rewriter->arena, " = reinterpret_cast<decltype(%s)>(::kjit::cpu::dynamic_shared)", text);
    }
}

static bool starts_statement(const Token *token, const Token *body) {
    if (!is(token - 1, ")")) return is_any(token - 1, "; { } else do");
    const Token *at = token - 1;
    for (int depth = 1; depth && at > body; depth += is(at, ")") - is(at, "(")) at--;
    return is_any(at - 1, "if for while constexpr");
}

// The ";" of a statement that assigns to an element of the array at `name`, or NULL.
static const Token *end_of_store(const Token *name, const Token *body) {
    const Token *at = name + 1;
    while (is(at, "[") && closing_bracket(at)->kind) at = closing_bracket(at) + 1;
    if (at == name + 1 || !is_any(at, "= += -= *= /= %= &= |= ^=") || !starts_statement(name, body)) return NULL;
    for (; at->kind && !is(at, ";") && !is_closing(at); at++)
        if (is_opening(at) && !(at = closing_bracket(at))->kind) return NULL;
    return is(at, ";") ? at : NULL;
}

// Older kernels count on a warp moving in step through volatile memory. Its lanes meet before such a store's right
// side, between that and the store, which C++17 orders so, and afterwards.
static void keep_warps_in_step(Rewriter *rewriter, const Item *function) {
    Table volatiles = {0};
    for (const Token *at = function->parameters, *end; at < function->end; at++) {
        if (is(at, "volatile")) {
            while (at + 1 < function->end && !is_any(at + 1, "[ = ; , ) ( >")) at++;
            if (at->kind == TOKEN_NAME && !is(at, "volatile"))
                table_put(rewriter->arena, &volatiles, at->text, at->length, at);
        } else if (at > function->body && table_find(&volatiles, at->text, at->length) &&
                   (end = end_of_store(at, function->body))) {
            const char *meet = arena_format(rewriter->arena, "::kjit::cpu::converge(%td)", at - rewriter->tokens.items);
            edit_of(rewriter, at)->before = arena_format(rewriter->arena, "%s, (%s, ", meet, meet);
            edit_of(rewriter, at)->after = ")";
            edit_of(rewriter, end)->before = arena_format(rewriter->arena, ", %s", meet);
        }
    }
}

// The kernel's address needs a name for each template parameter: "template <int>" gets "template <int kjit_0>".
static const char *own_address(Rewriter *rewriter, const Item *kernel) {
    Arena *arena = rewriter->arena;
    Item named = *kernel;
    Parameters parameters =
        kernel->marks & MARK_TEMPLATE ? parameters_in(arena, kernel->template_parameters) : (Parameters){0};
    Strings list = {0};
    EACH(parameter, parameters) {
        const char *name =
            parameter->name ? token_string(arena, parameter->name) : arena_format(arena, "kjit_%zu", list.count);
        if (!parameter->name && is(parameter->end - 1, ")")) break; // as in "void (*)(int)", where it would go inside
        if (!parameter->name) edit_of(rewriter, parameter->end)->before = arena_format(arena, " %s ", name);
        ADD(arena, &list, arena_format(arena, "class %s%s", parameter->is_pack ? "..." : "", name));
    }
    named.template_parameters =
        tokenize(arena, string_bytes(arena_format(arena, "<%s>", strings_join(arena, list, ", "))), "").items;
    return kernel_address(arena, &named);
}

// The demangler's reader takes the prefix off again.
static void rename_clashes(Rewriter *rewriter, Strings clashes) {
    EACH(token, rewriter->tokens) {
        if (token->kind != TOKEN_NAME) continue;
        const char *name = token_string(rewriter->arena, token);
        bool in_std = token >= rewriter->tokens.items + 2 && is(token - 1, "::") && is(token - 2, "std");
        if (!strings_contain(clashes, arena_format(rewriter->arena, "std::%s", name)) &&
            (in_std || !strings_contain(clashes, name)))
            continue;
        token->text = edit_of(rewriter, token)->instead = arena_format(rewriter->arena, "kjit_std_%s", name);
        token->length = (uint32_t)strlen(token->text);
    }
}

static void rewrite_items(Rewriter *rewriter, Items items) {
    EACH(item, items) {
        rewrite_items(rewriter, item->members);
        if (item->kind == ITEM_FUNCTION && item->body && !(item->marks & MARK_CONSTEXPR))
            keep_warps_in_step(rewriter, item);
        if (is_kernel(item) && item->body)
            edit_of(rewriter, item->body)->after = arena_format(
                rewriter->arena, " (void)&::kjit::cpu::EntryOf<-1, %s>::run;", own_address(rewriter, item));
        for (const Token *at = item->specifiers; is_device_variable(item) && at < item->end; at++)
            if (is_any(at, "__device__ __constant__ __managed__"))
                edit_of(rewriter, at)->instead = "__attribute__((used))";
    }
}

static const char *unsupported(const Token *token) {
    if (is_any(token, "wmma nvcuda")) return "wmma needs a GPU's tensor cores, and can't run on target cpu";
    if (is(token, "__device_builtin__")) return "this header of CUDA's needs a GPU, and can't be used on target cpu";
    if (!is_any(token, "asm __asm__ __asm")) return NULL;
    while (token->kind == TOKEN_NAME || is(token, "(")) token++;
    return is(token, "\"\"") && token[1].kind != TOKEN_LITERAL ? NULL
                                                               : "inline PTX needs a GPU, and can't run on target cpu";
}

// Starts a new line of output that counts as the token's own, so that carets stay under what follows.
static void resume_at(Text *out, const Token *token, unsigned column) {
    text_format(out, "\n# %u ", token->line);
    text_add_c_string(out, token->file);
    text_format(out, "\n%*s", (int)column, "");
}

static void write_edited(const Rewriter *rewriter, const Token *originals, Bytes original, Text *out) {
    const char *copied = original.data;
    for (size_t i = 0; i < rewriter->tokens.count; i++) {
        const Token *token = &originals[i];
        const Edit *edit = &rewriter->edits[i];
        if (!edit->before && !edit->instead && !edit->after) continue;
        text_add_bytes(out, copied, (size_t)(token->text - copied));
        if (edit->before) {
            text_add(out, edit->before);
            resume_at(out, token, token->column);
        }
        const char *text = edit->instead ? edit->instead : token_string(rewriter->arena, token);
        text_format(out, "%-*s%s", (int)token->length, text, edit->after ? edit->after : "");
        if (edit->after || strlen(text) > token->length) resume_at(out, token, token->column + token->length);
        copied = token->text + token->length;
    }
    text_add_bytes(out, copied, (size_t)(original.data + original.size - copied));
}

Reason rewrite_for_cpu(Arena *arena, Bytes preprocessed, Strings installed_dirs, Strings clashes, CpuRewrite *out) {
    Rewriter rewriter = {.arena = arena, .tokens = users_tokens(arena, preprocessed, installed_dirs)};
    rewriter.edits = NEW_ARRAY(arena, Edit, rewriter.tokens.count + 1);
    const Token *originals = rewriter.tokens.items;
    if (clashes.count) {
        size_t bytes = (rewriter.tokens.count + 1) * sizeof *originals;
        rewriter.tokens.items = memcpy(arena_alloc(arena, bytes), originals, bytes);
        rename_clashes(&rewriter, clashes);
    }
    EACH(token, rewriter.tokens) {
        if (token->kind != TOKEN_NAME) continue;
        const char *why = unsupported(token);
        if (why) {
            out->column = token->column + 1U;
            return (Reason){why, token->file, token->line};
        }
        if (is_any(token, "__global__ __device__ __host__ __constant__ __managed__"))
            edit_of(&rewriter, token)->instead = "";
        // As a macro it would break the standard headers, which name the attribute.
        if (is(token, "__noinline__") && !is(token + 1, ")"))
            edit_of(&rewriter, token)->instead = "__attribute__((noinline))";
        if (is(token, "__shared__")) rewrite_shared(&rewriter, token);
    }
    outline(arena, rewriter.tokens, &out->outline); // where it can't be read, the compiler will say why
    rewrite_items(&rewriter, out->outline);
    if (clashes.count) { // the description has the names as the user wrote them
        out->outline = (Items){0};
        outline(arena, users_tokens(arena, preprocessed, installed_dirs), &out->outline);
    }
    out->text = text_new(arena);
    write_edited(&rewriter, originals, preprocessed, &out->text);
    return (Reason){0};
}
