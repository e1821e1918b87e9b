#include "daemon/compile/stages/device_reuse.h"

#include "build_id.h"
#include "daemon/build/memo.h"
#include "daemon/device/ptx_slices.h"

// The note of this name holds the key of cicc's step.
static Key name_of_note(Task *task, const FilePasses *passes, const TextPass *pass) {
    KeyBuilder key;
    key_start(&key, "device code " KJIT_COMPILE_RECIPE_ID);
    key_add(&key, passes->compilation->toolkit.identity);
    key_add_strings(&key, pass->job->run.stage->command);
    key_add(&key, client_folder(task));
    key_add(&key, pass->parts.device_digest.hex);
    EACH(kernel, pass->parts.kernels) key_add(&key, kernel->digest.hex);
    return key_finish(&key);
}

void note_device_code(Task *task, const FilePasses *passes) {
    Bytes module_id;
    if (!read_stage_file(task, passes, passes->module_id, &module_id)) return;
    EACH(pass, passes->devices) {
        if (!is_silent(pass->job) || !*pass->job->run.key.hex) continue;
        json_t *note =
            arena_json(task->arena, json_pack("{s:s,s:s,s:s}", "step", pass->job->run.key.hex, "module_id",
                                              module_id.data, "text", key_of(pass->text.data, pass->text.size).hex));
        if (note) write_json_note(task, name_of_note(task, passes, pass).hex, note);
    }
}

// The kernels' bodies may add variables to those that the skeleton has.
static bool has_same_instances(Arena *arena, Bytes skeleton, Bytes ptx) {
    KernelInstances now = instances_in_ptx(arena, skeleton), before = instances_in_ptx(arena, ptx);
    if (now.count != before.count) return false;
    for (size_t i = 0; i < now.count; i++)
        if (!equal(now.items[i].symbol, before.items[i].symbol) || depends_on_host_code(now.items[i].symbol))
            return false;
    Strings needed = symbols_of_module(arena, read_ptx_module(arena, skeleton)),
            present = symbols_of_module(arena, read_ptx_module(arena, ptx));
    EACH(symbol, needed) {
        if (!strings_contain(present, *symbol)) return false;
    }
    return true;
}

static bool recall_passes(Task *task, FilePasses *passes, const json_t *const *notes) {
    Bytes skeleton, module_id, ptx;
    if (!run_skeleton(task, passes, &skeleton) || !is_silent(passes->with_stubs->job) ||
        !read_stage_file(task, passes, passes->module_id, &module_id))
        return false;
    EACH(pass, passes->devices) {
        const json_t *note = *notes++;
        if (!equal(module_id.data, get_string_or(note, "module_id", "")) ||
            !recall_stage(task, &pass->job->run, key_from_digits(get_string(note, "step"))))
            return false;
        pass->job->state = JOB_DONE;
    }
    return read_stage_file(task, passes, base_name(passes->with_stubs->job->run.stage->output), &ptx) &&
           has_same_instances(task->arena, skeleton, ptx);
}

// Where the text is the very same, cicc's own step is found.
void reuse_device_code(Task *task, FilePasses *passes) {
    const json_t **notes = NEW_ARRAY(task->arena, const json_t *, passes->devices.count), **note = notes;
    EACH(pass, passes->devices) {
        if (!(*note = read_json_note(task, name_of_note(task, passes, pass).hex)) ||
            equal(get_string_or(*note++, "text", ""), key_of(pass->text.data, pass->text.size).hex))
            return;
    }
    if (recall_passes(task, passes, notes)) {
        log_progress(task, "the device code of %s is as it was", compilation_name(passes->compilation));
        return;
    }
    reset_job(task->arena, passes->host.job);
    EACH(pass, passes->devices) reset_job(task->arena, pass->job);
}
