// Roots: stacks, the writable segments of the program and its libraries, ranges that the client
// adds, uncollectable cells, and whatever its callback pushes.
#include "libgc.h"

#include <link.h>

typedef struct {
  word from, to;
} range;

// Sorted by `from`. Ranges may overlap.
typedef struct {
  range *items;
  size_t count, capacity;
} range_set;

static range_set added, excluded;
static bool was_cleared;

static size_t first_from(const range_set *set, word from) {
  size_t low = 0, high = set->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (set->items[middle].from < from)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static void range_add(range_set *set, word from, word to) {
  if (from >= to) return;
  lock();
  size_t i = first_from(set, from);
  if (i < set->count && set->items[i].from == from) {
    set->items[i].to = size_max(set->items[i].to, to);
  } else {
    if (set->count == set->capacity) {
      set->capacity = 2 * set->capacity + 16;
      set->items = must_have(realloc(set->items, set->capacity * sizeof(range)));
    }
    memmove(set->items + i + 1, set->items + i, (set->count++ - i) * sizeof(range));
    set->items[i] = (range){from, to};
  }
  unlock();
}

EXPORT void GC_add_roots(word from, word to) { range_add(&added, from, to); }
EXPORT void GC_exclude_static_roots(word from, word to) { range_add(&excluded, from, to); }

// Only ranges that lie wholly inside go.
EXPORT void GC_remove_roots(word from, word to) {
  lock();
  size_t kept = first_from(&added, from), end = size_max(first_from(&added, to), kept);
  for (size_t i = kept; i < end; i++)
    if (added.items[i].to > to) added.items[kept++] = added.items[i];
  if (kept < end)
    memmove(added.items + kept, added.items + end, (added.count - end) * sizeof(range));
  added.count -= end - kept;
  unlock();
}

EXPORT void GC_clear_roots(void) {
  lock();
  added.count = 0;
  was_cleared = true;
  unlock();
}

EXPORT void GC_clear_exclusion_table(void) { excluded.count = 0; }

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

// The program comes first.
static int shade_library(struct dl_phdr_info *library, size_t, void *) {
  for (const ElfW(Phdr) *h = library->dlpi_phdr; h < library->dlpi_phdr + library->dlpi_phnum;
       h++) {
    word from = library->dlpi_addr + h->p_vaddr, to = from + h->p_memsz;
    bool is_own = (word)&added - from < h->p_memsz;
    if (h->p_type != PT_LOAD || !(h->p_flags & PF_W) || is_own) continue;
    if (!settings.has_static_roots ||
        settings.has_static_roots(library->dlpi_name, (void *)from, h->p_memsz))
      shade_unless_excluded(relocated_end(library, from, to), to);
  }
  return GC_no_dls;
}

static int run_once(struct dl_phdr_info *, size_t, void *run) {
  ((callback)run)();
  return 1;
}

// The loader holds its list for as long as the walk lasts, so no stopped thread can have it.
void with_libraries_held(void (*run)(void)) { dl_iterate_phdr(run_once, (void *)run); }

static void shade_uncollectable(void) {
  size_t left = cells.uncollectable_pages;
  FOR_EACH_PAGE(p, cells.space) {
    if (!left) break;
    if (!kind_is_uncollectable(cells.space->pages[p].kind)) continue;
    left--;
    FOR_EACH_CELL(cell, cells.space, p) shade_address(collector, cell);
  }
}

static void shade_now(word from, word to) { shade_range_now(collector, from, to); }

// The callback comes first, since what it marks without scanning must not be found before.
void roots_shade(void) {
  edge_source = ROOT_CALLBACK;
  if (GC_push_other_roots) GC_push_other_roots();
  edge_source = ROOT_REGISTERED;
  if (!GC_no_dls || !was_cleared) dl_iterate_phdr(shade_library, NULL);
  for (size_t i = 0; i < added.count; i++)
    shade_unless_excluded(added.items[i].from, added.items[i].to);
  edge_source = ROOT_PIN;
  shade_uncollectable();
  edge_source = ROOT_FINALIZATION;
  finalizers_shade_roots();
  edge_source = ROOT_STACK;
  for (const mutator *m = mutators; m; m = m->next) mutator_visit_stack(m, shade_now);
  thread_results_visit(shade_now);
}
