// What points into each page chosen for evacuation.
//
// Invariant: from the end of marking, every slot outside the roots that points into a sparse page
// is recorded there, or is young, or lies on a page with CHORE_UNSCANNED. If a record cannot be
// kept, the page is passed over. The marker, the barrier and every copy keep it so.
//
// A record is stamped with the number of evacuations so far. If the page that its slot is on has
// been taken since, that slot was itself evacuated, and its copy has a record of its own.
#include "heap/space.h"

enum { SPARSE_SLOTS_MAX = 16 * CHUNK_WORDS };  // Bounds the pause that updates them.

enum { STAMP_SHIFT = 48 };

void sparse_add(space *s, uint32_t p) {
  s->pages[p].sparse = s->sparse_count;
  s->sparse[s->sparse_count++] = (sparse_page){.page = p};
  POKE(s->states[p], PAGE_SPARSE);
}

static sparse_page *sparse_page_at(space *s, word address) {
  return &s->sparse[s->pages[page_at(s, address)].sparse];
}

void sparse_record(space *s, word object, word record) {
  sparse_page *target = sparse_page_at(s, object);
  if (PEEK(target->is_passed_over)) return;
  record |= (s->evacuations - s->evacuations_before_cycle) << STAMP_SHIFT;
  spin_lock(&target->lock);
  bool is_repeat = target->slots.top != target->slots.floor && target->slots.top[-1] == record;
  if (!is_repeat &&
      (++target->slot_count > SPARSE_SLOTS_MAX || !stack_push(&s->pool, &target->slots, record))) {
    POKE(target->is_passed_over, true);
    stack_clear(&s->pool, &target->slots);
  }
  spin_unlock(&target->lock);
}

word sparse_record_read(const space *s, word stamped) {
  word record = stamped & ((UINT64_C(1) << STAMP_SHIFT) - 1);
  if ((record & RECORD_KIND) == RECORD_ENTRY) return record;
  uint32_t p = page_at(s, record);
  bool is_current = (page_state(s, p) & PAGE_HAS_OLD) &&
                    s->pages[p].taken_at <= s->evacuations_before_cycle + (stamped >> STAMP_SHIFT);
  return is_current ? record : 0;
}

void sparse_pass_over(space *s, word address) {
  if (space_contains(s, address) && state_at(s, address) == PAGE_SPARSE)
    POKE(sparse_page_at(s, address)->is_passed_over, true);
}
