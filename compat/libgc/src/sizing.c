// When a collection is due, and how the heap's memory grows and shrinks: the figures, put to the
// engine's pacer.
#include "collect.h"
#include "policy/headroom.h"

#include <sys/mman.h>

// Huge pages and faulting in ahead would touch all of a large buffer that the program hardly uses.
// So they are only for a heap that has little in such buffers.
#define SPARSE_BYTES_IGNORED (8 * MIB)
enum { SPARSE_PARTS_MOST = 5 };
// Memory that was lately needed is given up no faster than this, however quickly collections come.
#define FORGETTING_NS (100 * MILLISECOND)
enum { RECORD_BYTES = 64 };  // About what a finalizer or a link takes.

static size_t keep_bytes = SIZE_MAX;  // Atomic.
static past_cycle last;
static size_t fresh_finalizers, descriptors_needed;
static size_t records_left;   // By the last collection.
static size_t waiting_bytes;  // For the one that is running.

size_t heap_bytes(void) {
  size_t bytes = size_max(PEEK(heap->space.resident_blocks) * BLOCK_BYTES, heap->pacer.least_goal);
  return size_max(size_min(bytes, settings.heap_most), space_footprint(&heap->space));
}

static size_t record_count(void) { return finalizer_count() + link_count; }

// A finalizer's or a link's record may well be larger than its object.
heap_usage usage_with(size_t fresh_bytes) {
  fresh_bytes += size_less(record_count(), records_left) * RECORD_BYTES;
  return (heap_usage){space_footprint(&heap->space) + fresh_bytes,
                      space_occupied(&heap->space) + fresh_bytes,
                      .taken = cells.taken_bytes + fresh_bytes};
}

// ---- When

static bool collect_somehow(pause_cause cause) {
  return beside_try_start(cause, waiting_bytes, false) || collect(cause, settings.should_stop);
}

bool collect_if_due(size_t fresh_bytes) {
  if (settings.only_on_request) return false;
  if (cycle_is_beside()) {
    beside_keep_pace(false);
    return true;
  }
  heap_usage now = usage_with(fresh_bytes);
  if (settings.wants_short_pauses) {
    now.footprint = now.occupied + beside_lead();
    now.taken += bytes_grown_old();
  }
  // However large the request, a collection frees little if the program has freed all that it took.
  if (cells.taken_bytes < BLOCK_BYTES || !pacer_stopped_cycle_is_due(&heap->pacer, now))
    return false;
  waiting_bytes = fresh_bytes;
  return collect_somehow(CAUSE_ALLOCATION);
}

// Those that are open just after a collection's finalizers have run are the program's own.
static bool descriptors_are_short(void) {
  static word collected_at;
  static size_t safe_count;  // Of finalizers, even if each has a descriptor.
  safe_count = size_less(safe_count, DUTIES_PER_DESCRIPTOR_CHECK);
  if (safe_count) return false;
  descriptor_use use = os_descriptor_use();
  safe_count = size_min(size_less(use.limit, use.next) / 8, 64 * DUTIES_PER_DESCRIPTOR_CHECK);
  if (collected_at && collected_at == GC_gc_no && !GC_finalize_on_demand)
    descriptors_needed = use.next;
  descriptors_needed = size_min(descriptors_needed, use.next);
  bool are_short = use.next > descriptors_worth_collecting_at(descriptors_needed, use.limit);
  collected_at = are_short ? GC_gc_no + 1 : 0;
  if (are_short && GC_finalize_on_demand) descriptors_needed = use.next;
  return are_short;
}

