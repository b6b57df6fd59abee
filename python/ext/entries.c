/* KernelShark's view of a buffer. */
#include "core.h"

static void close_entries(void *entries)
{
	tm_entries_close(entries);
}

static const struct handle_type entries_handle = {"tracemill.entries", close_entries};

static int as_entries(PyObject *object, void *entries)
{
	return (*(struct tm_entries **)entries = unwrap(&entries_handle, object)) != NULL;
}

static PyObject *open_entries(PyObject *module, PyObject *args)
{
	struct tm_entries *entries;
	struct tm_trace *trace;
	struct tm_error err;
	const char *buffer;
	Py_ssize_t file;
	int rc;

	if (!PyArg_ParseTuple(args, "O&ny", as_trace, &trace, &file, &buffer))
		return NULL;
	WITHOUT_GIL(rc = tm_entries_open(trace, (size_t)file, buffer, &entries, &err));
	return rc ? raise_error(module, &err)
	          : wrap(&entries_handle, entries, PyTuple_GetItem(args, 0));
}

static PyObject *load_entries(PyObject *module, PyObject *args)
{
	struct tm_entries *entries;
	struct tm_table *table;
	struct tm_error err;
	unsigned columns;
	long long shift;
	int rc;

	if (!PyArg_ParseTuple(args, "O&IL", as_entries, &entries, &columns, &shift))
		return NULL;
	WITHOUT_GIL(rc = tm_entries_load(entries, columns, shift, &table, &err));
	return rc ? raise_error(module, &err) : wrap(&table_handle, table, NULL);
}

static PyObject *value_of(PyObject *module, const struct tm_event *event, const char *name)
{
	const struct module_state *state = PyModule_GetState(module);
	struct tm_field_info info;
	int64_t number;
	size_t len;

	for (size_t i = 0; tm_format_field_at(event->format, i, &info); i++) {
		if (strcmp(info.name, name) != 0)
			continue;
		if (tm_event_int(event, info.field, &number))
			return info.is_signed ? PyLong_FromLongLong(number)
			                      : PyLong_FromUnsignedLongLong((uint64_t)number);
		const char *bytes = tm_event_bytes(event, info.field, &len);

		if (bytes && info.shape == TM_SHAPE_STRING)
			return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)len, "backslashreplace");
		return PyErr_Format(state->error, "%s of %s %s", name, event->name,
		                    bytes ? "is an array: take it from a table" : "is outside its record");
	}
	return PyErr_Format(state->error, "%s has no field '%s'", event->name, name);
}

/*
 * (entries, offset, event id, field). Loops call it, so it takes its arguments the quick way, and
 * keeps the interpreter's lock, which also lets one thread in at a time.
 */
static PyObject *entry_field(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	const struct module_state *state = PyModule_GetState(module);
	struct tm_entries *entries;
	struct tm_event event;
	struct tm_error err;
	long long numbers[2];
	const char *name;

	if (count != 4)
		return PyErr_Format(PyExc_TypeError, "expected 4 arguments, not %zd", count);
	for (int i = 0; i < 2; i++)
		if ((numbers[i] = PyLong_AsLongLong(args[i + 1])) == -1 && PyErr_Occurred())
			return NULL;
	if (!as_entries(args[0], &entries) || !(name = PyUnicode_AsUTF8AndSize(args[3], NULL)))
		return NULL;
	if (tm_entries_find(entries, numbers[0], &event, &err))
		return raise_error(module, &err);
	uint32_t id = tm_format_describe(event.format).id;

	if (numbers[1] != id && numbers[1] != (int16_t)id)
		return PyErr_Format(state->error, "the record at %lld is %s, whose id is not %lld",
		                    numbers[0], event.name, numbers[1]);
	return value_of(module, &event, name);
}

static PyObject *entry_comm(PyObject *module, PyObject *args)
{
	struct tm_entries *entries;
	int pid;

	(void)module;
	if (!PyArg_ParseTuple(args, "O&i", as_entries, &entries, &pid))
		return NULL;
	return Py_BuildValue("y", tm_entries_comm(entries, pid));
}

PyMethodDef entries_methods[] = {
    {"open_entries", open_entries, METH_VARARGS, NULL},
    {"load_entries", load_entries, METH_VARARGS, NULL},
    {"entry_field", (PyCFunction)(void (*)(void))entry_field, METH_FASTCALL, NULL},
    {"entry_comm", entry_comm, METH_VARARGS, NULL},
    {0},
};
