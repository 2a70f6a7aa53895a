// Ephemerons, and the pairs that trace functions visit.
//
// A value whose key is unmarked waits under that key, and marking the key wakes it, so the fixed
// point takes linear time in any order. An ephemeron waits through a word of its own, so it needs
// no memory. A pair waits in an entry. One that cannot have an entry is unheard: its holder is
// traced again whenever some key that is waited for may have been marked.
//
// The waiter sets the key's `awaited` bit and then reads its marks; the marker sets a mark and then
// reads that bit. The marks are seq_cst, so one of them sees the other. The same goes for
// `has_awaited_keys`, without which a key that holds no references would be marked unread.
// The bit is not in the header, since a forked worker would then copy every page that has a key.
//
// The entries' lock guards all that waits.
#include "precise/lifetime.h"

// An ephemeron's `next_waiter` is the next in its chain, plus one of these. A page may have keys of
// both cycles.
enum { WAITS_IN_YOUNG = 1, WAITS_IN_FULL = 2, WAITS_IN_EITHER = 3 };

static word waits_in(cycle_kind kind) {
  return kind == CYCLE_YOUNG ? WAITS_IN_YOUNG : WAITS_IN_FULL;
}
static word *chain_for(const space *s, word key) { return &s->waiters[granule_at(s, key) / 64]; }
static ebb_ephemeron *waiter_at(const word *link) {
  return (ebb_ephemeron *)(*link & ~(word)WAITS_IN_EITHER);
}

static void unchain(word *link) {
  ebb_ephemeron *e = waiter_at(link);
  *link = (*link & WAITS_IN_EITHER) | (word)waiter_at(&e->next_waiter);
  e->next_waiter = 0;
}

// ---- Waiting

static bool has_bit(const space *s, const uint64_t *bits, word object) {
  size_t index = granule_at(s, object);
  return SEQ_LOAD(bits[index / 64]) & bit_of(index);
}

// The value is as strong as the weaker of the ephemeron and the key.
static void shade_value(thread *t, cycle_kind kind, word value, word tag) {
  if (value) shade_in(mark_view_of(t, kind), value, tag);
}

// acquire: a weak map replaces it with ebb_store.
static word value_of(const space *s, const ebb_ephemeron *e) {
  return object_in(s, LOAD_ACQUIRE(e->value));
}

// Shades the value as far as the key's marks allow. False if the key is live, so that is all.
static bool begin_waiting(thread *t, cycle_kind kind, word key, word value, word tag) {
  space *s = t->space;
  if (!s->has_awaited_keys) SEQ_STORE(s->has_awaited_keys, true);
  if (!s->uses_awaited) POKE(s->uses_awaited, true);
  bit_claim(s->awaited, granule_at(s, key));
  bool is_live = has_bit(s, marks_of(s, kind), key);
  bool is_kept = has_kept_in(s, kind) && has_bit(s, s->kept, key);
  if (is_live || is_kept) shade_value(t, kind, value, is_live ? tag : GRAY_KEPT);
  enum page_chore chore = chore_of(CHORE_KEYS_YOUNG, kind);
  if (!is_live && !chore_is_owed(s, chore, page_at(s, key))) chore_add(s, chore, page_at(s, key));
  return !is_live;
}

void ephemeron_await(thread *t, cycle_kind kind, ebb_ephemeron *e, word key, word tag) {
  space *s = t->space;
  spin_lock(&t->entries->lock);
  if (begin_waiting(t, kind, key, value_of(s, e), tag) && !e->next_waiter) {
    if (!s->uses_waiters) POKE(s->uses_waiters, true);
    e->next_waiter = *chain_for(s, key) | waits_in(kind);
    *chain_for(s, key) = (word)e;
  }
  spin_unlock(&t->entries->lock);
}

bool pair_await(thread *t, cycle_kind kind, word holder, word key, word gray_value) {
  spin_lock(&t->entries->lock);
  bool insists = PEEK(judgement_of(t->heap, kind)->rescans) >= UNHEARD_RESCANS_MOST;
  bool is_heard = !begin_waiting(t, kind, key, gray_address(gray_value), gray_value & GRAY_KEPT) ||
                  (entries_reserve(t->entries, insists) &&
                   entry_new(t->entries, ENTRY_AWAITED, key, kind, gray_value));
  if (!is_heard) {
    if (holder)
      chore_add(t->space, chore_of(CHORE_UNLISTED_YOUNG, kind), page_at(t->space, holder));
    SEQ_STORE(judgement_of(t->heap, kind)->has_unheard, true);
  }
  spin_unlock(&t->entries->lock);
  return is_heard;
}

// ---- Waking. Each is true if some still wait for the key.

static bool wake_ephemerons(thread *t, cycle_kind kind, word key, word tag) {
  const space *s = t->space;
  bool some_wait = false;
  ebb_ephemeron *e = NULL;
  for (word *link = chain_for(s, key); s->uses_waiters && (e = waiter_at(link));) {
    bool is_for_key = object_in(s, PEEK(e->key)) == key;
    bool wakes = is_for_key && (e->next_waiter & waits_in(kind));
    if (wakes) shade_value(t, kind, value_of(s, e), is_live_in(s, kind, (word)e) ? tag : GRAY_KEPT);
    if (wakes && !tag) {
      unchain(link);
    } else {
      some_wait |= is_for_key;
      link = &e->next_waiter;
    }
  }
  return some_wait;
}

