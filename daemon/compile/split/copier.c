#include "daemon/compile/split/copier.h"

#include "daemon/compile/split/layouts.h"
#include "daemon/compile/split/signature.h"

// With these, code asks whether something would compile. A trap then answers where it should have been an error.
static const char TRAIT_PIECES[] =
    "constructible convertible assignable invocable invoke_result result_of common_type void_t declval";

void copy_as_is(Copier *copier, const Token *begin, const Token *end) {
    for (const Token *token = begin; token < end; token++) PUSH(copier->arena, &copier->out, *token);
}

void leave_gap(Copier *copier, const Token *begin, const Token *end) {
    for (const Token *token = begin; token < end; token++) {
        if (token->kind == TOKEN_DEFINE || (token->kind == TOKEN_PRAGMA && starts_with(token->text, "#pragma pack")))
            copy_as_is(copier, token, token + 1);
        if (!is_directive(token) && (token == begin || token->line != token[-1].line))
            PUSH(copier->arena, &copier->left_out, *token);
    }
    if (begin < end && begin->file == end[-1].file && end[-1].line > begin->line)
        PUSH(copier->arena, &copier->out,
             (Token){.text = "",
                     .file = begin->file,
                     .line = begin->line,
                     .kind = TOKEN_GAP,
                     .gap_lines = end[-1].line - begin->line});
}

void insert_code(Copier *copier, const Token *place, const char *code) {
    Tokens tokens = tokenize(copier->arena, string_bytes(code), place->file);
    EACH(token, tokens) {
        token->line = place->line;
        token->column = 0;
        if (token->flags & STARTS_LINE) token->flags = AFTER_SPACE;
        PUSH(copier->arena, &copier->out, *token);
    }
}

static void copy_whole(Copier *copier, const Part *part) {
    const Item *item = part->item;
    const Token *at = item->begin;
    if (part->members.count) {
        copier->copy_run(copier, at, item->members.items->begin);
        copy_parts(copier, part->members);
        at = item->members.items[item->members.count - 1].end;
        insert_code(copier, at, member_that_sums_offsets(copier->arena, part));
    }
    copier->copy_run(copier, at, item->end);
}

// struct Batch { torch::Tensor data; };   becomes   struct Batch;
static void copy_incomplete(Copier *copier, const Item *item) {
    const Token *closing = is(item->name + 1, "<") ? closing_angle(item->name + 1) : NULL;
    const Token *end = (closing ? closing : item->name) + 1;
    copier->copy_run(copier, item->begin, end);
    insert_code(copier, end - 1, ";");
    leave_gap(copier, end, item->end);
}

// torch::Tensor cache;   becomes   namespace cache {}
// A local of that name hides it, as it hid the variable. Any other use is an error.
static void copy_trap(Copier *copier, const Part *part) {
    TokenRefs names = declared_names(copier->arena, part->item);
    EACH(name, names) {
        if (!has_name(&copier->half->names, *name) ||
            (*name > part->item->begin && is(*name - 1, "::") && !(part->item->marks & MARK_ALIAS)))
            continue;
        const char *format = part->owner ? "static ::kjit::Dropped %s;" : "namespace %s {}";
        insert_code(copier, part->item->begin, arena_format(copier->arena, format, token_string(copier->arena, *name)));
        if (part->owner) copier->inexact = *name;
        if (part->owner && has_name(&copier->half->probed_members, *name)) copier->probed = *name;
    }
    leave_gap(copier, part->item->begin, part->item->end);
}

void copy_usually(Copier *copier, const Part *part) {
    if (part->form == FORM_WHOLE) copy_whole(copier, part);
    if (part->form == FORM_SIGNATURE) copy_signature(copier, part);
    if (part->form == FORM_TRAP) copy_trap(copier, part);
    if (part->form != FORM_INCOMPLETE) return;
    copy_incomplete(copier, part->item);
    copier->inexact = copier->incomplete = part->item->name;
}

void copy_parts(Copier *copier, Parts parts) {
    EACH(part, parts) {
        if (!part->is_kept)
            leave_gap(copier, part->item->begin, part->item->end);
        else if (!copier->copy_part(copier, part))
            copy_usually(copier, part);
    }
}

Reason check_traits(const Copier *copier) {
    const Half *half = copier->half;
    const Token *name = copier->probed;
    if (copier->incomplete && half->probes_size) name = copier->incomplete;
    if (copier->inexact && (half->probes_code || any_name_contains(&half->names, TRAIT_PIECES))) name = copier->inexact;
    if (!name) return (Reason){0};
    return because_of(name,
                      arena_format(copier->arena, "a trait may ask about %s, which has both host and device types",
                                   token_string(copier->arena, name)));
}
