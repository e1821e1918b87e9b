// A plugin for g++, which puts off the instantiation of function templates until the end of a file. A precompiled
// header is written before that, so every file that uses one repeats them all. With this plugin,
//
//     #pragma kjit instantiate
//
// does those that are pending. The header is then used without the plugin.
//
// GCC's plugin headers are seldom installed, so its functions are declared here. Their C++ symbols spell out their
// parameters: a GCC in which they differ refuses to load the plugin.
struct cpp_reader;
void c_register_pragma(const char *space, const char *name, void (*handler)(cpp_reader *));
void instantiate_pending_templates(int retries);

extern "C" {
int get_named_event_id(const char *name, int inserts);
void register_callback(const char *plugin, int event, void (*callback)(void *, void *), void *context);

struct plugin_name_args { // its first member
    const char *base_name;
};

int plugin_is_GPL_compatible;

int plugin_init(const plugin_name_args *plugin, void *) {
    auto add_pragma = [](void *, void *) {
        c_register_pragma("kjit", "instantiate", [](cpp_reader *) { instantiate_pending_templates(0); });
    };
    register_callback(plugin->base_name, get_named_event_id("PLUGIN_PRAGMAS", 0), add_pragma, nullptr);
    return 0;
}
}
