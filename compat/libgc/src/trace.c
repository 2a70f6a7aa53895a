// Scans cells for the engine's marker, which shares out the gray stacks and decides when to stop.
//
// A cell is marked when it is found. What waits on a gray stack is a range of words, with its
// length in the top 16 bits, or a cell that needs its descriptor. If the stack is full, the cell's
// page is rescanned instead.
//
// A root may be stale, so it counts only if its cell is `allocated`. A word in a live cell is
// trusted, which saves a cache miss: at worst a hole is kept, and its remains are scanned as plain
// words.
#include "collect.h"

enum { GRAY_ROOTS = 1, GRAY_DESCRIBED = 2 };
enum {
  SLICE_WORDS = ARRAY_SLICE_BYTES / WORD_BYTES,
  RANGE_WORDS_MOST = SLICE_WORDS * SEGMENT_SLICES
};

bool tallies_kept, marking_is_shared = true;

static word gray_range(word from, size_t words) { return from | words << GRAY_TOP_SHIFT; }

static NOINLINE void push_cell(thread *t, word item) { gray_push(t, CYCLE_FULL, item); }

static NOINLINE void shade_uncommon(thread *t, word address) {
  word cell = cell_at(address);
  if (!cell || cell_is_marked(cell) || !cell_is_used(cell)) return;
  cell_mark(cell);  // Which also orders what follows after the zeroing of the cell.
  if (tallies_kept) *kept_by(t) += page_around(cell)->cell_bytes;
  const cell_kind *kind = &kinds[page_around(cell)->kind];
  if (kind->descriptor || kind->adds_size) push_cell(t, cell | GRAY_DESCRIBED);
}

// What the inner loop reads, so that it can stay in registers.
typedef struct {
  word base;
  size_t bytes;
  const block_shape *shapes;
  uint64_t *mark;
  thread *thread;
  bool is_shared, tallies;
} tracer;

ALWAYS_INLINE tracer tracer_of(thread *t) {
  const space *s = t->space;
  return (tracer){s->base, PEEK(s->top) * BLOCK_BYTES, cells.shapes, s->mark,
                  t,       marking_is_shared,          tallies_kept};
}

ALWAYS_INLINE void shade_word(tracer tr, word address, bool is_root) {
  size_t offset = address - tr.base;
  if (offset >= tr.bytes) return;
  const block_shape *shape = &tr.shapes[offset / BLOCK_BYTES];
  if (UNLIKELY(offset % BLOCK_BYTES >= shape->end)) {
    shade_uncommon(tr.thread, address);
    return;
  }
  size_t in_page = offset % BLOCK_BYTES + shape->place / 2U * BLOCK_BYTES;
  size_t cell = offset - in_page + (in_page * shape->reciprocal >> 32) * shape->words * WORD_BYTES;
  size_t index = cell / GRANULE;
  if (bit_test(tr.mark, index) || (is_root && !bit_test(cells.space->allocated, index))) return;
  // relaxed: two markers may both scan the cell, and nothing writes to it.
  if (tr.is_shared)
    __atomic_fetch_or(&tr.mark[index / 64], bit_of(index), __ATOMIC_RELAXED);
  else
    bit_set(tr.mark, index);
  if (UNLIKELY(tr.tallies)) *kept_by(tr.thread) += shape->words * WORD_BYTES;
  if (!(shape->place & 1)) return;
  word item = gray_range(tr.base + cell, shape->words);
  stack *gray = &tr.thread->gray[CYCLE_FULL];
  if (LIKELY(gray->top != gray->ceiling))
    *gray->top++ = item;
  else
    push_cell(tr.thread, item);
}

void shade_address(thread *t, word address) {
  if (UNLIKELY(records_edges))
    edge_record(address);
  else
    shade_word(tracer_of(t), address, true);
}

void shade_range_now(thread *t, word from, word to) {
  tracer tr = tracer_of(t);
  from = round_up(from, WORD_BYTES);
  for (; records_edges && from + WORD_BYTES <= to; from += WORD_BYTES)
    edge_record(*(const word *)from);
  for (; from + WORD_BYTES <= to; from += WORD_BYTES) shade_word(tr, *(const word *)from, true);
}

