// The symbol table. It holds symbols weakly, so one that the program has dropped is collected.
// A symbol that names a global variable or a keyword is in vm.statics, and stays.
#include <string.h>

#include "scheme.h"

enum { MIN_BUCKETS = 512 };

// A weak reference with fields of our own. The hash is of the name, as addresses change.
typedef struct symbol_entry {
  ebb_ref symbol;
  struct symbol_entry *next;
  size_t hash;
} symbol_entry;

static const ebb_type entry_type = EBB_REF_TYPE(symbol_entry, next);
static symbol_entry **buckets;  // A heap array, in a registered root.
static size_t entry_count;      // With the dead entries, which stay until the next rebuild.

void start_symbols(void) {
  if (ebb_root_add(thread, &buckets) != EBB_OK) fail(NULL, "%s", ebb_error_message());
  buckets = make_array(&ebb_refs_type, MIN_BUCKETS);
}

static size_t hash_name(const char *name, size_t length) {
  size_t hash = length;
  for (size_t i = 0; i < length; i++) hash = (hash + (unsigned char)name[i]) * 0x9e3779b97f4a7c15;
  return hash >> 32;
}

static void link_entry(symbol_entry *entry) {
  symbol_entry **bucket = &buckets[entry->hash % ebb_length(buckets)];
  ebb_store(thread, &entry->next, *bucket);
  ebb_store(thread, bucket, entry);
  entry_count++;
}

// Unlike ebb_ref_get, this does not keep a dying symbol alive.
static bool is_dead(symbol_entry *entry) { return ebb_ref_refers_to(thread, &entry->symbol, NULL); }

// Drops the dead entries, and sizes the table for the rest.
static void rebuild(void) {
  symbol_entry **old = buckets;
  EBB_ROOTS(thread, old);
  size_t old_length = ebb_length(old), live = 0;
  for (size_t i = 0; i < old_length; i++)
    for (symbol_entry *entry = old[i]; entry; entry = entry->next) live += !is_dead(entry);
  buckets = make_array(&ebb_refs_type, 2 * live + MIN_BUCKETS);
  entry_count = 0;
  for (size_t i = 0; i < old_length; i++) {
    for (symbol_entry *entry = old[i], *next = NULL; entry; entry = next) {
      next = entry->next;
      if (!is_dead(entry)) link_entry(entry);
    }
  }
}

symbol *find_symbol(const char *name, size_t length) {
  size_t hash = hash_name(name, length);
  for (symbol_entry *entry = buckets[hash % ebb_length(buckets)]; entry; entry = entry->next) {
    symbol *found = entry->hash == hash ? ebb_ref_get(thread, &entry->symbol) : NULL;
    if (found && ebb_length(found) == length + 1 && !memcmp(found->name, name, length))
      return found;
  }
  return NULL;
}

symbol *intern(const char *name, size_t length) {
  if (entry_count == ebb_length(buckets)) rebuild();
  symbol *result = find_symbol(name, length);
  if (result) return result;
  result = make_array(&symbol_type, length + 1);
  memcpy(result->name, name, length);
  EBB_ROOTS(thread, result);
  symbol_entry *entry = or_fail(ebb_ref_new_as(thread, &entry_type, EBB_WEAK, result, NULL));
  entry->hash = hash_name(name, length);
  link_entry(entry);
  return result;
}
