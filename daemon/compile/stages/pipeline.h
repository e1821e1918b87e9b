// A file compiled by nvcc's own stages, each started as soon as the files that it reads are there.
#pragma once

#include "daemon/compile/reading.h"

// Every object of nvcc's is made here. The stages run in the reading's folder, which may hold the source and headers
// that kjit has written, and leave their files there. Sets the rest of the reading, the compilation's outcome and the
// product's payload. "nvcc_log_bytes" says how much of the log is from nvcc itself, before any stage.
bool run_pipeline(Task *task, Compilation *compilation, Reading *reading, Product *product);

// As compile_for_host.
bool compile_by_stages(Task *task, Compilation *compilation, Product *product);

// Whether a linker could see a name that nvcc has made from the source's path.
bool exports_private_names(Bytes output);
