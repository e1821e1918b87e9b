// The rules of the host half; parts.h says why they are safe. Host code is all kept, and so are types, unless they are
// made of a library that only nvcc can read. A device function is a signature at most, which nvcc makes of it too.
//
// Where nvcc compiles this half, no library is foreign, and only the source's own kernels are taken out.
#include "daemon/compile/split/host_rules.h"

static const char DEVICE_NAMESPACES[] = "cooperative_groups nvcuda wmma cub thrust";

static const char IN_PARENTHESES[] = "a device variable that is initialised in parentheses needs nvcc";
static const char THREAD_NAMES[] = "threadIdx blockIdx blockDim gridDim warpSize __syncthreads __syncwarp __activemask";
static const char NEVER_CALLED[] = "__attribute__((error(\"kjit left this function out of the host half\")));";
static const char NEVER_RUNS[] = "{ __builtin_trap(); }";

typedef struct {
    Half half; // first, so that its pointer leads here
    bool is_for_nvcc;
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

// struct Plugin : Registered<Plugin> { static inline bool is_ready = enrol(); friend int count() {...} };
// A base, a variable or host code may have an effect though nothing names the class.
static bool is_only_for_device(const Item *type) {
    if (type->members.count && is(find_token(type->specifiers, type->end, ": {"), ":")) return false;
    EACH(member, type->members) {
        unsigned marks = member->marks;
        bool is_function = member->kind == ITEM_FUNCTION;
        if (is_function && member->body && (marks & (MARK_DEVICE | MARK_HOST)) != MARK_DEVICE) return false;
        if ((!is_function && (marks & MARK_INLINE) && !(marks & MARK_CONSTEXPR)) || !is_only_for_device(member))
            return false;
    }
    return true;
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

static void judge_function(Judging *judging, Part *part) {
    const Item *item = part->item;
    Reason *reason = &judging->half.reason;
    if (item->marks & MARK_GLOBAL) {
        // __global__ void k(float *x) {...}
        if (item->body) part->form = FORM_STUB;
        if (item->body && part->owner) give_reason(reason, item->name, "a kernel is defined in a class");
    } else if (item->marks & (MARK_CONSTANT | MARK_SHARED)) {
        give_reason(reason, item->name, IN_PARENTHESES);
    } else if (judging->is_for_nvcc) {
        // A library's kernel may call any device function.
    } else if (!(item->marks & MARK_DEVICE)) {
        // void run() { k<<<1, 1>>>([] __device__ () {...}); }
        const Token *mark = item->body ? find_word(item->body, item->end, "__device__") : NULL;
        give_reason(reason, mark, "a __device__ lambda in host code needs nvcc");
    } else if (!(item->marks & (MARK_HOST | MARK_CONSTEXPR))) {
        judge_device_function(part);
    } else if (item->body && find_word(item->body, item->end, THREAD_NAMES) && !is_defined_out_of_scope(item)) {
        // template <class T> __host__ __device__ T lane() { return threadIdx.x % 32; }   Only a kernel can run that.
        part->form = FORM_SIGNATURE;
        part->new_body = NEVER_CALLED;
    }
}

static void judge(Half *half, Part *part) {
    Judging *judging = (Judging *)half;
    const Item *item = part->item;
    if (item->marks & MARK_MANAGED) give_reason(&half->reason, item->begin, "a __managed__ variable needs nvcc");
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
    } else if (item->marks & MARK_INSTANTIATION) {
        // template struct Span<int>;   Another file may count on its members.
    } else if (item->marks & (MARK_ALIAS | MARK_CLASS | MARK_CONSTEXPR)) {
        // using Reduce = cub::BlockReduce<float, 128>;
        if (trap_if_foreign(half, part) || part->owner) return;

        // struct Relu { __device__ float operator()(float x) const {...} };   A library finds a specialisation unnamed.
        bool is_class_alone = item->name && is(item->end - 2, "}") && !(item->marks & MARK_SPECIALIZATION);
        if (is_class_alone && find_word(item->begin, item->end, "__device__") && is_only_for_device(item))
            part->need = NEED_IF_NAMED;
    }
}

// __device__ Counter total(START);   That reads as a function, but no function of its name is defined.
static void check_declarations(Half *half) {
    Table defined = {0};
    EACH(part, half->parts) {
        if (part->item->body) add_names(half->arena, &defined, part->item->name, part->item->name + 1);
    }
    EACH(part, half->parts) {
        const Item *item = part->item;
        bool is_plain = !(item->marks & (MARK_HOST | MARK_TEMPLATE | MARK_OPERATOR | MARK_EXTERN));
        if (part->is_kept && item->kind == ITEM_FUNCTION && (item->marks & MARK_DEVICE) && is_plain &&
            !has_name(&defined, item->name) && !is(item->parameters + 1, ")"))
            give_reason(&half->reason, item->name, IN_PARENTHESES);
    }
}

Reason sort_out_host_half(Arena *arena, Items items, bool is_for_nvcc, Half *out) {
    Judging judging = {{.arena = arena,
                        .judge = judge,
                        .starts_foreign = is_for_nvcc ? nothing_is_foreign : is_device_namespace,
                        .absent_namespaces = is_for_nvcc ? "" : DEVICE_NAMESPACES,
                        .own_functions = MARK_HOST},
                       is_for_nvcc};
    sort_out(&judging.half, items);
    check_declarations(&judging.half);
    *out = judging.half;
    return out->reason;
}
