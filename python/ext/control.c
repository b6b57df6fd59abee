/*
 * Tracing set-up outside a session. These calls keep the interpreter's lock, so a finalizer may
 * make one on any thread. A part's handle keeps its control's alive.
 */
#include "core.h"

struct owner {
	struct tm_control *control; /* NULL once it is closed */
};

/* An instance or a probe. */
struct part {
	struct owner *owner;
	void *handle;
};

static void close_owner(void *handle)
{
	tm_control_close(((struct owner *)handle)->control, NULL);
	free(handle);
}

static const struct handle_type control_handle = {"tracemill.control", close_owner};
static const struct handle_type instance_handle = {"tracemill.control.instance", free};
static const struct handle_type probe_handle = {"tracemill.control.probe", free};

static bool is_open(const struct owner *owner)
{
	if (!owner->control)
		PyErr_SetString(PyExc_ValueError, "the control is closed");
	return owner->control;
}

static int as_control(PyObject *object, void *ret)
{
	struct owner *owner = *(struct owner **)ret = unwrap(&control_handle, object);

	return owner && is_open(owner);
}

static int as_instance(PyObject *object, void *ret)
{
	struct part *part = *(struct part **)ret = unwrap(&instance_handle, object);

	return part && is_open(part->owner);
}

static int as_probe(PyObject *object, void *ret)
{
	struct part *part = *(struct part **)ret = unwrap(&probe_handle, object);

	return part && is_open(part->owner);
}

/* The first of @args is the control, or another part of it. */
static PyObject *wrap_part(const struct handle_type *type, struct part content, PyObject *args)
{
	struct part *part = malloc(sizeof(*part));

	if (!part)
		return PyErr_NoMemory();
	*part = content;
	return wrap(type, part, PyTuple_GetItem(args, 0));
}

/* It frees @text. */
static PyObject *text_or_error(PyObject *module, int rc, char *text, const struct tm_error *err)
{
	PyObject *result = rc ? raise_error(module, err) : PyUnicode_DecodeFSDefault(text);

	free(text);
	return result;
}

/* Returns (handle, folder). */
static PyObject *open_control(PyObject *module, PyObject *args)
{
	struct tm_control_opts opts = {.size = sizeof(opts)};
	struct tm_error err;

	if (!PyArg_ParseTuple(args, "y", &opts.tracefs))
		return NULL;
	struct owner *owner = calloc(1, sizeof(*owner));

	if (!owner)
		return PyErr_NoMemory();
	opts.tracefs = *opts.tracefs ? opts.tracefs : NULL;
	if (tm_control_open(&opts, &owner->control, &err)) {
		free(owner);
		return raise_error(module, &err);
	}
	PyObject *folder = PyUnicode_DecodeFSDefault(tm_control_folder(owner->control));

	return Py_BuildValue("NN", wrap(&control_handle, owner, NULL), folder);
}

static PyObject *close_control(PyObject *module, PyObject *capsule)
{
	struct owner *owner = unwrap(&control_handle, capsule);
	struct tm_error err;

	if (!owner)
		return NULL;
	int rc = tm_control_close(owner->control, &err);

	owner->control = NULL;
	return none_or_error(module, rc, &err);
}

static PyObject *control_warning(PyObject *module, PyObject *capsule)
{
	struct owner *owner;

	(void)module;
	return as_control(capsule, &owner) ? Py_BuildValue("z", tm_control_warning(owner->control))
	                                   : NULL;
}

/* (control, name, create). An empty name is a unique one, or else the top instance. */
static PyObject *get_instance(PyObject *module, PyObject *args)
{
	struct tm_instance *instance;
	struct owner *owner;
	struct tm_error err;
	const char *name;
	int create;

	if (!PyArg_ParseTuple(args, "O&yp", as_control, &owner, &name, &create))
		return NULL;
	if ((create ? tm_instance_create : tm_instance_borrow)(owner->control, *name ? name : NULL,
	                                                       &instance, &err))
		return raise_error(module, &err);
	return Py_BuildValue("Ny", wrap_part(&instance_handle, (struct part){owner, instance}, args),
	                     tm_instance_name(instance));
}

static PyObject *read_file(PyObject *module, PyObject *args)
{
	struct part *instance;
	struct tm_error err;
	const char *file;
	char *text = NULL;

	if (!PyArg_ParseTuple(args, "O&y", as_instance, &instance, &file))
		return NULL;
	int rc = tm_instance_read(instance->handle, file, &text, &err);

	return text_or_error(module, rc, text, &err);
}

