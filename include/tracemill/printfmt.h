/*
 * Teaching print formats what a trace does not hold: constants, macros, functions and types.
 *
 * An event's print format is C, and may use any name that its kernel knew. A name is looked for
 * in the registry, then among the built-in helpers, then in BTF, and last in the symbol table.
 */
#ifndef TRACEMILL_PRINTFMT_H
#define TRACEMILL_PRINTFMT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracemill/error.h"

/** Whose way of printing an event's body to follow. */
enum tm_style {
	TM_STYLE_TRACECMD, /**< `trace-cmd report`, except where it fails or is wrong */
	TM_STYLE_KERNEL,   /**< the kernel's `trace` file */
};

/**
 * Fill it, then pass it in the options of any number of calls. It must outlive them, and not
 * change while they run. A name that is added again replaces the earlier one.
 */
struct tm_registry;

TM_API TM_MUST_CHECK int tm_registry_create(struct tm_registry **ret, struct tm_error *err);
TM_API void tm_registry_free(struct tm_registry *registry);

/** Its type is `int` if the value fits, else `long long`. */
TM_API TM_MUST_CHECK int tm_registry_add_constant(struct tm_registry *registry, const char *name,
                                                  int64_t value, struct tm_error *err);
/** Like #define: @head is "HZ" or "MAJOR(dev)", and @body is an expression. */
TM_API TM_MUST_CHECK int tm_registry_define(struct tm_registry *registry, const char *head,
                                            const char *body, struct tm_error *err);
/**
 * Take enum constants and the sizes of types from a file in /sys/kernel/btf of the traced kernel:
 * first `vmlinux`, then any modules.
 */
TM_API TM_MUST_CHECK int tm_registry_add_btf(struct tm_registry *registry, const char *path,
                                             struct tm_error *err);

/* Functions run for each record. */

#define TM_MAX_ARGUMENTS 16

struct tm_value {
	uint64_t number;   /**< an integer, extended by its sign, or a kernel address */
	const char *bytes; /**< what an array or a pointer leads to, if the trace holds it; or NULL */
	size_t size;       /**< of `bytes`, which are in the file's byte order and may lack a NUL */
	bool is_signed;    /**< of `number` */
};

struct tm_result;

/**
 * Called from any thread, and only when every argument is known. The result must depend on
 * nothing but the arguments. Return false to have it shown as unknown.
 */
typedef bool (*tm_function)(void *context, const struct tm_value *args, size_t count,
                            struct tm_result *result);

/** @type is that of the result: an integer type such as "unsigned long", or "char *" for text. */
TM_API TM_MUST_CHECK int tm_registry_add_function(struct tm_registry *registry, const char *name,
                                                  const char *type, tm_function function,
                                                  void *context, struct tm_error *err);
TM_API void tm_result_set_number(struct tm_result *result, uint64_t number);
/** Append to the text. */
TM_API void tm_result_add_text(struct tm_result *result, const char *text, size_t len);

/* Macros run once, when a format is compiled, and may give each call its own type and meaning. */

struct tm_macro_call;

struct tm_macro_argument {
	size_t size; /**< as by sizeof; 0 if that is unknown */
	bool is_signed;
	bool is_pointer; /**< or an array */
	bool is_constant;
	uint64_t value; /**< of a constant, extended by its sign */
};

/** Called from any thread. It ends with tm_macro_expand() or tm_macro_fail(). */
typedef void (*tm_macro)(void *context, struct tm_macro_call *call);

TM_API TM_MUST_CHECK int tm_registry_add_macro(struct tm_registry *registry, const char *name,
                                               tm_macro macro, void *context, struct tm_error *err);
TM_API size_t tm_macro_count(const struct tm_macro_call *call);
/** An argument as it was written, which need not be an expression. Valid during the call. */
TM_API const char *tm_macro_text(struct tm_macro_call *call, size_t index);
/** What the compiler knows of an argument. False if it is no expression. */
TM_API bool tm_macro_argument(struct tm_macro_call *call, size_t index,
                              struct tm_macro_argument *ret);
/** The call stands for this C expression. */
TM_API void tm_macro_expand(struct tm_macro_call *call, const char *expression);
/** The format cannot be compiled. */
TM_API void tm_macro_fail(struct tm_macro_call *call, const char *reason);

#endif
