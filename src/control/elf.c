#include "control/elf.h"

#include <fcntl.h>
#include <gelf.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/control.h"

#define LIBRARY_FOLDERS \
	"{/usr/local/lib,/usr/lib/*-linux-*,/lib/*-linux-*,/usr/lib64,/lib64,/usr/lib,/lib}"
/* In a symbol's version: it is not the one that new programs are linked to. */
#define OLD_VERSION 0x8000

struct file {
	int fd;
	Elf *elf;
	GElf_Ehdr header;
};

struct function {
	const char *name;
	GElf_Sym symbol;
	int rank; /* of several with one name, the highest is meant */
};

static void close_file(struct file *file)
{
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
}

/* Close it after a failure too. */
static int open_file(struct file *file, const char *path, struct tm_error *err)
{
	*file = (struct file){.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
	if (file->fd < 0)
		return tm_fail_errno(err, "cannot open %s", path);
	elf_version(EV_CURRENT);
	file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	if (!gelf_getehdr(file->elf, &file->header))
		return tm_fail(err, TM_ERR_UNSUPPORTED, "%s is not an ELF program or library", path);
	return 0;
}

/* Not a linker script, nor the copy for another architecture. */
static bool is_native(const char *path)
{
	struct file self, file;
	int failed = open_file(&self, "/proc/self/exe", NULL) | open_file(&file, path, NULL);
	bool native = !failed && file.header.e_machine == self.header.e_machine &&
	              file.header.e_ident[EI_CLASS] == self.header.e_ident[EI_CLASS];

	close_file(&self);
	close_file(&file);
	return native;
}

static bool find_library(const char *stem, char *path)
{
	glob_t found = {0};
	bool any = false;

	glob(TM_PATH(LIBRARY_FOLDERS "/%s{.so*,,-[0-9]*.so}", stem), GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && !any; i++)
		any = is_native(found.gl_pathv[i]) && realpath(found.gl_pathv[i], path);
	globfree(&found);
	return any;
}

static bool find_command(const char *name, char *path)
{
	for (const char *folder = getenv("PATH"); folder && *folder; folder += *folder == ':') {
		int len = (int)strcspn(folder, ":");
		struct tm_path file = tm_path_of("%.*s/%s", len, folder, name);

		if (access(file.text, X_OK) == 0 && realpath(file.text, path))
			return true;
		folder += len;
	}
	return false;
}

int tm_elf_locate(const char *target, char path[PATH_MAX], struct tm_error *err)
{
	if (strchr(target, '/'))
		return realpath(target, path) ? 0 : tm_fail_errno(err, "cannot find %s", target);
	if (find_command(target, path) || find_library(target, path))
		return 0;
	return tm_fail(err, TM_ERR_NOT_FOUND, "%.200s is no command and no library: give its path",
	               target);
}

static Elf_Data *section_data(Elf *elf, uint32_t type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return elf_getdata(section, NULL);
	return NULL;
}

static void add_functions(Elf *elf, uint32_t type, struct tm_buf *out)
{
	GElf_Shdr header;
	Elf_Data *versions = type == SHT_DYNSYM ? section_data(elf, SHT_GNU_versym, &header) : NULL;
	Elf_Data *symbols = section_data(elf, type, &header);
	struct function function;

	for (int i = 0; symbols && gelf_getsym(symbols, i, &function.symbol); i++) {
		unsigned kind = GELF_ST_TYPE(function.symbol.st_info);
		GElf_Versym version = 0;

		function.name = elf_strptr(elf, header.sh_link, function.symbol.st_name);
		if ((kind != STT_FUNC && kind != STT_GNU_IFUNC) || function.symbol.st_shndx == SHN_UNDEF ||
		    !function.name)
			continue;
		gelf_getversym(versions, i, &version);
		function.rank =
		    2 * (GELF_ST_BIND(function.symbol.st_info) != STB_LOCAL) + !(version & OLD_VERSION);
		tm_buf_add(out, &function, sizeof(function));
	}
}

/* The names live as long as the file. */
static int read_functions(struct file *file, const char *path, struct tm_buf *out,
                          struct tm_error *err)
{
	TM_TRY(open_file(file, path, err));
	add_functions(file->elf, SHT_DYNSYM, out);
	add_functions(file->elf, SHT_SYMTAB, out);
	return tm_buf_check(out, err);
}

static void list_names(const struct tm_buf *functions, struct tm_buf *names)
{
	for (size_t i = 0; i < TM_BUF_COUNT(functions, struct function); i++)
		tm_buf_printf(names, "%s\n", ((const struct function *)functions->data)[i].name);
}

static int choose(const struct tm_buf *functions, const char *path, const char *name, GElf_Sym *ret,
                  struct tm_error *err)
{
	const struct function *all = functions->data, *best = NULL;
	struct tm_buf names = {0};
	bool ambiguous = false;

	for (size_t i = 0; i < TM_BUF_COUNT(functions, struct function); i++) {
		if (strcmp(all[i].name, name) != 0 || (best && all[i].rank < best->rank))
			continue;
		ambiguous = best && all[i].rank == best->rank &&
		            (ambiguous || all[i].symbol.st_value != best->symbol.st_value);
		best = &all[i];
	}
	if (!best) {
		list_names(functions, &names);
		tm_error_set(err, TM_ERR_NOT_FOUND,
		             "%s has no function '%.200s'%s. If it is stripped, give an offset", path, name,
		             tm_nearest_word(name, &names).text);
		tm_buf_free(&names);
		return TM_ERR_NOT_FOUND;
	}
	if (ambiguous)
		return tm_fail(err, TM_ERR_USAGE, "%s has several functions named %s: give an offset", path,
		               name);
	if (GELF_ST_TYPE(best->symbol.st_info) == STT_GNU_IFUNC)
		return tm_fail(err, TM_ERR_UNSUPPORTED,
		               "%s in %s only picks one of several versions as a program starts: probe the "
		               "version that this CPU gets",
		               name, path);
	*ret = best->symbol;
	return 0;
}

static int offset_of(const struct file *file, const GElf_Sym *symbol, const char *path,
                     uint64_t *ret, struct tm_error *err)
{
	uint64_t address = symbol->st_value;
	GElf_Phdr segment;

	/* The low bit marks Thumb code; on POWER, calls from the same file skip the first words. */
	if (file->header.e_machine == EM_ARM)
		address &= ~(uint64_t)1;
	if (file->header.e_machine == EM_PPC64)
		address += (uint64_t)PPC64_LOCAL_ENTRY_OFFSET(symbol->st_other);
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
			*ret = address - segment.p_vaddr + segment.p_offset;
			return 0;
		}
	}
	return tm_fail(err, TM_ERR_UNSUPPORTED, "the function is in no part of %s that is loaded",
	               path);
}

int tm_elf_offset(const char *path, const char *symbol, uint64_t *ret, struct tm_error *err)
{
	struct tm_buf functions = {0};
	struct file file;
	GElf_Sym found;
	int rc = read_functions(&file, path, &functions, err);

	if (!rc)
		rc = choose(&functions, path, symbol, &found, err);
	if (!rc)
		rc = offset_of(&file, &found, path, ret, err);
	close_file(&file);
	tm_buf_free(&functions);
	return rc;
}

int tm_probe_symbols(const char *target, const char *pattern, char **ret, struct tm_error *err)
{
	struct tm_buf functions = {0}, names = {0};
	char path[PATH_MAX];
	struct file file;

	TM_TRY(tm_elf_locate(target, path, err));
	int rc = read_functions(&file, path, &functions, err);

	list_names(&functions, &names);
	if (!rc)
		rc = tm_sorted_names(&names, pattern, ret, err);
	close_file(&file);
	tm_buf_free(&functions);
	tm_buf_free(&names);
	return rc;
}
