/* Where a program's functions are, for uprobes. Symbol tables are enough: no debuginfo is read. */
#ifndef TM_CONTROL_ELF_H
#define TM_CONTROL_ELF_H

#include <limits.h>

#include "base/error.h"

/* The real path of a file, a command in $PATH, or a library named by its stem, such as "libc". */
int tm_elf_locate(const char *target, char path[PATH_MAX], struct tm_error *err);
/* The offset in the file at which a function starts. */
int tm_elf_offset(const char *path, const char *symbol, uint64_t *ret, struct tm_error *err);

#endif
