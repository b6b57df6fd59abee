/* Telling formats apart, and opening each file with its source. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "base/span.h"
#include "source/dat/dat.h"
#include "source/folder/folder.h"
#include "stream/trace.h"

#define SNIFF_SIZE 64

const char *tm_version(void)
{
	return TM_VERSION;
}

static int refuse(const struct tm_input *input, struct tm_span start, struct tm_error *err)
{
	static const struct {
		const char *magic, *what;
	} others[] = {
	    {"PERFILE2", "a perf.data file"},
	    {"2ELIFREP", "a perf.data file"},
	    {"# tracer:", "the kernel's text of a trace"},
	    {"PAR1", "a Parquet file"},
	    {"PK\3\4", "a zip archive"},
	    {"\3757zXZ", "compressed with xz"},
	    {"BZh", "compressed with bzip2"},
	    {"\177ELF", "a program"},
	    {"version https://git-lfs", "a Git LFS pointer"},
	};

	if (!start.len)
		return tm_fail_damage(err, input->name, 0, "the file is empty");
	if (!memcmp(start.ptr, TM_DAT_MAGIC, TM_MIN(start.len, strlen(TM_DAT_MAGIC))))
		return tm_fail_damage(err, input->name, start.len, "the file is cut short in the header");
	for (size_t i = 0; i < TM_COUNT(others); i++)
		if (tm_span_skip(&start, others[i].magic))
			return tm_fail(err, TM_ERR_UNSUPPORTED,
			               "%s: not a trace.dat: at offset 0 it looks to be %s", input->name,
			               others[i].what);
	return tm_fail(err, TM_ERR_UNSUPPORTED,
	               "%s: not a trace.dat: its magic number is not at offset 0", input->name);
}

/* Returns 0 only for an input that a source can take. */
static int recognize(struct tm_fileset *set, const struct tm_input *input, struct tm_error *err)
{
	char bytes[SNIFF_SIZE];
	struct tm_span start = {bytes, (size_t)TM_MIN(input->size, sizeof(bytes))};

	if (input->damage.code && !set->opts.salvage)
		return tm_fail_with(err, &input->damage);
	if (input->damage.code)
		tm_warn(&set->warnings, TM_SALVAGED_PART "%s", input->damage.message);
	TM_TRY(tm_input_read(input, 0, bytes, start.len, err));
	return tm_span_skip(&start, TM_DAT_MAGIC) ? 0 : refuse(input, start, err);
}

static void note_identity(struct tm_source *source, const char *path)
{
	struct stat st;

	if ((strcmp(path, "-") != 0 ? stat(path, &st) : fstat(STDIN_FILENO, &st)) == 0 &&
	    S_ISREG(st.st_mode)) {
		source->device = st.st_dev;
		source->inode = st.st_ino;
	}
}

static int add_file(struct tm_fileset *set, const struct tm_file *file, struct tm_error *err)
{
	struct tm_progress progress = tm_fileset_progress(set);
	struct tm_input input;

	if (!file->path && !file->data)
		return tm_fail(err, TM_ERR_USAGE, "a file has neither a path nor data");
	if (!file->data && tm_is_folder(file->path)) {
		TM_TRY(
		    tm_folder_open(file->path, set->opts.salvage, &set->sources[set->source_count], err));
		set->source_count++;
		return 0;
	}
	int rc = file->data ? tm_input_open_memory(&input, file->path ? file->path : "<memory>",
	                                           file->data, file->size, &progress, err)
	                    : tm_input_open(&input, file->path, &progress, err);

	if (!rc)
		rc = recognize(set, &input, err);
	if (rc) {
		tm_input_close(&input);
		return rc;
	}
	TM_TRY(tm_dat_open(&input, set->opts.salvage, &set->warnings, &set->sources[set->source_count],
	                   err));
	if (!file->data)
		note_identity(set->sources[set->source_count], file->path);
	set->source_count++;
	return 0;
}

int tm_trace_open_files(const struct tm_file *files, size_t count, const struct tm_open_opts *opts,
                        struct tm_trace **ret, struct tm_error *err)
{
	struct tm_open_opts ours;
	struct tm_fileset *set;
	int rc = 0;

	TM_TRY(tm_options_copy(&ours, sizeof(ours), opts, err));
	TM_TRY(tm_fileset_create(&ours, count, &set, err));
	for (size_t i = 0; i < count && !rc; i++)
		rc = add_file(set, &files[i], err);
	if (!rc)
		rc = tm_fileset_join(set, err);
	if (!rc)
		rc = tm_fileset_adjust_clocks(set, files, err);
	if (!rc)
		rc = tm_trace_create(set, ret, err);
	tm_fileset_release(set);
	return rc;
}

int tm_trace_open(const char *path, const struct tm_open_opts *opts, struct tm_trace **ret,
                  struct tm_error *err)
{
	return tm_trace_open_files(&(struct tm_file){.path = path}, 1, opts, ret, err);
}
