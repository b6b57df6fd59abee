/* The operands of a SCSI command, at the places that the standards give them. */
#include "event/printfmt/registry.h"
#include "event/printfmt/spec.h"

#define WRITE_SAME_10 0x41
#define UNMAP 0x42
#define VARIABLE_LENGTH 0x7f
#define WRITE_SAME_16 0x93
#define WRITE_SAME_32 0x0d
#define LONGEST 32

struct command {
	uint8_t bytes[LONGEST];
	struct tm_buf *out;
};

static uint64_t number_at(const struct command *command, size_t at, size_t size)
{
	return tm_load(command->bytes + at, (unsigned)size, false, true);
}

static void add(const struct command *command, const char *label, uint64_t value)
{
	char *out = tm_buf_reserve(command->out, strlen(label) + TM_INT_ROOM);

	if (out)
		tm_buf_commit(command->out, tm_put_uint(stpcpy(out, label), value));
}

static void add_transfer(const struct command *command, uint64_t block, uint64_t length,
                         size_t flags_at)
{
	add(command, "lba=", block);
	add(command, " txlen=", length);
	add(command, " protect=", command->bytes[flags_at] >> 5);
}

static void add_long_command(const struct command *command)
{
	static const char *const names[] = {"READ_32 ", "VERIFY_32 ", "WRITE_32 ", NULL,
	                                    "WRITE_SAME_32 "};
	uint64_t action = number_at(command, 8, 2), index = action - 9;

	if (index >= TM_COUNT(names) || !names[index]) {
		tm_buf_add_char(command->out, '-');
		return;
	}
	tm_buf_add_str(command->out, names[index]);
	add_transfer(command, number_at(command, 12, 8), number_at(command, 28, 4), 10);
	add(command, " ei_lbrt=", number_at(command, 20, 4));
	if (action == WRITE_SAME_32)
		add(command, " unmap=", command->bytes[10] >> 3 & 1);
}

/* These have gained text of their own over the years, so the trace's kernel may print either. */
static bool depends_on_kernel(uint8_t code)
{
	return code == 0x94 || code == 0x95 || code == 0x9c || code == 0x9e || code == 0xa3 ||
	       code == 0xa4;
}

PF_HELPER(tm_pf_scsi_command)
{
	struct command command = {.out = result->run->out};
	bool is_kernel = result->run->target->style == TM_STYLE_KERNEL;

	if (!args[1].size)
		return false;
	memcpy(command.bytes, args[1].bytes, TM_MIN(args[1].size, LONGEST));
	uint8_t code = command.bytes[0];

	switch (code) {
	case 0x08: /* READ and WRITE, of 6 bytes */
	case 0x0a:
		add(&command, "lba=", number_at(&command, 0, 4) & 0x1fffff);
		add(&command, " txlen=", command.bytes[4] || !is_kernel ? command.bytes[4] : 256);
		break;
	case 0x28: /* READ, WRITE and VERIFY, of 10 bytes */
	case 0x2a:
	case 0x2f:
	case WRITE_SAME_10:
		add_transfer(&command, number_at(&command, 2, 4), number_at(&command, 7, 2), 1);
		if (code == WRITE_SAME_10 && is_kernel)
			add(&command, " unmap=", command.bytes[1] >> 3 & 1);
		break;
	case 0xa8: /* of 12 bytes */
	case 0xaa:
	case 0xaf:
		add_transfer(&command, number_at(&command, 2, 4), number_at(&command, 6, 4), 1);
		break;
	case 0x88: /* of 16 bytes */
	case 0x8a:
	case 0x8f:
	case WRITE_SAME_16:
		add_transfer(&command, number_at(&command, 2, 8), number_at(&command, 10, 4), 1);
		if (code == WRITE_SAME_16)
			add(&command, " unmap=", command.bytes[1] >> 3 & 1);
		break;
	case UNMAP:
		add(&command, "regions=", (uint32_t)(number_at(&command, 7, 2) - 8) / 16);
		break;
	case VARIABLE_LENGTH:
		add_long_command(&command);
		break;
	default:
		tm_buf_add_char(command.out, '-');
		return !is_kernel || !depends_on_kernel(code);
	}
	return true;
}
