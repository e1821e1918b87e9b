// Which instances this cache's users have launched, so that after an edit or an upgrade none waits for them one by one.
// An instance is known by its file's name and its id, which an edit of the file leaves alone.
#pragma once

#include "daemon/compile/lazy/order.h"

void remember_instance(Task *task, const LazyOrder *order, const KernelInstance *instance);

// `gpus` may be NULL. It gets those on which the last of them was used.
KernelInstances instances_used_before(Task *task, const StageRecipe *recipe, Strings *gpus);
