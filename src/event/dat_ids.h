/* The numbers of the trace.dat format, for its reader and its writer. */
#ifndef TM_EVENT_DAT_IDS_H
#define TM_EVENT_DAT_IDS_H

#define TM_DAT_MAGIC "\x17\x08\x44tracing"

/* The ids of options. A version 7 section has that of the option that points to it. */
enum tm_dat_id {
	TM_DAT_DONE, /* as a section: options */
	TM_DAT_DATE,
	TM_DAT_CPUSTAT,
	TM_DAT_BUFFER,
	TM_DAT_TRACECLOCK,
	TM_DAT_UNAME,
	TM_DAT_HOOK,
	TM_DAT_OFFSET,
	TM_DAT_CPUCOUNT,
	TM_DAT_VERSION,
	TM_DAT_PROCMAPS,
	TM_DAT_TRACEID,
	TM_DAT_TIME_SHIFT,
	TM_DAT_GUEST,
	TM_DAT_TSC2NSEC,
	TM_DAT_STRINGS,
	TM_DAT_HEADER_INFO,
	TM_DAT_FTRACE_EVENTS,
	TM_DAT_EVENT_FORMATS,
	TM_DAT_KALLSYMS,
	TM_DAT_PRINTK,
	TM_DAT_CMDLINES,
	TM_DAT_BUFFER_TEXT,
	TM_DAT_BTF,
	TM_DAT_LAST_BOOT_INFO,
	TM_DAT_MODULES,
	TM_DAT_ID_COUNT,
};

#endif
