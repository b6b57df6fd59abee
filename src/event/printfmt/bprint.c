/* trace_printk() records the address of its format string, and its arguments packed as bytes. */
#include "event/printfmt/program.h"

/* How a kernel packs. A record does not say, but as a rule only one way fits its length. */
enum packing {
	USUAL,
	WIDE_SHORTS,   /* since Linux 6.14, %hd and %hhd take an int */
	BARE_POINTERS, /* before Linux 4.16, every %p kept its address */
	PACKING_COUNT,
};

struct pf_bprint {
	struct tm_bprint shown;
	const struct pf_spec *specs;
	bool has_choice; /* the packing makes a difference */
};

static enum tm_bprint_type type_of(const struct pf_spec *spec)
{
	char form = spec->form[0];

	switch (spec->conversion) {
	case 'd':
		return TM_BPRINT_SIGNED;
	case 'c':
		return TM_BPRINT_CHAR;
	case 's':
		return TM_BPRINT_TEXT;
	case 'p':
		return !form || strchr("xKe", form) || (tm_pf_prints_symbol(spec) && form != 'B')
		           ? TM_BPRINT_POINTER
		           : TM_BPRINT_TEXT;
	default:
		return TM_BPRINT_UNSIGNED;
	}
}

static struct tm_span keep_text(struct tm_arena *arena, const struct tm_buf *text)
{
	char *copy = tm_arena_alloc(arena, text->len + PF_PADDING, 1);

	arena->failed |= text->failed;
	if (copy && text->len)
		memcpy(copy, text->data, text->len);
	return (struct tm_span){copy, text->len};
}

static void parse(struct pf_bprint *format, struct tm_printer *printer, struct tm_bprint_arg *args,
                  struct pf_spec *specs)
{
	/* The kernel decided where each conversion ends when it packed. */
	struct pf_target target = {.abi = printer->target.abi, .style = TM_STYLE_KERNEL};
	struct tm_span rest = format->shown.text;
	struct tm_buf before = {0};
	struct pf_spec spec;
	enum pf_found found;
	size_t count = 0;

	while ((found = tm_pf_next_spec(&rest, &target, &before, &spec)) == PF_FOUND_SPEC &&
	       count < TM_MAX_BPRINT_ARGS) {
		enum tm_bprint_type type = type_of(&spec);

		format->has_choice |= (pf_is_number(&spec) && spec.size < 4) ||
		                      (type == TM_BPRINT_TEXT && spec.conversion == 'p');
		args[count] = (struct tm_bprint_arg){keep_text(&printer->arena, &before), type, spec.size};
		specs[count++] = spec;
		before.len = 0;
	}
	format->shown.count = count;
	format->shown.after = keep_text(&printer->arena, &before);
	format->shown.is_cut = found != PF_FOUND_END;
	tm_buf_free(&before);
}

static const struct pf_bprint *compile(struct tm_printer *printer, struct tm_span text)
{
	size_t most = 0;

	for (size_t i = 0; i < text.len && most < TM_MAX_BPRINT_ARGS; i++)
		most += text.ptr[i] == '%';
	struct pf_bprint *format = tm_arena_alloc(&printer->arena, 1, sizeof(*format));
	struct tm_bprint_arg *args = tm_arena_alloc(&printer->arena, most, sizeof(*args));
	struct pf_spec *specs = tm_arena_alloc(&printer->arena, most, sizeof(*specs));

	if (!format || !args || !specs)
		return NULL;
	*format = (struct pf_bprint){.shown = {.text = text, .args = args}, .specs = specs};
	parse(format, printer, args, specs);
	return printer->arena.failed ? NULL : format;
}

static const struct pf_bprint *format_at(struct tm_printer *printer, uint64_t address)
{
	const struct tm_catalog *catalog = printer->target.catalog;
	uint32_t id = tm_map_get(&catalog->strings, address, TM_INTERN_NONE);

	if (id >= printer->bprint_count)
		return NULL;
	const struct pf_bprint *format =
	    atomic_load_explicit(&printer->bprints[id], memory_order_acquire);

	if (TM_LIKELY(format))
		return format;
	pthread_mutex_lock(&printer->lock);
	format = atomic_load_explicit(&printer->bprints[id], memory_order_relaxed);
	if (!format) {
		format = compile(printer, tm_intern_get(&catalog->texts, id));
		atomic_store_explicit(&printer->bprints[id], format, memory_order_release);
	}
	pthread_mutex_unlock(&printer->lock);
	return format;
}

struct unpacker {
	struct tm_span packed;
	size_t at;
	enum packing packing;
	bool big_endian;
	bool is_short; /* sticky: the bytes ran out */
	bool is_odd;   /* sticky: what should be rendered text is not */
};

static inline uint64_t take_number(struct unpacker *u, unsigned size)
{
	size_t alignment = TM_MIN(size, 4), at = (u->at + alignment - 1) & ~(alignment - 1);

	if (at + size > u->packed.len) {
		u->is_short = true;
		return 0;
	}
	u->at = at + size;
	return tm_load(u->packed.ptr + at, size, false, u->big_endian);
}

static struct tm_value take_text(struct unpacker *u, bool is_rendered)
{
	const char *text = u->packed.ptr + u->at;
	size_t left = u->packed.len - u->at, len = strnlen(text, left);

	u->is_short |= len == left;
	u->at += TM_MIN(len + 1, left);
	for (size_t i = 0; is_rendered && i < len; i++)
		u->is_odd |= (uint8_t)text[i] < ' ' || (uint8_t)text[i] >= 0x7f;
	return (struct tm_value){.bytes = text, .size = len};
}

