#include "daemon/doctor/process_image.h"

#include "daemon/build/process.h"

enum { MOST_LIBRARIES = 1000 };

typedef struct {
    Task *task;
    ProcessImage image;
    Strings environment_dirs, system_paths;
    int machine;
} Loader;

static Strings paths_in_loader_cache(Task *task) {
    Command command = {0};
    Output output;
    Strings paths = {0};
    ADD(task->arena, &command.arguments, "/sbin/ldconfig", "-p");
    if (!run_command(task, &command, &output)) return paths;
    Strings lines = strings_split(task->arena, output.text, '\n');
    EACH(line, lines) {
        const char *path = text_after(task->arena, *line, " => ", "");
        if (path) ADD(task->arena, &paths, path);
    }
    return paths;
}

static Strings candidates_for(const Loader *loader, const Loaded *parent, const char *name) {
    Arena *arena = loader->task->arena;
    Strings folders = {0}, paths = {0}, own = strings_split(arena, parent->object.search_path, ':');
    if (strchr(name, '/')) ADD(arena, &paths, client_path(loader->task, name));
    strings_extend(arena, &folders, loader->environment_dirs);
    const char *origin = folder_of(arena, parent->path);
    EACH(folder, own)
        ADD(arena, &folders, replace_all(arena, replace_all(arena, *folder, "${ORIGIN}", origin), "$ORIGIN", origin));
    EACH(folder, folders) ADD(arena, &paths, arena_format(arena, "%s/%s", client_path(loader->task, *folder), name));
    EACH(path, loader->system_paths) {
        if (equal(base_name(*path), name)) ADD(arena, &paths, *path);
    }
    return paths;
}

const Loaded *loaded_named(ProcessImage image, const char *name) {
    EACH(library, image) {
        if (equal((*library)->name, name)) return *library;
    }
    return NULL;
}

static void load_dependencies(Loader *loader, Loaded *parent);

static Loaded *load(Loader *loader, const char *name, Strings candidates) {
    Loaded *library = (Loaded *)loaded_named(loader->image, name);
    if (library && library->is_found) return library;
    if (!library) {
        library = NEW(loader->task->arena, Loaded);
        PUSH(loader->task->arena, &loader->image, library);
    }
    *library = (Loaded){.name = name};
    EACH(path, candidates) {
        if (!open_shared_object(loader->task, *path, &library->object) ||
            library->object.elf.header.e_machine != loader->machine)
            continue;
        library->path = *path;
        library->is_found = true;
        load_dependencies(loader, library);
        break;
    }
    return library;
}

static void load_dependencies(Loader *loader, Loaded *parent) {
    EACH(name, parent->object.needed) {
        if (loader->image.count >= MOST_LIBRARIES) return;
        Loaded *dependency = load(loader, *name, candidates_for(loader, parent, *name));
        PUSH(loader->task->arena, &parent->dependencies, dependency);
    }
}

static Loaded *load_path(Loader *loader, const char *path) {
    return load(loader, base_name(path), (Strings){&path, 1, 0});
}

static void make_visible(Loaded *library) {
    if (library->is_visible) return;
    library->is_visible = true;
    EACH(dependency, library->dependencies) make_visible(*dependency);
}

// Of PyTorch's libraries, only libtorch_global_deps.so is opened for all to see.
ProcessImage load_process_image(const Examined *examined, Loaded *library) {
    Task *task = examined->task;
    Arena *arena = task->arena;
    Loader loader = {task,
                     {0},
                     strings_split(arena, client_variable(task, "LD_LIBRARY_PATH"), ':'),
                     paths_in_loader_cache(task),
                     library->object.elf.header.e_machine};
    const char *python = examined->python ? real_path(arena, examined->python) : NULL;
    if (python) make_visible(load_path(&loader, python));
    if (examined->torch_root) {
        make_visible(load_path(&loader, arena_format(arena, "%s/lib/libtorch_global_deps.so", examined->torch_root)));
        load_path(&loader, arena_format(arena, "%s/lib/libtorch_python.so", examined->torch_root));
    }
    load_dependencies(&loader, library);
    make_visible(library);
    return loader.image;
}
