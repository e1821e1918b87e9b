#include "daemon/compile/lazy/lazy_object.h"

#include <unistd.h>

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/build/process.h"
#include "daemon/compile/lazy/history.h"
#include "daemon/compile/lazy/modules.h"
#include "daemon/compile/stages/host_reuse.h"
#include "daemon/compile/stages/object_file.h"
#include "daemon/compile/stages/plan.h"
#include "kernels/include/lazy/interface.h"

#define NAME_AND_SPACE(name, place, how) #name " "
static const char HOOKED_CALLS[] = KJIT_SYMBOL_CALLS(NAME_AND_SPACE) KJIT_REGISTRATION_CALLS;

// In place of what fatbinary writes. The stubs give the address of __fatDeviceText to __cudaRegisterFatBinary.
static const char ROOM_FOR_RECIPE[] =
    "asm(\".pushsection " KJIT_RECIPE_SECTION ", \\\"a\\\"\\n.balign 8\\nkjit_recipe: .quad 0\\n.popsection\");\n"
    "extern \"C\" __attribute__((visibility(\"hidden\"))) const char kjit_recipe[];\n"
    "static const void *const __fatDeviceText = kjit_recipe;\n";

static bool run_host_compiler(Task *task, const HostCompiler *compiler, Strings arguments, const char *output,
                              Bytes *out) {
    Command command = {0};
    strings_extend(task->arena, &command.arguments, compiler->command);
    strings_extend(task->arena, &command.arguments, arguments);
    ADD(task->arena, &command.arguments, "-o", output);
    Output said;
    if (!run_command(task, &command, &said)) return false;
    return said.succeeded ? map_output(task, output, out)
                          : task_fail(task, KJIT_ERROR_SYSTEM, "the support for lazy builds fails: %s", said.text);
}

static bool make_runtime(Task *task, void *context, Product *product) {
    const char *folder = scratch_folder(task);
    Strings arguments = strings_split(task->arena, "-x c -std=c11 -D_GNU_SOURCE -O2 -fPIC -fexceptions -w -c", ' ');
    ADD(task->arena, &arguments, own_headers(task, "lazy/runtime.c"));
    return folder && run_host_compiler(task, context, arguments, absolute_path(task->arena, folder, "runtime.o"),
                                       &product->payload);
}

CacheEntry *build_lazy_runtime(Task *task, const HostCompiler *compiler) {
    KeyBuilder key;
    key_start(&key, "lazy run-time " KJIT_LAZY_HEADERS_ID);
    key_add(&key, compiler->identity);
    Step step = {.key = key_finish(&key),
                 .kind = "helper",
                 .name = "runtime.c",
                 .make = make_runtime,
                 .context = (void *)compiler};
    return step_run(task, &step);
}

// False, with the failure in its job, if the host compiler has refused.
static bool make_host_object(Task *task, FilePasses *passes, Bytes *ptx, Bytes *out) {
    const CacheEntry *earlier = find_host_object(task, passes, KJIT_RECIPE_SECTION);
    if (!run_skeleton(task, passes, ptx) || !registers_only_kernels_and_variables(task, passes)) return false;
    if (earlier && take_host_object(task, passes, earlier, out)) return true;
    if (!run_skeleton(task, passes, ptx) ||
        !scratch_file(task, passes->folder, passes->fatbin, string_bytes(ROOM_FOR_RECIPE)) ||
        !run_jobs(task, passes->jobs, ONLY(STAGE_HOST_COMPILE)) || has_failed(passes->jobs) ||
        !read_stage_file(task, passes, base_name(STAGE_OUTPUT), out))
        return false;
    keep_host_object(task, passes, KJIT_RECIPE_SECTION, *out);
    return true;
}

static bool join_runtime(Task *task, const FilePasses *passes, Bytes host, Bytes recipe, Bytes *out) {
    Arena *arena = task->arena;
    const HostCompiler *compiler = &passes->compilation->host;
    Bytes object = with_section(arena, host, KJIT_RECIPE_SECTION, recipe);
    if (object.size) object = with_renamed_calls(arena, object, HOOKED_CALLS, KJIT_HOOK_PREFIX);
    const CacheEntry *runtime = object.size ? build_lazy_runtime(task, compiler) : NULL;
    const char *first = runtime ? scratch_file(task, passes->folder, "kjit-host.o", object) : NULL,
               *second = first ? scratch_link(task, passes->folder, "kjit-runtime.o", runtime) : NULL;
    Strings arguments = {0};
    ADD(arena, &arguments, "-r", "-nostdlib", first, second);
    return second &&
           run_host_compiler(task, compiler, arguments, absolute_path(arena, passes->folder, "kjit-lazy.o"), out);
}

// They will be wanted again, and the build has the machine's cores now. Any error is left for the first use to report.
static void compile_those_used_before(Task *task, Bytes sealed) {
    Envelope envelope;
    StageRecipe recipe;
    LazyOrder order;
    Strings gpus = {0}, symbols = {0};
    if (!open_envelope(task, sealed, &envelope) || !read_stage_recipe(task, &envelope, &recipe)) return;
    KernelInstances used = instances_used_before(task, &recipe, &gpus);
    EACH(instance, used) ADD(task->arena, &symbols, instance->symbol);
    if (used.count && place_order(task, &recipe, gpus, &order)) prepare_symbols(task, &order, symbols);
}

bool make_lazy_object(Task *task, FilePasses *passes, Product *product) {
    const char *depfile = passes->host_compile->run.depfile;
    Bytes ptx, host, recipe;
    if (has_device_debugging(passes)) return false;
    if (make_host_object(task, passes, &ptx, &host) && (recipe = write_stage_recipe(task, passes, ptx)).size &&
        join_runtime(task, passes, host, recipe, &product->payload)) {
        json_object_set_new(product->meta, "lazy", json_boolean(instances_in_ptx(task->arena, ptx).count));
        product->is_transient |= !inputs_pin(product->inputs); // the recipe's texts name their folders
        unlink(replace_all(task->arena, passes->with_stubs->job->run.stage->output, STAGE_FOLDER, passes->folder));
        compile_those_used_before(task, recipe);
        return true;
    }
    if (passes->host_compile->run.outcome.status) return true;
    log_progress(task, "%s can't be built lazily", compilation_name(passes->compilation));
    start_again(task, passes, depfile);
    return false;
}
