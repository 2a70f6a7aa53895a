// compat/libgc compiles the core with CELL_HEAP set. Its pages then hold cells with no header,
// which it scans and files itself, and only the program's threads begin a pause. In libebb every
// test of CELL_HEAP folds away.
#ifndef EBB_HEAP_CELL_HEAP_H
#define EBB_HEAP_CELL_HEAP_H

#include "os/base.h"

#ifndef CELL_HEAP
#define CELL_HEAP 0
#endif

enum { CELL_PAGE_SHIFT = 14 };  // Small, because each thread fills a page per size and kind.

struct thread;
bool cells_trace_some(struct thread *t);          // False once its gray stack is empty.
void cells_rescan(struct thread *t, uint32_t p);  // After an overflow.
void cells_swept(uint32_t p, size_t marks);       // How many cells that begin on `p` are live.

// For snapshots, in which a cell's first word passes for its header.
void cells_record_edges(void);
word cells_header(word object);
// `source` is an object or a root_kind. Returns the target at *cursor, which starts at 0, or 0.
word cells_next_target(word source, size_t *cursor);

#endif
