// The rules of the host half; parts.h says why they are safe. Host code is all kept, and so are types, unless they are
// made of a library that only nvcc can read. A device function is a signature at most, which nvcc makes of it too.
//
// Where nvcc compiles this half, no library is foreign, and the device code that host code hands to one stays whole.
#include "daemon/extension/split/host_rules.h"

static const char DEVICE_NAMESPACES[] = "cooperative_groups nvcuda wmma cub thrust";

static const char STAYING_ATTRIBUTES[] = "constructor destructor used __constructor__ __destructor__ __used__";

static const char NEVER_RUNS[] = "{ __builtin_trap(); }";
static const char NEVER_CALLED[] = "__attribute__((error(\"kjit left this function out of the host half\")));";

typedef struct {
    Half half; // first, so that its pointer leads here
    bool is_for_nvcc;
    Reason reason;
} Judging;

static bool is_device_namespace(const Half *half, const Token *name) {
    return is_any(name, DEVICE_NAMESPACES) && is_any(name + 1, ":: ;");
}

static bool nothing_is_foreign(const Half *half, const Token *name) { return false; }

static bool deduces_result(const Item *function) {
    const Token *closing = closing_bracket(function->parameters),
                *end = function->body ? function->body : function->end;
    return find_word(function->specifiers, function->name, "auto") && find_token(closing, end, "->") == end;
}

static bool is_marked_to_stay(const Item *function) {
    return find_word(function->begin, function->body ? function->body : function->end, STAYING_ATTRIBUTES);
}

// struct Plugin { static inline bool is_registered = enrol(); friend int count() {...} };
static bool matters_unnamed(const Item *type) {
    EACH(member, type->members) {
        unsigned marks = member->marks;
        bool is_function = member->kind == ITEM_FUNCTION;
        bool has_host_body = is_function && member->body && (!(marks & MARK_DEVICE) || (marks & MARK_HOST));
        if (has_host_body && (is_marked_to_stay(member) || ((marks & MARK_FRIEND) && !(marks & MARK_OPERATOR))))
            return true;
        if ((!is_function && (marks & MARK_INLINE) && !(marks & MARK_CONSTEXPR)) || matters_unnamed(member))
            return true;
    }
    return false;
}

static void judge_device_function(Part *part) {
    const Item *item = part->item;
    // struct Sum { __device__ Sum() {} };   The host's copy of a device variable runs it.
    if (has_empty_body(item) && is_structor(item, part->owner) && is(item->parameters + 1, ")")) return;

    // __device__ float relu(float x) {...}   Traits and the initialisers of device variables may name it.
    part->form = FORM_SIGNATURE;
    bool needs_body = item->body && !is(item->body, ":") && !deduces_result(item);
    part->new_body = needs_body ? NEVER_RUNS : ";";
    if (part->owner) return;
    if (is_defined_out_of_scope(item) && (!needs_body || (item->marks & MARK_OPERATOR) || is_structor(item, NULL)))
        part->need = NEED_NEVER; // its class declares it
    else
        part->need = item->marks & MARK_OPERATOR ? NEED_ALWAYS : NEED_IF_NAMED;
}

// __device__ float relu(float x) {...}   A library's kernel calls it only through code that names it, or else the
// assembler misses it. So an edit of a function that only the source's own kernels call leaves this half alone.
static void judge_for_nvcc(Part *part) {
    const Item *item = part->item;
    if (!(item->marks & MARK_DEVICE) || (item->marks & MARK_HOST) || !item->body || part->owner ||
        is_special_function(item, NULL) || is_defined_out_of_scope(item))
        return;
    part->form = FORM_SIGNATURE;
    part->new_body = ";";
    part->is_whole_if_named = true;
}

static void judge_function(Judging *judging, Part *part) {
    const Item *item = part->item;
    bool is_local = part->owner || (item->marks & (MARK_STATIC | MARK_INLINE | MARK_CONSTEXPR | MARK_TEMPLATE));
    if (item->marks & MARK_GLOBAL) {
        // __global__ void k(float *x) {...}
        if (item->body) part->form = FORM_STUB;
        if (item->body && part->owner) decline(&judging->reason, item->name, "a kernel is defined in a class");
    } else if (judging->is_for_nvcc) {
        judge_for_nvcc(part);
    } else if (!(item->marks & MARK_DEVICE)) {
        // void run() { k<<<1, 1>>>([] __device__ () {...}); }
        const Token *mark = item->body ? find_word(item->body, item->end, "__device__") : NULL;
        decline(&judging->reason, mark, "a __device__ lambda in host code needs nvcc");
    } else if (!(item->marks & (MARK_HOST | MARK_CONSTEXPR))) {
        judge_device_function(part);
    } else if (is_local && !is_special_function(item, part->owner) && !is_marked_to_stay(item) &&
               !is_defined_out_of_scope(item)) {
        // inline __host__ __device__ int ceil_div(int a, int b) {...}   Unless host code names it, only a library
        // could.
        part->form = FORM_SIGNATURE;
        part->new_body = NEVER_CALLED;
        part->is_whole_if_named = true;
    }
}

static void judge(Half *half, Part *part) {
    Judging *judging = (Judging *)half;
    const Item *item = part->item;
    if (item->marks & MARK_MANAGED) decline(&judging->reason, item->begin, "a __managed__ variable needs nvcc");
    if (item->kind == ITEM_FUNCTION) {
        judge_function(judging, part);
    } else if (item->marks & MARK_SHARED) {
        // extern __shared__ float tile[];
        part->need = NEED_IF_NAMED;
        part->form = FORM_TRAP;
    } else if (is_device_variable(item)) {
        // __constant__ float weights[9];
        part->need = NEED_IF_NAMED;
    } else if (is_using_directive(item) || is(item->specifiers, "static_assert")) {
        // using namespace cooperative_groups;
        // static_assert(sizeof(Reduce::TempStorage) < 4096);   The device half has it.
        if (mentions_foreign(half, item->begin, item->end)) part->need = NEED_NEVER;
    } else if (item->marks & (MARK_ALIAS | MARK_CLASS | MARK_CONSTEXPR)) {
        // using Reduce = cub::BlockReduce<float, 128>;
        if (trap_if_foreign(half, part) || part->owner) return;

        // struct Relu { __device__ float operator()(float x) const {...} };   A library finds a specialisation unnamed.
        bool is_class_alone = item->name && is(item->end - 2, "}") && !(item->marks & MARK_SPECIALIZATION);
        if (is_class_alone && find_word(item->begin, item->end, "__device__") && !matters_unnamed(item))
            part->need = NEED_IF_NAMED;
    }
}

Reason sort_out_host_half(Arena *arena, Items items, bool is_for_nvcc, Half *out) {
    Judging judging = {{arena, judge, is_for_nvcc ? nothing_is_foreign : is_device_namespace}, is_for_nvcc};
    sort_out(&judging.half, items);
    *out = judging.half;
    return judging.reason;
}
