#include "doctor/elf_file.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/paths.h"

static int by_name(const void *a, const void *b) {
    return strcmp(((const hd_symbol *)a)->name, ((const hd_symbol *)b)->name);
}

bool hd_elf_offers(const hd_elf_file *file, const hd_symbol *symbol) {
    const hd_symbol *at =
        file->offered_count ? bsearch(symbol, file->offered, file->offered_count, sizeof *at, by_name) : NULL;
    while (at && at > file->offered && by_name(at - 1, symbol) == 0)
        at--;
    for (; at && at < file->offered + file->offered_count && by_name(at, symbol) == 0; at++)
        if (!symbol->version || !at->version || strcmp(at->version, symbol->version) == 0)
            return true;
    return false;
}

#if HD_HAVE_ELF

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_VERSIONS = 1024, MOST_NEEDED = 1024, VERSION_MASK = 0x7fff };

typedef struct section {
    Elf_Data *data; /* NULL if the file has no such section */
    size_t strings;
} section;

typedef struct reader {
    hd_diagnosis *d;
    Elf *elf;
    section dynamic, symbols, versions, needs, definitions;
    hd_symbol by_index[MOST_VERSIONS]; /* each version's name and library */
    size_t text_left;                  /* names may overlap, so a small file can spell far more than it holds */
    bool damaged;
} reader;

static const char *string_at(reader *r, const section *owner, size_t offset) {
    const char *text = elf_strptr(r->elf, owner->strings, offset);
    size_t length = text ? strnlen(text, r->text_left) : 0;
    r->damaged |= !text || length == r->text_left;
    if (r->damaged)
        return "";
    r->text_left -= length;
    const char *copy = hd_arena_strdup(&r->d->arena, text);
    r->d->failed |= !copy;
    return copy ? copy : "";
}

static void find_sections(reader *r, hd_elf_file *file) {
    size_t names = 0;
    r->damaged |= elf_getshdrstrndx(r->elf, &names) != 0;
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(r->elf, at)) && gelf_getshdr(at, &header);) {
        const char *name = elf_strptr(r->elf, names, header.sh_name);
        file->has_kernels |= name && strcmp(name, ".nv_fatbin") == 0;
        section *slot = header.sh_type == SHT_DYNAMIC       ? &r->dynamic
                        : header.sh_type == SHT_DYNSYM      ? &r->symbols
                        : header.sh_type == SHT_GNU_versym  ? &r->versions
                        : header.sh_type == SHT_GNU_verneed ? &r->needs
                        : header.sh_type == SHT_GNU_verdef  ? &r->definitions
                                                            : NULL;
        if (slot && !slot->data) {
            *slot = (section){elf_getdata(at, NULL), header.sh_link};
            r->damaged |= !slot->data || slot->data->d_size > INT_MAX / 2;
        }
    }
}

static void read_dynamic(reader *r, const char *origin, hd_elf_file *file) {
    GElf_Dyn entry;
    for (int i = 0; i < MOST_NEEDED && gelf_getdyn(r->dynamic.data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag == DT_NEEDED)
            hd_add_path(r->d, &file->needed, string_at(r, &r->dynamic, entry.d_un.d_val));
        else if (entry.d_tag == DT_RPATH || entry.d_tag == DT_RUNPATH)
            hd_add_search_path(r->d, entry.d_tag == DT_RPATH ? &file->rpath : &file->runpath,
                               string_at(r, &r->dynamic, entry.d_un.d_val), origin);
    }
}

/* The entries of a version section are chained by offsets. -1 ends a chain. */
static int follow(const section *owner, int at, size_t step) {
    return step == 0 || !owner->data || step >= owner->data->d_size ? -1 : at + (int)step;
}

static void read_versions(reader *r) {
    GElf_Verneed need;
    GElf_Vernaux wanted;
    int left = MOST_VERSIONS;
    for (int at = 0; at >= 0 && gelf_getverneed(r->needs.data, at, &need);
         at = follow(&r->needs, at, need.vn_next)) {
        const char *library = string_at(r, &r->needs, need.vn_file);
        for (int aux = follow(&r->needs, at, need.vn_aux);
             aux >= 0 && left-- > 0 && gelf_getvernaux(r->needs.data, aux, &wanted);
             aux = follow(&r->needs, aux, wanted.vna_next))
            if (wanted.vna_other < MOST_VERSIONS)
                r->by_index[wanted.vna_other] =
                    (hd_symbol){NULL, string_at(r, &r->needs, wanted.vna_name), library};
    }
    GElf_Verdef definition;
    GElf_Verdaux name;
    for (int at = 0; at >= 0 && gelf_getverdef(r->definitions.data, at, &definition);
         at = follow(&r->definitions, at, definition.vd_next)) {
        int aux = follow(&r->definitions, at, definition.vd_aux);
        if (definition.vd_ndx < MOST_VERSIONS && !(definition.vd_flags & VER_FLG_BASE) && aux >= 0 &&
            gelf_getverdaux(r->definitions.data, aux, &name))
            r->by_index[definition.vd_ndx].version = string_at(r, &r->definitions, name.vda_name);
    }
}