static bool wake_pairs(thread *t, cycle_kind kind, word key, word tag) {
  bool some_wait = false;
  if (!t->entries->of_kind[ENTRY_AWAITED]) return false;
  for (entry *e = *entry_bucket(t->space, key), *next; e; e = next) {
    next = e->next;
    if (e->object != key || e->kind != ENTRY_AWAITED) continue;
    if (e->owner == kind) shade_value(t, kind, gray_address(e->data), tag | (e->data & GRAY_KEPT));
    if (e->owner == kind && !tag)
      entry_free(e);
    else
      some_wait = true;
  }
  return some_wait;
}

bool ephemerons_wake(thread *t, cycle_kind kind, word key, word tag) {
  const space *s = t->space;
  if (!has_bit(s, s->awaited, key)) return false;
  spin_lock(&t->entries->lock);
  bool some_wait = wake_ephemerons(t, kind, key, tag);
  some_wait |= wake_pairs(t, kind, key, tag);
  for (cycle_kind each = 0; each < CYCLE_KINDS; each++)
    some_wait |= PEEK(judgement_of(t->heap, each)->has_unheard);
  if (!some_wait) SEQ_CLEAR(s->awaited[granule_at(s, key) / 64], bit_of(granule_at(s, key)));
  spin_unlock(&t->entries->lock);
  return some_wait;
}

// A key that the gray stack had no room for is not counted as found.
static uint64_t news_so_far(const ebb_heap *h, cycle_kind kind) {
  return SEQ_LOAD(judgement_of(h, kind)->keys_found) + PEEK(h->stats.mark_overflows);
}

bool unheard_pairs_have_news(const ebb_heap *h, cycle_kind kind) {
  const judgement *cycle = judgement_of(h, kind);
  return SEQ_LOAD(cycle->has_unheard) && SEQ_LOAD(cycle->news_heard) != news_so_far(h, kind);
}

bool unheard_pairs_rescan(ebb_heap *h, cycle_kind kind) {
  if (!unheard_pairs_have_news(h, kind)) return false;
  SEQ_STORE(judgement_of(h, kind)->news_heard, news_so_far(h, kind));
  COUNT(judgement_of(h, kind)->rescans, 1);
  chores_copy(&h->space, chore_of(CHORE_RESCAN_YOUNG, kind), chore_of(CHORE_UNLISTED_YOUNG, kind));
  return true;
}

// ---- After the decision

// The key's hash has yet to be pruned. One that a rebuild is copying stays until the next.
static void take_out_of_map(thread *t, map_entry *e, word key) {
  ebb_ephemeron **places = LOAD_ACQUIRE(e->map->places), *there = NULL;
  size_t mask = object_length((word)places, header_load((word)places)) - 1;
  uint32_t hash = 0;
  (void)identity_hash_find(t, key, &hash);
  for (size_t i = hash & mask; (there = LOAD_ACQUIRE(places[i])); i = (i + 1) & mask) {
    if (there != &e->ephemeron) continue;
    (void)SEQ_CAS(places[i], there, map_tombstone());  // Or a writer has taken the place.
    break;
  }
  COUNT(e->map->cleared, 1);
}

static void judge_chain(thread *t, cycle_kind kind, word *link) {
  for (ebb_ephemeron *e; (e = waiter_at(link));) {
    if (!(e->next_waiter & waits_in(kind))) {
      link = &e->next_waiter;
      continue;
    }
    unchain(link);
    word key = object_in(t->space, PEEK(e->key));
    if (pair_clear_if_dead(t->space, &e->key, &e->value) &&
        object_type((word)e)->size == sizeof(map_entry))
      take_out_of_map(t, (map_entry *)e, key);
  }
}

static void forget_pairs(entry *bucket, cycle_kind kind) {
  for (entry *e = bucket, *next; e; e = next) {
    next = e->next;
    if (e->kind == ENTRY_AWAITED && e->owner == kind) entry_free(e);
  }
}

// A lone cell's key is in its first block.
bool ephemerons_process_some(thread *t, cycle_kind kind) {
  space *s = t->space;
  spin_lock_politely(&t->entries->lock);
  uint32_t p = chore_take(s, chore_of(CHORE_KEYS_YOUNG, kind));
  uint32_t end = p == NO_PAGE ? p : p + (s->pages[p].size_class ? s->pages[p].block_count : 1);
  for (uint32_t b = p; b < end; b++) {
    for (size_t i = 0; s->uses_waiters && i < BLOCK_BITMAP_WORDS; i++)
      judge_chain(t, kind, chain_for(s, block_start(s, b)) + i);
    for (size_t i = 0; s->has_keys[b] && t->entries->of_kind[ENTRY_AWAITED] && i < BLOCK_BUCKETS;
         i++)
      forget_pairs(entry_bucket(s, block_start(s, b))[i], kind);
  }
  spin_unlock(&t->entries->lock);
  return p != NO_PAGE;
}

void *ebb_ephemeron_key(ebb_thread *t, ebb_ephemeron *e) {
  check_call(thread_of(t), e, __func__);
  return (void *)weak_read(thread_of(t), &e->key, true);
}

void *ebb_ephemeron_value(ebb_thread *self, ebb_ephemeron *e) {
  thread *t = thread_of(self);
  check_call(t, e, __func__);
  if (!weak_read(t, &e->key, false)) return NULL;
  word value = LOAD_ACQUIRE(e->value);  // A weak map replaces it with ebb_store.
  give_out(t, value);
  return (void *)value;
}
