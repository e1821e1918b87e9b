#include "daemon/compile/routes/device/half_job.h"

#include "build_id.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/cuda_flags.h"
#include "daemon/compile/spec/host_flags.h"

// NVRTC names an anonymous namespace after the file's first external definition, or else after the time and the pid.
static const char NAMING_DEFINITION[] = "__device__ void kjit_names_the_module() {}\n";

Key identity_of_device_command(const Project *project, bool uses_nvcc) {
    KeyBuilder key;
    key_start(&key, "device half " KJIT_EXTENSION_RECIPE_ID KJIT_NVRTC_HEADERS_ID);
    key_add_headers(&key, project, &project->cu_flags.compiler, project->cu_flags.dialect);
    key_add_number(&key, uses_nvcc ? 1 + project->cu_flags.optimised : 0);
    if (uses_nvcc) key_add(&key, project->device_identity.hex);
    key_add_strings(&key, project->nvcc_flags.device);
    return key_finish(&key);
}

// The half has had the user's macros and folders.
static const NvccFlags *flags_for_half(Task *task, const Project *project) {
    NvccFlags *flags = NEW(task->arena, NvccFlags);
    *flags = project->nvcc_flags;
    flags->macros = flags->include_dirs = (Strings){0};
    ADD(task->arena, &flags->include_dirs, own_headers(task, "extension/subsets"),
        own_headers(task, "extension/device"), own_headers(task, "extension"), project->torch.include_dir);
    return flags;
}

static const OwnText *nvcc_for_half(Task *task, const Project *project) {
    OwnText *nvcc = NEW(task->arena, OwnText);
    *nvcc = command_for_own_text(task, project);
    // These warnings are about what has become unused or undefined with the host code gone.
    ADD(task->arena, &nvcc->command, "-diag-suppress=114,177,550,821");
    ADD(task->arena, &nvcc->preprocessor_flags, "-I", own_headers(task, "extension/subsets"));
    return nvcc;
}

DeviceJob job_for_half(Task *task, const Project *project, const Source *source, const char *target, bool uses_nvcc,
                       const DeviceSource *half) {
    const NvccFlags *flags = flags_for_half(task, project);
    const char *text = arena_format(task->arena, "%s\n#line 1 \"" WANTED_FILE "\"\n%s", half->text.data,
                                    uses_nvcc ? "" : NAMING_DEFINITION);
    return (DeviceJob){.name = flags->debug || flags->line_info ? source->path : base_name(source->path),
                       .folder = "/",
                       .text = string_bytes(text),
                       .target = target,
                       .flags = flags,
                       .toolkit = &project->toolkit,
                       .nvcc = uses_nvcc ? nvcc_for_half(task, project) : NULL,
                       .logged = logged_source(task, project, source),
                       .headers = half->headers,
                       .uses_runtime = half->uses_runtime,
                       .first_lines = half->command_line,
                       .command_identity = identity_of_device_command(project, uses_nvcc),
                       .shape = half->shape,
                       .tokens = half->tokens};
}

void add_lines(Arena *arena, DeviceJob *job, const char *lines) {
    job->text = string_bytes(arena_format(arena, "%s%s", job->text.data, lines));
}

const char *parameter_layout(Arena *arena, const char *address) {
    return arena_format(arena, "::kjit::LayoutOf<decltype(%s)>::value", address);
}

// NVRTC's expressions are not preprocessed, so the numbers are worked out in the text.
void ask_for_kernels(Arena *arena, DeviceJob *job, Strings addresses, Strings variables, Strings layouts) {
    Strings numbers = {0};
    Text lines = text_new(arena);
    strings_extend(arena, &job->expressions, addresses);
    EACH(variable, variables) ADD(arena, &job->expressions, arena_format(arena, "&::%s", *variable));
    EACH(address, addresses) ADD(arena, &numbers, parameter_layout(arena, *address));
    strings_extend(arena, &numbers, layouts);
    EACH(number, numbers) {
        ptrdiff_t place = number - numbers.items;
        text_format(&lines, "constexpr unsigned long kjit_number_%td = %s;\n", place, *number);
        ADD(arena, &job->expressions, arena_format(arena, "&::kjit::fact<kjit_number_%td>", place));
    }
    add_lines(arena, job, lines.data);
}
