#include "daemon/extension/lazy/choice.h"

#include "daemon/compile/spec/commands.h"
#include "daemon/extension/lazy/settings.h"
#include "util/elf.h"

// Each takes a kernel's address inside a struct.
static const char GRAPH_NODE_CALLS[] = "cudaGraphAddKernelNode cudaGraphAddNode cudaGraphKernelNodeSetParams "
                                       "cudaGraphNodeSetParams cudaGraphExecKernelNodeSetParams "
                                       "cudaGraphExecNodeSetParams cudaLaunchCooperativeKernelMultiDevice";

bool builds_graph_nodes(Task *task, const Unit *unit) {
    Bytes object;
    ElfFile elf;
    if (!map_entry(task, unit->built.object, &object) || !elf_open(&elf, object.data, object.size)) return true;
    for (size_t i = 0; i < elf_symbol_count(&elf); i++) {
        Elf64_Sym symbol;
        if (starts_with_any(elf_symbol(&elf, i, &symbol), GRAPH_NODE_CALLS)) return true;
    }
    return false;
}

bool wants_lazy(Task *task, const Extension *extension) {
    return extension->project.has_lazy_stages && !extension->project.is_portable && !extension->project.is_standalone &&
           !extension->output && lazy_settings_fit(task);
}

bool has_deferred_kernels(const CacheEntry *entry) {
    const json_t *files = json_object_get(entry->meta, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        if (get_flag(json_array_get(files, i), "lazy")) return true;
    return false;
}
