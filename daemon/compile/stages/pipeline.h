// A file compiled by nvcc's own stages, each started as soon as the files that it reads are there.
#pragma once

#include "daemon/compile/compilation.h"

// As compile_for_host. "nvcc_log_bytes" says how much of the log is from nvcc itself, before any stage.
bool compile_by_stages(Task *task, Compilation *compilation, Product *product);
