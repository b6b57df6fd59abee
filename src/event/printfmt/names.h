/* __print_flags() and __print_symbolic(): tables of names, prepared for quick look-ups. */
#ifndef TM_EVENT_PRINTFMT_NAMES_H
#define TM_EVENT_PRINTFMT_NAMES_H

#include "event/printfmt/node.h"

/* The macros. Their values have the width of a long, or 64 bits if the name ends in _u64. */
void tm_pf_expand_flags(void *context, struct tm_macro_call *call);
void tm_pf_expand_symbolic(void *context, struct tm_macro_call *call);

/* Append to run->out. */
void tm_pf_print_flags(const struct pf_names *names, uint64_t value, struct pf_run *run);
void tm_pf_print_symbolic(const struct pf_names *names, uint64_t value, struct pf_run *run);

#endif