/* Also sets what `*` stands for in @spec. */
static inline struct tm_value take_argument(struct unpacker *u, enum tm_bprint_type type,
                                            struct pf_spec *spec)
{
	if (spec->takes_width)
		tm_pf_set_width(spec, (int32_t)take_number(u, 4));
	if (spec->takes_precision)
		spec->precision = (int32_t)take_number(u, 4);
	if (type == TM_BPRINT_TEXT && (spec->conversion == 's' || u->packing != BARE_POINTERS))
		return take_text(u, spec->conversion == 'p');
	bool is_widened = u->packing == WIDE_SHORTS && type != TM_BPRINT_CHAR;
	uint64_t value = take_number(u, is_widened ? TM_MAX(spec->size, 4) : spec->size);

	return (struct tm_value){.number = pf_wrap(value, spec->size, type == TM_BPRINT_SIGNED),
	                         .is_signed = type == TM_BPRINT_SIGNED};
}

/* The first packing that leaves the fewest whole words over. */
static enum packing choose_packing(const struct pf_bprint *format, struct unpacker start)
{
	enum packing best = USUAL;
	size_t least = SIZE_MAX;

	for (enum packing packing = USUAL; packing < PACKING_COUNT; packing++) {
		struct unpacker u = start;

		u.packing = packing;
		for (size_t i = 0; i < format->shown.count; i++) {
			struct pf_spec spec = format->specs[i];

			take_argument(&u, format->shown.args[i].type, &spec);
		}
		/* Odd bytes may be a file's name, so they only tip the balance. */
		size_t over = (u.packed.len - u.at) / 4 * 2 + (u.is_odd ? 3 : 0);

		if (!u.is_short && over < least) {
			least = over;
			best = packing;
		}
	}
	return best;
}

/* NULL if the record's format is not known; *@address is then 0 if the record is too short. */
static const struct pf_bprint *start(const struct tm_program *program, const uint8_t *payload,
                                     size_t size, struct unpacker *u, uint64_t *address)
{
	const struct tm_field *field = program->format_field;

	*address = 0;
	if (!field || tm_field_end(field) > size || program->packed_field->offset > size)
		return NULL;
	*address = tm_load(payload + field->offset, field->width, false, field->big_endian);
	size_t offset = program->packed_field->offset;
	const struct pf_bprint *format = format_at(program->printer, *address);

	*u = (struct unpacker){.packed = {(const char *)payload + offset, size - offset},
	                       .big_endian = field->big_endian};
	if (format && format->has_choice)
		u->packing = choose_packing(format, *u);
	return format;
}

const struct tm_bprint *tm_bprint_unpack(const struct tm_program *program, const uint8_t *payload,
                                         size_t size, struct tm_value *values, size_t *known)
{
	struct unpacker u;
	uint64_t address;
	const struct pf_bprint *format = start(program, payload, size, &u, &address);

	if (!format || !values)
		return format ? &format->shown : NULL;
	for (*known = 0; *known < format->shown.count; ++*known) {
		struct pf_spec spec = format->specs[*known];
		struct tm_value *value = &values[*known];

		*value = take_argument(&u, format->shown.args[*known].type, &spec);
		if (u.is_short)
			break;
		if (spec.conversion == 's' && spec.precision >= 0)
			value->size = TM_MIN(value->size, (size_t)spec.precision);
	}
	return &format->shown;
}

static void print_argument(struct unpacker *u, const struct tm_bprint_arg *arg, struct pf_spec spec,
                           struct pf_run *run)
{
	struct tm_value value = take_argument(u, arg->type, &spec);
	char *out = tm_buf_reserve(run->out, arg->before.len + PF_PADDING);

	if (!out)
		return;
	tm_buf_commit(run->out, pf_put_padded(out, arg->before));
	size_t start_len = run->out->len;

	if (value.bytes)
		tm_buf_add(run->out, value.bytes, value.size);
	else
		tm_pf_print_scalar(&spec, value, run);
	if (spec.conversion == 's')
		tm_pf_fit_text(run, start_len, &spec);
	if (TM_UNLIKELY(run->unknown || u->is_short)) {
		pf_take_back(run, start_len);
		tm_buf_add_str(run->out, TM_UNKNOWN_TEXT);
		run->unknown = false;
	}
}

void tm_pf_print_bprint(const struct tm_program *program, struct pf_run *run)
{
	struct unpacker u;
	uint64_t address;
	const struct pf_bprint *format = start(program, run->payload, run->size, &u, &address);
	bool is_tracecmd = run->target->style == TM_STYLE_TRACECMD;

	if (!format) {
		char text[64];
		char *end = stpcpy(tm_put_hex(stpcpy(text, "(NO FORMAT FOUND at "), address), ")\n");

		tm_buf_add(run->out, text, (size_t)(end - text));
		run->unknown = !is_tracecmd;
		return;
	}
	struct tm_span after = format->shown.after;

	for (size_t i = 0; i < format->shown.count; i++)
		print_argument(&u, &format->shown.args[i], format->specs[i], run);
	after.len -= is_tracecmd && after.len && after.ptr[after.len - 1] == '\n';
	tm_buf_add(run->out, after.ptr, after.len);
	if (format->shown.is_cut)
		tm_buf_add_str(run->out, TM_UNKNOWN_TEXT);
}
