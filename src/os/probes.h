// USDT probes of the provider `ebb`. Each is one nop and a note in the binary.
#ifndef EBB_OS_PROBES_H
#define EBB_OS_PROBES_H

#include "os/base.h"

#if defined(OS_LINUX) && __has_include(<sys/sdt.h>)
#include <sys/sdt.h>
#define PROBE(name, a, b, c, d) DTRACE_PROBE4(ebb, name, a, b, c, d)
#else
#define PROBE(name, a, b, c, d) ((void)(a), (void)(b), (void)(c), (void)(d))
#endif

#endif
