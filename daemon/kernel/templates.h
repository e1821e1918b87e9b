// The "templates" of a module's description (docs/protocol.md): what a client needs to name an instance from a
// launch's arguments. The compiler then checks that name like any other.
#pragma once

#include "daemon/syntax/outline.h"

json_t *describe_templates(Arena *arena, Items outline);