static void push_range(thread *t, word from, word to, word tag) {
  for (from = round_up(from, WORD_BYTES); from + WORD_BYTES <= to;) {
    size_t words = size_min((to - from) / WORD_BYTES, RANGE_WORDS_MOST);
    if (records_edges ||
        !stack_push(&t->space->pool, &t->gray[CYCLE_FULL], gray_range(from, words) | tag))
      shade_range_now(t, from, from + words * WORD_BYTES);
    from += words * WORD_BYTES;
  }
}

// It may be unmapped once the program runs again.
void shade_range(thread *t, word from, word to) {
  cells.scanned.roots += size_less(to, from);
  if (cycle_is_beside())
    shade_range_now(t, from, to);
  else
    push_range(t, from, to, GRAY_ROOTS);
}

void shade_marked_in_block(thread *t, uint32_t block) {
  const space *s = cells.space;
  uint32_t p = s->page_of[block];
  size_t bytes = s->pages[p].cell_bytes;
  word from = block_start(s, block), to = size_min(from + BLOCK_BYTES, page_cells_end(s, p));
  word cell = from - (from - page_first_cell(s, p)) % bytes;
  if (from >= to ||
      (!cell_is_marked(cell) && !bits_count(s->mark, granule_at(s, from), granule_at(s, to))))
    return;
  for (word start = cell; cell < to; start = cell += bytes) {
    while (cell < to && cell_is_marked(cell)) cell += bytes;
    push_range(t, size_max(start, from), size_min(cell, to), 0);
  }
}

void shade_described(thread *t, word start, size_t bytes, word descriptor) {
  const word *slots = (const word *)start;
  word rest = descriptor & ~(word)DESCRIPTOR_TAG;
  switch (descriptor & DESCRIPTOR_TAG) {
    case DESCRIPTOR_LENGTH: shade_range_now(t, start, start + size_min(rest, bytes)); break;
    case DESCRIPTOR_BITMAP:
      for (; rest; rest &= rest - 1) {
        size_t i = 63 - lowest_bit(rest);
        if (i < bytes / WORD_BYTES) shade_address(t, slots[i]);
      }
      break;
    case DESCRIPTOR_PROC: {
      // The marker stands in for the mark stack, which procedures only pass on.
      mark_proc proc = mark_procs[rest / 4 % PROCS_MOST];
      if (!proc)
        abort_with("the object at %p names a mark procedure that does not exist", (void *)start);
      proc(start, (word)t, (word)(t + 1), rest / 4 / PROCS_MOST);
      break;
    }
    default:
      if ((intptr_t)descriptor >= 0)
        shade_described(t, start, bytes, *(const word *)(start + rest));
      else if (slots[0])
        shade_described(t, start, bytes,
                        *(const word *)(slots[0] - rest - INDIRECT_DESCRIPTOR_BIAS));
  }
}

// One that has to wait for a stop is scanned in the next, as all that are marked are.
void shade_children(thread *t, word cell) {
  const page *home = page_around(cell);
  if (!cell_is_used(cell)) return;  // It has been freed since it was found.
  if (kind_needs_stop(home->kind) && cycle_is_beside() && !mutators_are_stopped()) return;
  shade_described(t, cell, home->cell_bytes, page_descriptor(home));
}

static NOINLINE void trace_uncommon(thread *t, word item) {
  word from = gray_address(item);
  if (item & GRAY_DESCRIBED) {
    const page *home = page_around(from);
    if (page_descriptor(home) == home->cell_bytes)
      push_range(t, from, from + home->cell_bytes, 0);
    else
      shade_children(t, from);
    return;
  }
  // The rest of a long range goes back on the stack, where another marker can take it.
  word to = from + (item >> GRAY_TOP_SHIFT) * WORD_BYTES;
  word slice_end = size_min(from + SLICE_WORDS * WORD_BYTES, to);
  push_range(t, slice_end, to, item & GRAY_ROOTS);
  tracer tr = tracer_of(t);
  for (; from < slice_end; from += WORD_BYTES)
    shade_word(tr, *(const word *)from, item & GRAY_ROOTS);
}

