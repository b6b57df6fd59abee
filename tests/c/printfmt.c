/* The registry and the raw decoder, as a C program uses them. */
#include <stdio.h>
#include <string.h>
#include <tracemill/tracemill.h>

#include "check.h"

static const char format[] =
    "name: sample\nID: 9\nformat:\n"
    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
    "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n"
    "\tfield:short level;\toffset:8;\tsize:2;\tsigned:1;\n"
    "\tfield:char tag[2];\toffset:10;\tsize:2;\tsigned:0;\n"
    "print fmt: \"%d %s %lld %s %d %lu\", scaled(REC->level), twice(REC->tag), BIG + HALF(8), "
    "first_pointer(1, REC->tag), first_pointer(REC->level), jiffies";

/* A page of time 1000, whose one record comes 5 later. */
static const unsigned char page[] = {
    0xe8,       3, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0,    0,    0,   0,
    5 << 5 | 3, 0, 0, 0, 9, 0, 0, 0, 42, 0, 0, 0, 0xfe, 0xff, 'o', 'k',
};

static bool scaled(void *factor, const struct tm_value *args, size_t count,
                   struct tm_result *result)
{
	CHECK(count == 1 && args[0].is_signed && !args[0].bytes);
	tm_result_set_number(result, args[0].number * *(const unsigned *)factor);
	return true;
}

static bool twice(void *context, const struct tm_value *args, size_t count,
                  struct tm_result *result)
{
	CHECK(!context && count == 1);
	tm_result_add_text(result, args[0].bytes, args[0].size);
	tm_result_add_text(result, args[0].bytes, args[0].size);
	return true;
}

/* Its first argument that is a pointer, or else the size of its last. */
static void first_pointer(void *context, struct tm_macro_call *call)
{
	struct tm_macro_argument argument = {0};
	char size[32];

	CHECK(!context);
	for (size_t i = 0; i < tm_macro_count(call); i++) {
		CHECK(tm_macro_argument(call, i, &argument));
		if (argument.is_pointer) {
			tm_macro_expand(call, tm_macro_text(call, i));
			return;
		}
	}
	snprintf(size, sizeof(size), "%zu", argument.size);
	tm_macro_expand(call, size);
}

static struct tm_registry *make_registry(unsigned *factor)
{
	struct tm_registry *registry;
	struct tm_error err;

	CHECK(!tm_registry_create(&registry, &err));
	CHECK(!tm_registry_add_constant(registry, "BIG", 1, &err));
	CHECK(!tm_registry_add_constant(registry, "BIG", -(1LL << 40), &err));
	CHECK(!tm_registry_define(registry, "HALF(x)", "(x) / 2", &err));
	CHECK(!tm_registry_add_function(registry, "scaled", "int", scaled, factor, &err));
	CHECK(!tm_registry_add_function(registry, "twice", "char *", twice, NULL, &err));
	CHECK(!tm_registry_add_macro(registry, "first_pointer", first_pointer, NULL, &err));
	CHECK(tm_registry_add_constant(registry, "no name", 1, &err) == TM_ERR_USAGE);
	CHECK(tm_registry_add_btf(registry, "/dev/null", &err) == TM_ERR_UNSUPPORTED);
	return registry;
}

int main(void)
{
	unsigned factor = 10;
	struct tm_registry *registry = make_registry(&factor);
	struct tm_raw_decoder_opts opts = {
	    .size = sizeof(opts), .registry = registry, .saved_cmdlines = "42 sh\n"};
	struct tm_raw_decoder *decoder;
	const struct tm_event *events;
	struct tm_field_info info;
	struct tm_event single;
	struct tm_error err;
	const char *text;
	size_t count, len;
	int64_t level;

	CHECK(!tm_raw_decoder_create((const char *[]){format, NULL}, &opts, &decoder, &err));
	CHECK(!tm_raw_decoder_page(decoder, page, sizeof(page), &events, &count, &err));
	CHECK(count == 1 && events->ts == 1005 && events->pid == 42 && !strcmp(events->comm, "sh"));
	CHECK(!tm_raw_decoder_print(decoder, events, &text, &len, &err));
	CHECK(!strcmp(text, "-20 okok -1099511627772 ok 2 ?") && len == strlen(text));
	CHECK(!strcmp(tm_raw_decoder_missing(decoder, events), "jiffies"));
	CHECK(!tm_raw_decoder_warning(decoder));

	CHECK(!tm_raw_decoder_record(decoder, events->payload, events->size, &single, &err));
	CHECK(tm_format_field_at(single.format, 2, &info) && !strcmp(info.name, "level"));
	CHECK(tm_event_int(&single, info.field, &level) && level == -2);
	CHECK(!tm_format_field_at(single.format, 4, &info));
	CHECK(tm_raw_decoder_page(decoder, page, sizeof(page) - 1, &events, &count, &err) ==
	      TM_ERR_DAMAGED);
	tm_raw_decoder_free(decoder);
	tm_registry_free(registry);
	return 0;
}
