// Stacks that one operating-system thread switches between, with no system call.
#pragma once

#include <stdbool.h>

// As much as a GPU thread's local memory may be. Pages are backed only when touched.
enum { FIBER_STACK_BYTES = 576 << 10 };

// A zeroed one stands for the thread's own stack.
typedef struct {
    void *resume[21];
    char *stack;
} Fiber;

// `run` starts at the first switch to the fiber, and must not return.
bool fiber_create(Fiber *fiber, void (*run)(void *), void *argument);
void fiber_switch(Fiber *from, Fiber *to);
void fiber_destroy(Fiber *fiber);
