#include "daemon/doctor/examined.h"

#include <stdlib.h>

#include "daemon/build/workspace.h"

const char *text_after(Arena *arena, const char *text, const char *mark, const char *ends) {
    const char *start = text ? strstr(text, mark) : NULL;
    return start ? arena_copy(arena, start + strlen(mark), strcspn(start + strlen(mark), ends)) : NULL;
}

const char *text_in_file(Arena *arena, const char *folder, const char *name, const char *mark, const char *ends) {
    Bytes text;
    bool is_read = arena_read_file(arena, arena_format(arena, "%s/%s", folder, name), 4 << 20, &text);
    return is_read ? text_after(arena, text.data, mark, ends) : NULL;
}

int major_version(const char *text) { return text ? (int)strtol(text, NULL, 10) : 0; }

bool open_shared_object(Task *task, const char *path, SharedObject *out) {
    Bytes image;
    return is_file(path) && map_output(task, path, &image) && read_shared_object(task->arena, image, out);
}

bool open_torch_library(const Examined *examined, const char *name, SharedObject *out) {
    Task *task = examined->task;
    return open_shared_object(task, arena_format(task->arena, "%s/lib/%s", examined->torch_root, name), out);
}

static const char *torch_fact(const Examined *examined, const char *line_start) {
    Arena *arena = examined->task->arena;
    return text_after(arena, text_in_file(arena, examined->torch_root, "version.py", line_start, "\n"), "'", "'");
}

static bool exports_cxx11_abi(const Examined *examined) {
    SharedObject c10;
    if (!open_torch_library(examined, "libc10.so", &c10)) return false;
    const char *name;
    for (size_t index = 0; (name = next_symbol(&c10, SYMBOL_EXPORTED, &index));)
        if (starts_with(name, "_ZN3c10") && strstr(name, "__cxx11")) return true;
    return false;
}

bool read_examined(Task *task, Examined *examined) {
    const json_t *header = task->request->frame.header, *python = json_object_get(header, "python");
    *examined = (Examined){.task = task, .problems = arena_json(task->arena, json_array())};
    if (!read_text(task, python, "executable", &examined->python) ||
        !read_text(task, python, "version", &examined->python_version) ||
        !read_text(task, python, "include_dir", &examined->python_include_dir) ||
        !read_text(task, json_object_get(header, "torch"), "root", &examined->torch_root))
        return false;
    if (!examined->torch_root) return true;
    examined->torch_root = client_path(task, examined->torch_root);
    examined->torch_version = torch_fact(examined, "__version__ =");
    if (!examined->torch_version) examined->torch_version = "of an unknown version";
    examined->torch_cuda = torch_fact(examined, "\ncuda");
    examined->torch_hip = torch_fact(examined, "\nhip");
    examined->has_cxx11_abi = exports_cxx11_abi(examined);
    return true;
}

void add_problem(Examined *examined, const char *cause, const char *remedy, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(examined->task->arena, format, arguments);
    va_end(arguments);
    json_array_append_new(examined->problems, json_pack("{s:s,s:o,s:o}", "cause", cause, "message",
                                                        json_lossy_string(message, strlen(message)), "remedy",
                                                        json_lossy_string(remedy, strlen(remedy))));
}

void write_problems(const Examined *examined, Text *text) {
    const json_t *problem;
    for (size_t i = 0; (problem = json_array_get(examined->problems, i)); i++)
        text_format(text, "\nproblem: %s\n remedy: %s\n", get_string(problem, "message"),
                    get_string(problem, "remedy"));
}