static PyObject *write_file(PyObject *module, PyObject *args)
{
	const char *file, *text;
	struct part *instance;
	struct tm_error err;
	int append;

	if (!PyArg_ParseTuple(args, "O&yyp", as_instance, &instance, &file, &text, &append))
		return NULL;
	return none_or_error(module, tm_instance_write(instance->handle, file, text, append, &err),
	                     &err);
}

/* (handle, SYSTEM:NAME, definition, start trigger, end trigger) */
static PyObject *describe_probe(struct owner *owner, struct tm_probe *probe, PyObject *args)
{
	return Py_BuildValue("Nyyyy", wrap_part(&probe_handle, (struct part){owner, probe}, args),
	                     tm_probe_event(probe), tm_probe_definition(probe),
	                     tm_synthetic_trigger(probe, false), tm_synthetic_trigger(probe, true));
}

/* (control, definition, True), or (control, SYSTEM:NAME, False). */
static PyObject *get_probe(PyObject *module, PyObject *args)
{
	struct tm_probe *probe;
	struct owner *owner;
	struct tm_error err;
	const char *text;
	int create;

	if (!PyArg_ParseTuple(args, "O&yp", as_control, &owner, &text, &create))
		return NULL;
	if ((create ? tm_probe_create : tm_probe_borrow)(owner->control, text, &probe, &err))
		return raise_error(module, &err);
	return describe_probe(owner, probe, args);
}

static PyObject *create_synthetic(PyObject *module, PyObject *args)
{
	struct tm_synthetic_opts opts = {.size = sizeof(opts)};
	struct tm_probe *probe;
	struct part *instance;
	struct tm_error err;

	if (!PyArg_ParseTuple(args, "O&sssssO&", as_instance, &instance, &opts.name, &opts.start,
	                      &opts.end, &opts.start_key, &opts.end_key, as_strings, &opts.fields))
		return NULL;
	int rc = tm_synthetic_create(instance->handle, &opts, &probe, &err);

	PyMem_Free((void *)opts.fields);
	return rc ? raise_error(module, &err) : describe_probe(instance->owner, probe, args);
}

static PyObject *set_owned(PyObject *module, PyObject *args)
{
	struct tm_error err;
	struct part *part;
	PyObject *capsule;
	int owned;

	if (!PyArg_ParseTuple(args, "Op", &capsule, &owned))
		return NULL;
	bool is_probe = PyCapsule_IsValid(capsule, probe_handle.name);

	if (!(is_probe ? as_probe : as_instance)(capsule, &part))
		return NULL;
	int rc = is_probe ? tm_probe_set_owned(part->handle, owned, &err)
	                  : tm_instance_set_owned(part->handle, owned, &err);

	return none_or_error(module, rc, &err);
}

static PyObject *remove_part(PyObject *module, PyObject *capsule)
{
	bool is_probe = PyCapsule_IsValid(capsule, probe_handle.name);
	struct tm_error err;
	struct part *part;

	if (!(is_probe ? as_probe : as_instance)(capsule, &part))
		return NULL;
	int rc =
	    is_probe ? tm_probe_remove(part->handle, &err) : tm_instance_remove(part->handle, &err);

	return none_or_error(module, rc, &err);
}

static PyObject *symbols(PyObject *module, PyObject *args)
{
	const char *file, *pattern;
	struct tm_error err;
	char *text = NULL;
	int rc;

	if (!PyArg_ParseTuple(args, "yy", &file, &pattern))
		return NULL;
	WITHOUT_GIL(rc = tm_probe_symbols(file, pattern, &text, &err));
	return text_or_error(module, rc, text, &err);
}

PyMethodDef control_methods[] = {
    {"open_control", open_control, METH_VARARGS, NULL},
    {"close_control", close_control, METH_O, NULL},
    {"control_warning", control_warning, METH_O, NULL},
    {"get_instance", get_instance, METH_VARARGS, NULL},
    {"read_file", read_file, METH_VARARGS, NULL},
    {"write_file", write_file, METH_VARARGS, NULL},
    {"get_probe", get_probe, METH_VARARGS, NULL},
    {"create_synthetic", create_synthetic, METH_VARARGS, NULL},
    {"set_owned", set_owned, METH_VARARGS, NULL},
    {"remove", remove_part, METH_O, NULL},
    {"symbols", symbols, METH_VARARGS, NULL},
    {0},
};
