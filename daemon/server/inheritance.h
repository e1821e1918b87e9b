#pragma once

// Sheds what the daemon inherits from its first client: descriptors, signal settings, limits, cores and variables.
void disown_parent(void);
