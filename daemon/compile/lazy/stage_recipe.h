// The recipe of a file that nvcc has whole: each device pass's preprocessed text, and nvcc's commands for it. This is a
// stored format, "stages 1". Its JSON has these members under these names, and the texts follow one another, each with
// a NUL.
#pragma once

#include "daemon/compile/lazy/envelope.h"
#include "daemon/compile/lazy/tools.h"

// Commands have no program, and their files are in STAGE_FOLDER.
typedef struct {
    Strings cicc;
    const char *input, *output; // the names of its text and its PTX
    size_t offset, size;        // of the text
    KernelBodies kernels;
    Key digest;       // of all that an instance depends on, but for its kernel's body
    Key whole_digest; // likewise for the whole file
} RecipePass;

typedef struct {
    const char *target; // "sm_90a" for machine code, "compute_90" for PTX
    size_t pass;
    const char *option, *file; // fatbinary's word for it, and the name in that
    Strings ptxas;             // empty for PTX
} RecipeImage;

typedef struct {
    Envelope envelope;
    const char *name; // of the source
    Tools tools;
    const char *module_id_file, *module_id;
    LIST(RecipePass) passes;
    LIST(RecipeImage) images;
    Strings fatbinary; // its other options
    KernelInstances instances;
    Strings variables;
} StageRecipe;

// Empty, with no failure, where nvcc's commands are of a kind that a recipe can't hold.
Bytes write_stage_recipe(Task *task, const FilePasses *passes, Bytes skeleton_ptx);

bool is_stage_recipe(const Envelope *envelope);
bool read_stage_recipe(Task *task, const Envelope *envelope, StageRecipe *out);
