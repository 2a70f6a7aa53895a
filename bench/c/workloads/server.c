// A catalogue that lasts, sessions with cycles that last a while, and requests that do not.
#include "arrivals.h"

enum { PRODUCTS = 1500000, SESSIONS = 4000, REQUESTS = 6000000 };

typedef struct Product {
  struct Product *related;
  uint8_t *name;
  int64_t price;
} Product;
TYPE(Product, related, name);

typedef struct Item {
  struct Item *next;
  struct Session *owner;
  Product *product;
  uint8_t *note;
} Item;
TYPE(Item, next, owner, product, note);

typedef struct Session {
  Item *items;
  int64_t total;
} Session;
TYPE(Session, items);

int64_t server(Thread *t, Job *job) {
  int64_t sum = 0;
  uint64_t r = RANDOM_SEED, products = (uint64_t)(PRODUCTS * job->scale);
  if (!products) fail("there are no products");
  Product **catalogue = NULL;
  Session **sessions = NULL;
  uint8_t *text = NULL;
  ROOTS(t, catalogue, sessions, text);
  catalogue = new_refs(t, products);
  sessions = new_refs(t, SESSIONS);
  for (uint64_t i = 0; i < products; i++) {
    text = memset(new_bytes(t, 24), (int)i, 24);
    Product *p = NEW(t, Product);
    *p = (Product){i ? catalogue[next_random(&r) % i] : NULL, text, (int64_t)(i % 1000)};
    STORE(t, &catalogue[i], p);
  }
  gaps_resume(&job->gaps);
  int64_t start = now_ns();
  for (int64_t i = 0; i < steps_of(job, REQUESTS); i++) {
    size_t who = next_random(&r) % SESSIONS, what = r >> 40 & 8191;
    if (!sessions[who] || (r >> 20) % 24 == 0) {
      sum += sessions[who] ? sessions[who]->total : 0;
      Session *fresh = NEW(t, Session);
      *fresh = (Session){NULL, 0};
      STORE(t, &sessions[who], fresh);
    }
    text = memset(new_bytes(t, 160), (int)i, 160);
    sum += text[r >> 32 & 127];
    text = memset(new_bytes(t, 40), (int)i, 40);
    Item *item = NEW(t, Item);
    Session *s = sessions[who];
    *item = (Item){s->items, s, catalogue[what], text};
    STORE(t, &s->items, item);
    s->total += item->product->price;
    if (i % 1024 == 0) STORE(t, &catalogue[(r >> 8) % products]->name, text);
    if (job->argument)
      arrivals_step(t, job, i);
    else
      gaps_step(&job->gaps, i);
  }
  figure("request_ns",
         (double)(now_ns() - start) * STEPS_PER_REQUEST / (double)steps_of(job, REQUESTS));
  return sum;
}