static void read_symbols(reader *r, bool with_offered, hd_elf_file *file) {
    size_t count = r->symbols.data ? r->symbols.data->d_size / gelf_fsize(r->elf, ELF_T_SYM, 1, EV_CURRENT) : 0;
    hd_symbol *all = hd_arena_alloc(&r->d->arena, count + 1, sizeof *all);
    r->d->failed |= !all;
    GElf_Sym symbol;
    for (int i = 1; all && i < (int)count && gelf_getsym(r->symbols.data, i, &symbol); i++) {
        bool is_wanted = symbol.st_shndx == SHN_UNDEF;
        if (is_wanted ? GELF_ST_BIND(symbol.st_info) == STB_WEAK : !with_offered)
            continue;
        GElf_Versym index = 0;
        gelf_getversym(r->versions.data, i, &index);
        hd_symbol *slot = is_wanted ? &all[file->wanted_count++] : &all[count - ++file->offered_count];
        *slot = r->by_index[(index & VERSION_MASK) < MOST_VERSIONS ? index & VERSION_MASK : 0];
        slot->name = string_at(r, &r->symbols, symbol.st_name);
    }
    if (!all)
        return;
    file->wanted = all;
    file->offered = all + count - file->offered_count;
    qsort(file->offered, file->offered_count, sizeof *all, by_name);
}

static bool has_dynamic_segment(Elf *elf) {
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++)
        if (header.p_type == PT_DYNAMIC)
            return true;
    return false;
}

static hd_status read_file(reader *r, const char *path, bool with_offered, hd_elf_file *file, hd_error **err) {
    GElf_Ehdr header;
    if (!r->elf || elf_kind(r->elf) != ELF_K_ELF || !gelf_getehdr(r->elf, &header))
        return hd_fail(
            err, HD_E_FORMAT,
            "it is not an ELF file; give a Linux program or shared library, and for a log use --log");
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
        return hd_fail(err, HD_E_FORMAT, "it is not linked; give a program or a shared library");
    find_sections(r, file);
    if (r->damaged || (!r->dynamic.data && (has_dynamic_segment(r->elf) || !elf_nextscn(r->elf, NULL))))
        return hd_fail(err, HD_E_FORMAT,
                       "it is cut short, or its section table is damaged or stripped; copy the file again");
    /* A program's $ORIGIN is its real folder, and a library's is the folder where it was found. */
    read_dynamic(r, hd_folder_of(r->d, strstr(hd_base_name(path), ".so") ? path : hd_real_path(r->d, path)),
                 file);
    read_versions(r);
    read_symbols(r, with_offered, file);
    return r->damaged ? hd_fail(err, HD_E_FORMAT, "its table of symbols is damaged; copy the file again")
                      : HD_OK;
}

hd_status hd_read_elf(hd_diagnosis *d, const char *path, bool with_offered, hd_elf_file *file, hd_error **err) {
    *file = (hd_elf_file){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return hd_fail(err, HD_E_IO, "cannot open it: %s", strerror(errno));
    struct stat info;
    bool is_file = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && elf_version(EV_CURRENT) != EV_NONE;
    reader r = {.d = d,
                .elf = is_file ? elf_begin(fd, ELF_C_READ, NULL) : NULL,
                .text_left = is_file ? 4 * (size_t)info.st_size : 0};
    hd_status status = read_file(&r, path, with_offered, file, err);
    elf_end(r.elf);
    close(fd);
    return status;
}

#else

hd_status hd_read_elf(hd_diagnosis *d, const char *path, bool with_offered, hd_elf_file *file, hd_error **err) {
    (void)d, (void)path, (void)with_offered;
    *file = (hd_elf_file){0};
    return hd_fail(err, HD_E_UNSUPPORTED,
                   "this build cannot read binaries; install libelf-dev and build again");
}

#endif