ALWAYS_INLINE void trace_range(marker *m, word item, const void *context) {
  tracer tr = *(const tracer *)context;
  // Read after the cell was marked, since a write from before then may not be reported again.
  tr.bytes = PEEK(m->thread->space->top) * BLOCK_BYTES;
  if (UNLIKELY(item & (GRAY_TAGS | -((word)SLICE_WORDS << GRAY_TOP_SHIFT)))) {
    trace_uncommon(m->thread, item);
    return;
  }
  // A cell is a whole number of granules.
  const word *slot = (const word *)gray_address(item), *end = slot + (item >> GRAY_TOP_SHIFT);
  do {
    shade_word(tr, slot[0], false);
    shade_word(tr, slot[1], false);
  } while ((slot += 2) < end);
}

static inline size_t range_bytes(word item) {
  return size_min(size_max((item >> GRAY_TOP_SHIFT) * WORD_BYTES, GRANULE), FETCHED_BYTES_MOST);
}

static void drain_cells(marker *m) {
  tracer tr = tracer_of(m->thread);
  marker_drain(m, &m->thread->gray[CYCLE_FULL], (item_tracer){0, range_bytes, trace_range, &tr});
}

static void rescan_cells(marker *m, uint32_t p) {
  FOR_EACH_CELL(cell, cells.space, p) {
    if (cell_is_marked(cell)) shade_children(m->thread, cell);
  }
}

bool cells_step(thread *t, cycle_kind kind, int64_t deadline) {
  static const scanner conservative = {drain_cells, rescan_cells, find_written, find_more_written};

  marker m = {t, kind, .deadline = deadline};
  if (marks_are_being_copied()) return scan_for_writes();
  if (t->space->phase == PHASE_MARKING) return mark_step(&m, &conservative);
  // A program with one thread may fork unannounced, and a sweep cannot be thrown away.
  bool worked = false, may_sweep = t == collector || settings.has_threads;
  while (os_now() < deadline && !thread_should_yield(t) &&
         ((may_sweep && cells_sweep_some(settings.stress)) || lift_some_protection()))
    worked = true;
  return worked;
}

// ---- For mark procedures, and for GC_push_other_roots

EXPORT word GC_mark_and_push(word address, word stack_top, word, void **) {
  shade_address((thread *)stack_top, address);
  return stack_top;
}

static thread *collector_if_marking(const char *call) {
  if (!marks_are_in_use() && !records_edges)
    abort_with("%s was called outside a collection's marking", call);
  return collector;
}

EXPORT void GC_push_all(word from, word to) {
  shade_range(collector_if_marking(__func__), from, to);
}

EXPORT void GC_push_all_eager(word from, word to) {
  shade_range_now(collector_if_marking(__func__), from, to);
}

// Every page counts as dirty.
EXPORT void GC_push_conditional(word from, word to, int) { GC_push_all(from, to); }

// Between collections the last one's marks are the `allocated` bits, and the next starts afresh.
EXPORT void GC_set_mark_bit(word address) {
  word cell = cell_at(address);
  if (!cell || !marks_are_in_use() || !cell_is_used(cell)) return;
  if (!kind_is_uncollectable(page_around(cell)->kind))
    cell_mark(cell);  // Those are always scanned.
}

EXPORT int GC_is_marked(word address) {
  word cell = cell_at(address);
  return cell && (marks_are_in_use() ? cell_is_marked(cell) : cell_is_used(cell));
}

EXPORT void GC_clear_mark_bit(word address) {
  word cell = cell_at(address);
  if (cell && marks_are_in_use()) cell_unmark(cell);
}

EXPORT void GC_enumerate_reachable_objects_inner(void (*each)(void *, size_t, void *), void *data) {
  const space *s = cells.space;
  if (!s) return;
  if (s->phase == PHASE_SWEEPING) beside_wind_up();
  FOR_EACH_PAGE(p, s) {
    FOR_EACH_CELL(cell, s, p) {
      if (marks_are_in_use() ? cell_is_marked(cell) : cell_is_old(s, cell))
        each((void *)cell, step_, data);
    }
  }
}