// A finalizer stands for memory that the collector cannot see, or for a descriptor. Collections for
// them are rationed by time, but may always come twice as often as allocation alone would have it.
void collect_if_finalizers_call_for_it(void) {
  if (++fresh_finalizers % DUTIES_PER_DESCRIPTOR_CHECK || settings.only_on_request ||
      !settings.bytes_per_finalizer || !collection_is_allowed())
    return;
  size_t room = headroom(&heap->pacer);
  if (cycle_is_beside())
    beside_keep_pace(false);
  else if (fresh_finalizers > room / settings.bytes_per_finalizer &&
           (cells.taken_bytes > room / 2 ||
            duties_call_for(CYCLE_FULL, last, finalizer_count(), os_now())))
    collect_somehow(CAUSE_DUTIES);
  if (fresh_finalizers >= DUTIES_PER_CYCLE && descriptors_are_short())
    collect(CAUSE_DUTIES, never_stop);
}

// ---- After a collection

// Boehm leaves twice what it scans, and once the rest, over the divisor.
static size_t percent_for_divisor(size_t live) {
  if (GC_free_space_divisor == DEFAULT_DIVISOR || !GC_free_space_divisor) return 0;
  return size_max((100 + 100 * cells.scanned.cells / (live + 1)) / GC_free_space_divisor, 1);
}

void heap_resize(cycle_report report, int64_t program_ns) {
  static int64_t forgotten_at;
  pacer *p = &heap->pacer;
  p->limit = size_min(p->limit, settings.heap_most);
  if (!heap->options.headroom_percent) p->percent = percent_for_divisor(report.survived);
  pacer_finish_stopped(p, report, cells.scanned, program_ns);
  bool forgets_some = heap->full.cause == CAUSE_REQUEST || os_now() > forgotten_at + FORGETTING_NS;
  if (forgets_some) forgotten_at = os_now();
  pacer_note_stopped_need(p, space_footprint(&heap->space) + waiting_bytes, forgets_some);
}

void heap_note_collection(int64_t cost_ns) {
  last = (past_cycle){os_now(), cost_after_cycle(last, cost_ns), .duties = finalizer_count()};
  fresh_finalizers = 0;
  records_left = record_count();
  POKE(keep_bytes, pacer_stopped_memory_worth_keeping(&heap->pacer, usage_with(waiting_bytes)));
  waiting_bytes = 0;
}

// ---- Memory

bool release_some(void) {
  size_t keep = PEEK(keep_bytes);
  if (keep == SIZE_MAX) return false;
  if (blocks_release_some(&heap->space, keep)) return true;
  SEQ_CAS(keep_bytes, keep, SIZE_MAX);
  return false;
}

static void make_executable(const space *s) {
  static size_t done;
  size_t mapped = space_words(s) * WORD_BYTES;
  const int rights = PROT_READ | PROT_WRITE | PROT_EXEC;
  // NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): the client has asked for just that.
  if (done < mapped && mprotect((void *)(s->base + done), mapped - done, rights) != 0)
    abort_with("the system will not make the heap executable, as GC_set_pages_executable asks");
  done = mapped;
}

void heap_note_growth(void) {
  static size_t announced_bytes;
  space *s = &heap->space;
  heap_usage now = usage_with(0);
  bool is_dense =
      PEEK(cells.sparse_bytes) <= SPARSE_BYTES_IGNORED + now.footprint / SPARSE_PARTS_MOST;
  if (PEEK(s->wants_huge_pages) != is_dense) space_use_huge_pages(s, is_dense);
  if (settings.is_executable) make_executable(s);
  size_t warm =
      pacer_stopped_memory_worth_warming(&heap->pacer, now, PEEK(s->resident_blocks) * BLOCK_BYTES);
  if (markers_may_stay())
    workers_note_growth(collector, STOPPED_WORKERS_START_AT, is_dense ? warm : 0);
  if (!GC_on_heap_resize || heap_bytes() <= announced_bytes) return;
  WITHOUT_CANCELLATION;
  GC_on_heap_resize(announced_bytes = heap_bytes());
}

EXPORT int GC_expand_hp(size_t bytes) {
  lock();
  size_t most = size_min(settings.heap_most, space_limit(&heap->space));
  bool fits = bytes <= size_less(most, heap_bytes());
  if (fits) pacer_set_least_goal(&heap->pacer, heap_bytes() + bytes);
  unlock();
  return fits;
}
