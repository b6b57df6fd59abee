#include "base/nearest.h"

#include <stdio.h>
#include <string.h>

#define COMPARED 64

static unsigned edit_distance(const char *a, const char *b)
{
	size_t a_len = strnlen(a, COMPARED), b_len = strnlen(b, COMPARED);
	unsigned row[COMPARED + 1];

	for (unsigned j = 0; j <= COMPARED; j++)
		row[j] = j;
	for (size_t i = 0; i < a_len; i++) {
		unsigned diagonal = row[0]++;

		for (size_t j = 0; j < b_len; j++) {
			unsigned replace = diagonal + ((a[i] | 0x20) != (b[j] | 0x20));

			diagonal = row[j + 1];
			row[j + 1] = TM_MIN(replace, TM_MIN(row[j], diagonal) + 1);
		}
	}
	return row[b_len];
}

void tm_nearest_offer(struct tm_nearest *nearest, const char *name)
{
	/* A name that holds the wanted one is close, however much it adds. */
	unsigned distance = edit_distance(nearest->wanted, name);

	distance *= strstr(name, nearest->wanted) ? 1 : 4;
	for (size_t i = 0; i < TM_NEAREST_COUNT && name; i++) {
		const char *other = nearest->names[i];
		unsigned other_distance = nearest->distances[i];

		if (other && other_distance <= distance)
			continue;
		nearest->names[i] = name;
		nearest->distances[i] = distance;
		name = other;
		distance = other_distance;
	}
}

const char *tm_nearest_hint(struct tm_nearest *nearest)
{
	size_t len = 0;

	nearest->text[0] = '\0';
	for (size_t i = 0; i < TM_NEAREST_COUNT && nearest->names[i]; i++)
		len += (size_t)snprintf(nearest->text + len, sizeof(nearest->text) - len, "%s%.72s",
		                        i ? ", " : "; nearest: ", nearest->names[i]);
	return nearest->text;
}
