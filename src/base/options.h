/* Taking in the public API's option structs, which start with their size and may grow. */
#ifndef TM_BASE_OPTIONS_H
#define TM_BASE_OPTIONS_H

#include <string.h>

#include "base/error.h"

/*
 * Copy the caller's struct, which may be NULL, to ours. What it lacks is zero; what it has beyond
 * ours must be zero, as it would ask for something that this version cannot do.
 */
static inline int tm_options_copy(void *ours, size_t size, const void *theirs, struct tm_error *err)
{
	size_t their_size = theirs ? *(const size_t *)theirs : 0;

	memset(ours, 0, size);
	if (!theirs)
		return 0;
	if (their_size < sizeof(size_t))
		return tm_fail(err, TM_ERR_USAGE, "the `size` of an options struct is not set");
	for (size_t i = size; i < their_size; i++)
		if (((const char *)theirs)[i])
			return tm_fail(err, TM_ERR_USAGE, "an option needs a newer libtracemill");
	memcpy(ours, theirs, TM_MIN(size, their_size));
	return 0;
}

#endif
