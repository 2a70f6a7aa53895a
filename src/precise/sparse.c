// What points into each page chosen for evacuation.
//
// Invariant: once a full cycle has marked, every slot of an old object that points into a sparse
// page is recorded there, or has been written since the last snapshot. If a record cannot be kept,
// the page is passed over. Both kinds of cycle keep it so, and neither records a dead object's
// slot.
#include "precise/objects.h"

#include "policy/policy.h"

// The table grows with the pool, while it is empty.
static void grow_table(space *s) {
  size_t allowed = sparse_pages_allowed((size_t)(s->pool.end - s->pool.first));
  if (allowed <= s->sparse_capacity) return;
  sparse_page *grown = realloc(s->sparse, allowed * sizeof *grown);
  if (!grown) return;
  s->sparse = grown;
  s->sparse_capacity = (uint32_t)allowed;
}

bool sparse_add(space *s, uint32_t p) {
  if (!s->sparse_count) grow_table(s);
  if (s->sparse_count == s->sparse_capacity) return false;
  s->pages[p].sparse = (uint16_t)s->sparse_count;
  s->sparse[s->sparse_count++] = (sparse_page){.page = p};
  page_set_flags(s, p, page_flags(s, p) | PAGE_SPARSE);
  s->sparse_free_bytes += s->sparse[s->pages[p].sparse].free_bytes =
      (uint32_t)page_free_bytes(&s->pages[p]);
  return true;
}

void sparse_drop(space *s, sparse_page *sparse) {
  sparse->page = NO_PAGE;
  COUNT(s->sparse_free_bytes, -(size_t)sparse->free_bytes);
}

static sparse_page *sparse_page_at(space *s, word address) {
  return &s->sparse[s->pages[page_at(s, address)].sparse];
}

// To update one slot of a traced object is to visit them all.
static uint32_t cost_of(word record) {
  size_t visits =
      (record & RECORD_KIND) == RECORD_OBJECT ? visits_expected(record - RECORD_OBJECT) : 0;
  return 1 + (uint32_t)size_min(visits / VISITS_PER_SLOT, SPARSE_SLOTS_MOST);
}

void sparse_record(space *s, word object, word record) {
  sparse_page *target = sparse_page_at(s, object);
  if (PEEK(target->is_passed_over)) return;
  spin_lock(&target->lock);
  bool is_repeat = target->slots.top != target->slots.floor && target->slots.top[-1] == record;
  if (!is_repeat && ((target->slot_count += cost_of(record)) > SPARSE_SLOTS_MOST ||
                     !stack_push(&s->pool, &target->slots, record))) {
    POKE(target->is_passed_over, true);
    stack_clear(&s->pool, &target->slots);
  }
  spin_unlock(&target->lock);
}

void sparse_pass_over(space *s, word address) {
  if (space_contains(s, address) && (flags_at(s, address) & PAGE_SPARSE))
    POKE(sparse_page_at(s, address)->is_passed_over, true);
}
