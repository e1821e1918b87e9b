// Gives an extension's new version its own statics, and leaves those of all other libraries one for the process.
//
// g++ makes a static of an inline function or template a "unique" symbol. glibc keeps a table of these, and binds every
// library to the first copy of each name. An entry of that table points to the name in the first library's own strings.
// So once a name is altered there, the next library to define it starts afresh, and those after it share its copy.
// An entry that points into another library, such as PyTorch's, is untouched.
#include "client/python/native/native.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

typedef struct {
    const Elf64_Sym *symbols;
    size_t count;
    char *strings;
} DynamicSymbols;

// The last bucket's chain ends at the last symbol.
static size_t count_by_gnu_hash(const uint32_t *table) {
    uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2], last = 0;
    const uint32_t *buckets = table + 4 + 2 * (size_t)filter_words, *chains = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++) last = buckets[i] > last ? buckets[i] : last;
    if (last < first_hashed) return first_hashed;
    while (!(chains[last - first_hashed] & 1)) last++;
    return (size_t)last + 1;
}

static DynamicSymbols symbols_of(const struct dl_phdr_info *library) {
    DynamicSymbols found = {0};
    for (const Elf64_Phdr *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_DYNAMIC) continue;
        for (const Elf64_Dyn *entry = (void *)(library->dlpi_addr + segment->p_vaddr); entry->d_tag; entry++) {
            // glibc adds the library's address to these only where it can write them.
            Elf64_Addr value = entry->d_un.d_ptr;
            void *table = (void *)(value < library->dlpi_addr ? library->dlpi_addr + value : value);
            if (entry->d_tag == DT_SYMTAB) found.symbols = table;
            if (entry->d_tag == DT_STRTAB) found.strings = table;
            if (entry->d_tag == DT_HASH) found.count = ((uint32_t *)table)[1];
            if (entry->d_tag == DT_GNU_HASH) found.count = count_by_gnu_hash(table);
        }
    }
    return found.symbols && found.strings ? found : (DynamicSymbols){0};
}

typedef struct {
    Elf64_Addr library;   // its load address
    PyObject *extensions; // a set of the load addresses of all extensions
    PyObject *names;      // a dict from each name to its address
    bool has_passed_library;
} Search;

static bool is_extension(const Search *search, const struct dl_phdr_info *library) {
    PyObject *address = PyLong_FromSize_t(library->dlpi_addr);
    bool is_listed = address && PySet_Contains(search->extensions, address) > 0;
    Py_XDECREF(address);
    return is_listed;
}

// A library that the extension links to is loaded after it, and so uses the extension's copy of what both define. That
// library is never reloaded, so the new version must use the same copy.
static int gather_names(struct dl_phdr_info *library, size_t size, void *context) {
    Search *search = context;
    bool is_own = library->dlpi_addr == search->library;
    search->has_passed_library |= is_own;
    if (!is_own && (!search->has_passed_library || is_extension(search, library))) return 0;
    DynamicSymbols table = symbols_of(library);
    for (const Elf64_Sym *symbol = table.symbols; table.count-- && !PyErr_Occurred(); symbol++) {
        bool is_unique = ELF64_ST_BIND(symbol->st_info) == STB_GNU_UNIQUE;
        bool is_clangs = ELF64_ST_BIND(symbol->st_info) == STB_WEAK && ELF64_ST_TYPE(symbol->st_info) != STT_FUNC;
        if (!is_unique && (is_own || !is_clangs)) continue;
        char *text = table.strings + symbol->st_name;
        PyObject *name = PyBytes_FromString(text), *address = name && is_own ? PyLong_FromVoidPtr(text) : NULL;
        if (address) PyDict_SetItem(search->names, name, address);
        if (name && !is_own && PyDict_GetItem(search->names, name)) PyDict_DelItem(search->names, name);
        Py_XDECREF(name);
        Py_XDECREF(address);
    }
    return PyErr_Occurred() != NULL;
}

PyObject *find_statics(PyObject *self, PyObject *arguments) {
    Search search = {0};
    if (!PyArg_ParseTuple(arguments, "kO!", &search.library, &PySet_Type, &search.extensions) ||
        !(search.names = PyDict_New()))
        return NULL;
    PyObject *addresses = dl_iterate_phdr(gather_names, &search) ? NULL : PyDict_Values(search.names);
    Py_DECREF(search.names);
    return addresses;
}

static int protection_of(const Elf64_Phdr *segment) {
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

// All the names lie in one segment.
static int flip_if_here(struct dl_phdr_info *library, size_t size, void *addresses) {
    Elf64_Addr first = PyLong_AsSize_t(PyList_GetItem(addresses, 0));
    for (const Elf64_Phdr *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        Elf64_Addr start = library->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type != PT_LOAD || first < start || first >= end) continue;
        start -= start % (Elf64_Addr)sysconf(_SC_PAGESIZE);
        if (mprotect((void *)start, end - start, protection_of(segment) | PROT_WRITE) != 0) return errno;
        for (Py_ssize_t i = 0; i < PyList_Size(addresses); i++)
            *(unsigned char *)PyLong_AsVoidPtr(PyList_GetItem(addresses, i)) ^= 0x80;
        mprotect((void *)start, end - start, protection_of(segment));
        return -1;
    }
    return 0;
}

PyObject *flip_statics(PyObject *self, PyObject *arguments) {
    PyObject *addresses;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &addresses)) return NULL;
    errno = PyList_Size(addresses) ? dl_iterate_phdr(flip_if_here, addresses) : 0;
    return errno > 0 ? PyErr_SetFromErrno(PyExc_OSError) : none_if(true);
}
