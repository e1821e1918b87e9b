// The kernel instances of a file, as far as its text shows them. The device half can then be compiled beside the host
// half, which has the last word: a wrong guess only wastes that compile.
#pragma once

#include "daemon/compile/split/host_half.h"
#include "daemon/compile/split/instances.h"

// Sets only their places and addresses. False when the text does not show them all.
bool guess_instances(Arena *arena, const HostHalf *host, Instances *out);

// If the guess names the same instances, puts the real ones in its order.
bool match_guess(Arena *arena, Instances guessed, Instances *real);
