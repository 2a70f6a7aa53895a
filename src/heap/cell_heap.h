// compat/libgc compiles the core with CELL_HEAP set. Its pages then hold cells with no header,
// which it scans and files itself, and only the program's threads begin a pause. In libebb every
// test of CELL_HEAP folds away.
#ifndef EBB_HEAP_CELL_HEAP_H
#define EBB_HEAP_CELL_HEAP_H

#include "os/base.h"

#ifndef CELL_HEAP
#define CELL_HEAP 0
#endif

struct thread;
size_t cells_trace_some(struct thread *t);        // How many. 0 once its gray stack is empty.
void cells_rescan(struct thread *t, uint32_t p);  // After an overflow.

// For snapshots, in which a cell's first word passes for its header.
void cells_record_edges(void);
word cells_header(word object);
// `source` is an object or a root_kind. Returns the target at *cursor, which starts at 0, or 0.
word cells_next_target(word source, size_t *cursor);

#endif
