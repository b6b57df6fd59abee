#include <sys/syscall.h>
#include <sys/utsname.h>

#include "analysis/syscalls.h"

/* The build lists them from the kernel's headers. */
static const struct {
	int64_t number;
	const char *name;
} calls[] = {
#include "analysis/syscall_names.inc"
};

const char *tm_syscall_name(const struct tm_source *source, int64_t number)
{
	const char *machine = strrchr(source->uname, ' ');
	struct utsname ours;

	if (!machine || uname(&ours) != 0 || strcmp(machine + 1, ours.machine) != 0 ||
	    source->catalog->abi.long_size != sizeof(long))
		return NULL;
	for (size_t i = 0; i < TM_COUNT(calls); i++)
		if (calls[i].number == number)
			return calls[i].name;
	return NULL;
}
