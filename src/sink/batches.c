#include "sink/batches.h"

static void free_slot(void *slot)
{
	tm_buf_free(slot);
}

static int write_stream(struct tm_stream *stream, struct tm_output *output, struct tm_error *err)
{
	for (;;) {
		const struct tm_batch *batch;

		TM_TRY(tm_stream_next(stream, &batch, err));
		if (!batch)
			return 0;
		const struct tm_buf *bytes = batch->slot;

		TM_TRY(tm_output_write(output, bytes->data, bytes->len, err));
	}
}

int tm_write_batches(const struct tm_trace *trace, const struct tm_stream_opts *opts,
                     struct tm_output *output, struct tm_error *err)
{
	struct tm_stream_opts with_slot = *opts;
	struct tm_stream *stream;

	with_slot.slot_size = sizeof(struct tm_buf);
	with_slot.free_slot = free_slot;
	TM_TRY(tm_stream_open(trace, &with_slot, &stream, err));
	int rc = write_stream(stream, output, err);

	tm_stream_close(stream);
	return rc;
}
