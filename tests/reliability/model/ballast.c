// Objects that the model does not follow, because each shows for itself that it is whole. They give
// the collector enough work to be caught in the middle of, and pages worth evacuating.
#include "reliability/model/model.h"

enum { SHELF_LENGTH = 384, PARCEL_MOST = 40 };

void drop_litter(actor *a, size_t most_bytes) {
  for (size_t left = roll(a, most_bytes / NODE_BYTES); left && ebb_new(a->t, &node_type); left--) {
  }
}

void ballast_create(actor *a) {
  a->land->range.ballast = new_refs(a->t, a->trial->shelves);
  for (size_t i = 0; i < a->trial->shelves; i++)
    ebb_store(a->t, &a->land->range.ballast[i], new_numbered_nodes(a->t, SHELF_LENGTH));
}

// Now and then it rewrites enough old slots to overflow a small heap's remembered set.
void ballast_churn(actor *a) {
  size_t count = roll(a, 32) ? roll(a, 2 * SHELF_LENGTH) : a->trial->shelves * SHELF_LENGTH;
  size_t start = roll(a, a->trial->shelves * SHELF_LENGTH), stride = 1 + roll(a, 8);
  for (size_t i = start; i < start + count; i++) {
    size_t number = i % SHELF_LENGTH;
    node *fresh = i % stride == 0 || stride < 5 ? ebb_new(a->t, &node_type) : NULL;
    node **slot = &a->land->range.ballast[i / SHELF_LENGTH % a->trial->shelves][number];
    require(!*slot || (*slot)->number == number);
    if (fresh) fresh->number = number;
    ebb_store(a->t, slot, fresh);
  }
}

void ballast_check(actor *a) {
  for (size_t i = 0; i < a->trial->shelves; i++)
    for (size_t number = 0; number < SHELF_LENGTH; number++) {
      const node *found = a->land->range.ballast[i][number];
      require(!found || found->number == number);
    }
}

// Threads trade lists through slots that no lock guards.
void swap_parcel(actor *a) {
  node *parcel = NULL;
  EBB_ROOTS(a->t, parcel);
  for (size_t i = 0, length = roll(a, PARCEL_MOST); i < length; i++) {
    node *head = ebb_new(a->t, &node_type);
    if (!head) break;
    *head = (node){.left = parcel, .number = i};
    parcel = head;
  }
  void **mailbox = &a->trial->mailboxes[roll(a, MAILBOXES)];
  node *received = ebb_load_acquire(mailbox);
  if (roll(a, 2))
    ebb_store(a->t, mailbox, parcel);
  else if (!ebb_cas(a->t, mailbox, received, parcel) || roll(a, 2))
    received = ebb_exchange(a->t, mailbox, received);
  parcel = received;
  drop_litter(a, KIB);
  require(!parcel || is_whole_list(parcel, parcel->number + 1));
}

void exhaust_heap(actor *a) {
  void **hoard = NULL;
  EBB_ROOTS(a->t, hoard);
  for (size_t most = (size_t)16 << roll(a, 8); a->trial->is_tight;) {
    void **more = ebb_new_array(a->t, &ebb_refs_type, most / 2 + roll(a, most));
    if (!more) break;
    more[0] = hoard;
    hoard = more;
  }
}
