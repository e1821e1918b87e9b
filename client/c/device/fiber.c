// makecontext enters a new stack once. The compiler's own longjmp does every later switch: the C library's is
// slower, and when fortified or sanitized it objects to a change of stack.
#include "client/c/device/fiber.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { CACHE_LINE = 64 };

typedef struct {
    Fiber *fiber;
    void (*run)(void *);
    void *argument;
    Fiber creator;
} Birth;

static _Thread_local Birth *being_born;

// Looking inside a switch, GCC would keep a caller's values in the registers that it seems to leave alone.
#if __has_attribute(noipa)
#define UNSANITIZED __attribute__((no_sanitize_address, noipa))
#else
#define UNSANITIZED __attribute__((no_sanitize_address, noinline))
#endif

#ifdef __aarch64__
// Clang has no __builtin_setjmp here. These two keep the registers that a call must keep, and the stack pointer.
__attribute__((returns_twice, visibility("hidden"))) int kjit_fiber_mark(void **resume);
__attribute__((noreturn, visibility("hidden"))) void kjit_fiber_jump(void **resume);
#define KEPT_REGISTERS(move)                                                                                           \
    move " x19, x20, [x0]\n" move " x21, x22, [x0, 16]\n" move " x23, x24, [x0, 32]\n" move                            \
         " x25, x26, [x0, 48]\n" move " x27, x28, [x0, 64]\n" move " x29, x30, [x0, 80]\n" move                        \
         " d8, d9, [x0, 96]\n" move " d10, d11, [x0, 112]\n" move " d12, d13, [x0, 128]\n" move                        \
         " d14, d15, [x0, 144]\n"
// clang-format off
__asm__(".pushsection .text\n.balign 4\n"
        ".globl kjit_fiber_mark, kjit_fiber_jump\n.hidden kjit_fiber_mark, kjit_fiber_jump\n"
        "kjit_fiber_mark:\n" KEPT_REGISTERS("stp") "mov x1, sp\nstr x1, [x0, 160]\nmov w0, 0\nret\n"
        "kjit_fiber_jump:\n" KEPT_REGISTERS("ldp") "ldr x1, [x0, 160]\nmov sp, x1\nmov w0, 1\nret\n"
        ".popsection");
// clang-format on
#define MARK(resume) kjit_fiber_mark(resume)
#define JUMP(resume) kjit_fiber_jump(resume)
#else
#define MARK(resume) __builtin_setjmp(resume)
#define JUMP(resume) __builtin_longjmp(resume, 1)
#endif

UNSANITIZED static void jump_to(Fiber *fiber) { JUMP(fiber->resume); }

UNSANITIZED void fiber_switch(Fiber *from, Fiber *to) {
    if (!MARK(from->resume)) jump_to(to);
}

UNSANITIZED static void be_born(void) {
    void (*run)(void *) = being_born->run;
    void *argument = being_born->argument;
    fiber_switch(being_born->fiber, &being_born->creator);
    run(argument);
}

UNSANITIZED bool fiber_create(Fiber *fiber, void (*run)(void *), void *argument) {
    char *stack = mmap(NULL, FIBER_STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return false;
    madvise(stack, FIBER_STACK_BYTES, MADV_NOHUGEPAGE);
    fiber->stack = stack;

    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    // Stacks that all began at one offset would share a few cache sets.
    context.uc_stack.ss_size = FIBER_STACK_BYTES - (uintptr_t)fiber->stack / FIBER_STACK_BYTES % 61 * CACHE_LINE;
    context.uc_link = NULL;
    makecontext(&context, be_born, 0);
    Birth birth = {.fiber = fiber, .run = run, .argument = argument};
    being_born = &birth;
    if (!MARK(birth.creator.resume)) setcontext(&context);
    being_born = NULL;
    return true;
}

void fiber_destroy(Fiber *fiber) {
    if (fiber->stack) munmap(fiber->stack, FIBER_STACK_BYTES);
    fiber->stack = NULL;
}
