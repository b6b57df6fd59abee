/* How every call reports a failure. */
#ifndef TRACEMILL_ERROR_H
#define TRACEMILL_ERROR_H

#ifdef __cplusplus
#define TM_API extern "C" __attribute__((visibility("default")))
#else
#define TM_API __attribute__((visibility("default")))
#endif
#define TM_MUST_CHECK __attribute__((warn_unused_result))

/** What a call that returns `int` returns. */
enum tm_status {
	TM_OK = 0,
	TM_ERR_SYSTEM,      /**< a system call failed; see tm_error.sys_errno */
	TM_ERR_MEMORY,      /**< an allocation failed */
	TM_ERR_USAGE,       /**< an argument is malformed, or conflicts with another */
	TM_ERR_NOT_FOUND,   /**< the trace has no such event, column or record */
	TM_ERR_UNSUPPORTED, /**< the input is no trace, or not one that can be read */
	TM_ERR_DAMAGED,     /**< the input is cut short or contradicts itself */
	TM_ERR_LIMIT,       /**< the input is past a documented limit */
	TM_ERR_CANCELED,    /**< the progress callback asked to stop */
};

/** The caller owns it; a call fills it only when it fails. Any `err` argument may be NULL. */
struct tm_error {
	int code;           /**< an enum tm_status */
	int sys_errno;      /**< for TM_ERR_SYSTEM, else 0 */
	char message[1024]; /**< UTF-8 that is safe on a terminal; names the file and the cause */
};

#endif
