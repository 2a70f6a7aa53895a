// Roots: stacks, the writable segments of the program and its libraries, ranges that the client
// adds, uncollectable cells, and whatever its callback pushes.
#include "collect.h"

#include <link.h>

static range_set added, excluded;
static bool was_cleared;

static void change_set(void (*change)(range_set *, word, word), range_set *set, word from,
                       word to) {
  lock();
  change(set, from, to);
  unlock();
}

EXPORT void GC_add_roots(word from, word to) { change_set(ranges_add, &added, from, to); }
EXPORT void GC_remove_roots(word from, word to) {
  change_set(ranges_remove_within, &added, from, to);
}
EXPORT void GC_exclude_static_roots(word from, word to) {
  change_set(ranges_add, &excluded, from, to);
}
EXPORT void GC_clear_exclusion_table(void) {
  change_set(ranges_remove_within, &excluded, 0, UINTPTR_MAX);
}

EXPORT void GC_clear_roots(void) {
  was_cleared = true;
  GC_remove_roots(0, UINTPTR_MAX);
}

static void shade_unless_excluded(word from, word to) {
  for (const range *r = excluded.items; r < excluded.items + excluded.count && r->from < to; r++) {
    shade_range(collector, from, r->from);
    from = size_max(from, r->to);
  }
  shade_range(collector, from, to);
}

// What the loader makes read-only after relocation holds no object's address.
static word relocated_end(const struct dl_phdr_info *library, word from, word to) {
  for (const ElfW(Phdr) *h = library->dlpi_phdr; h < library->dlpi_phdr + library->dlpi_phnum; h++)
    if (h->p_type == PT_GNU_RELRO && library->dlpi_addr + h->p_vaddr == from)
      return size_min(from + h->p_memsz, to);
  return from;
}

static bool is_data(const ElfW(Phdr) * h) { return h->p_type == PT_LOAD && (h->p_flags & PF_W); }

// The program comes first.
static int shade_library(struct dl_phdr_info *library, size_t, void *) {
  for (const ElfW(Phdr) *h = library->dlpi_phdr; h < library->dlpi_phdr + library->dlpi_phnum;
       h++) {
    word from = library->dlpi_addr + h->p_vaddr, to = from + h->p_memsz;
    if (!is_data(h)) continue;
    if (!settings.has_static_roots ||
        settings.has_static_roots(library->dlpi_name, (void *)from, h->p_memsz))
      shade_unless_excluded(relocated_end(library, from, to), to);
  }
  return GC_no_dls;
}

static int holds_in_data(struct dl_phdr_info *library, size_t, void *address) {
  for (const ElfW(Phdr) *h = library->dlpi_phdr; h < library->dlpi_phdr + library->dlpi_phnum; h++)
    if (is_data(h) && (word)address - library->dlpi_addr - h->p_vaddr < h->p_memsz) return 1;
  return 0;
}

EXPORT int GC_is_tmp_root(void *address) {
  return !GC_no_dls && dl_iterate_phdr(holds_in_data, address);
}

static int run_once(struct dl_phdr_info *, size_t, void *run) {
  ((callback)run)();
  return 1;
}

// The loader holds its list for as long as the walk lasts, so no stopped thread can have it.
static void *hold_libraries(void *run) {
  dl_iterate_phdr(run_once, run);
  return NULL;
}

void with_roots_held(void (*run)(void)) {
  ranges_sort(&excluded);
  with_stack_top(hold_libraries, (void *)run);
}

static void shade_uncollectable(thread *t, uint32_t p) {
  const space *s = cells.space;
  for (size_t i = p * BLOCK_BITMAP_WORDS, end = page_bitmap_end(s, p); i < end; i++)
    for (uint64_t left = PEEK(s->allocated[i]) & ~PEEK(s->mark[i]); left; left &= left - 1)
      shade_address(t, s->base + (i * 64 + lowest_bit(left)) * GRANULE);
}

static size_t next_special;  // Atomic. Two markers may take the same page.

void uncollectable_restart(void) { POKE(next_special, 0); }

bool uncollectable_shade_some(thread *t) {
  size_t top = PEEK(cells.space->top),
         p = bits_find(cells.special, size_min(PEEK(next_special), top), top, true);
  POKE(next_special, p < top ? p + 1 : SIZE_MAX);
  if (p < top && kind_is_uncollectable(cells.space->pages[p].kind))
    shade_uncollectable(t, (uint32_t)p);
  return p < top;
}

static void shade_special_pages(void) {
  FOR_EACH_SPECIAL_PAGE(p) {
    unsigned kind = cells.space->pages[p].kind;
    bool has_waited = kind_needs_stop(kind) && cycle_is_beside();
    if (kind_is_uncollectable(kind) && pause_may_end_marking()) shade_uncollectable(collector, p);
    if (!has_waited && !kinds[kind].marks_from_all) continue;
    FOR_EACH_CELL(cell, cells.space, p) {
      if (cell_is_used(cell) && (kinds[kind].marks_from_all || cell_is_marked(cell)))
        shade_children(collector, cell);
    }
  }
}

static void shade_now(word from, word to) {
  cells.scanned.roots += size_less(to, from);
  shade_range_now(collector, from, to);
}

// The callback comes first, since what it marks without scanning must not be found before.
void roots_shade(void) {
  cells.scanned.roots = 0;
  edge_source = ROOT_CALLBACK;
  if (GC_push_other_roots) GC_push_other_roots();
  edge_source = ROOT_REGISTERED;
  if (!GC_no_dls || !was_cleared) dl_iterate_phdr(shade_library, NULL);
  for (size_t i = 0; i < added.count; i++)
    shade_unless_excluded(added.items[i].from, added.items[i].to);
  edge_source = ROOT_PIN;
  shade_special_pages();
  toggles_shade();
  edge_source = ROOT_FINALIZATION;
  finalizers_shade_roots();
  edge_source = ROOT_STACK;
  for (const mutator *m = mutators; m; m = m->next) mutator_visit_stack(m, shade_now);
  thread_results_visit(shade_now);
}
