// ebb: a precise, moving, generational and concurrent garbage collector.
//
// Objects move only at a safepoint, and each call that is one says "Safepoint." below. A call
// protects its own arguments, but only rooted variables are updated in the caller. So
// `f(a, ebb_new(...))` and `a->left = ebb_new(...)` are wrong even when `a` is rooted: C may read
// `a` first.
//
// A call that returns a pointer gives NULL on failure; ebb_error() then says why. Every inline
// function is also exported under its own name.
#ifndef EBB_H
#define EBB_H

#include <stddef.h>
#include <stdint.h>

#include "ebb/types.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define EBB_VERSION "0.1.0"
#define EBB_FOREVER INT64_MAX  // A timeout that never ends.

// ---- Errors

typedef enum ebb_status {
  EBB_OK,
  EBB_ENOMEM,
  EBB_EINVAL,
  EBB_EIDENTITY,  // A value object was used where identity is needed.
  EBB_ESTATE,
  EBB_ETIMEOUT,
  EBB_ECORRUPT,
  EBB_EIO,
  EBB_EINTERRUPTED,
} ebb_status;

// The calling OS thread's last failure.
ebb_status ebb_error(void);
const char *ebb_error_message(void);

// ---- Heaps

typedef enum ebb_switch { EBB_UNSET, EBB_ON, EBB_OFF } ebb_switch;
typedef enum ebb_stacks { EBB_STACKS_PRECISE = 1, EBB_STACKS_CONSERVATIVE } ebb_stacks;
typedef enum ebb_finalizers { EBB_FINALIZERS_THREAD = 1, EBB_FINALIZERS_MANUAL } ebb_finalizers;
#define EBB_NONE (-1)  // In ebb_options, where 0 means the default: no goal, no threads, no time.
#define EBB_PATH_MAX 512

// Zero means the default, or what the environment variable EBB_OPTIONS says.
typedef struct ebb_options {
  size_t heap_max;            // Bytes, the collector's metadata included.
  int64_t pause_ns;           // The longest wanted stop of a thread, or EBB_NONE.
  uint32_t headroom_percent;  // How far the heap may grow beyond its live data, as a share of that.
  ebb_switch moving;
  ebb_stacks stacks;
  ebb_finalizers finalizers;
  int gc_threads;  // EBB_NONE: all work is done on the program's threads.
  ebb_switch verify;
  uint32_t stress;          // Collect at every Nth safepoint.
  int64_t soft_ms_per_mib;  // How long an unread soft reference lasts per free MiB, or EBB_NONE.
  int64_t (*soft_clock)(void);  // Milliseconds; tests replace it.

  // Value layout. Bit N of pointer_tags: a word whose low three bits are N may be a reference.
  // A word with (word & box_mask) == box_bits is a NaN-boxed reference in its other bits.
  // Plain pointers are always references. Tags and boxes are kept across moves.
  uint8_t pointer_tags;
  uint64_t box_mask, box_bits;

  // Diagnostics: paths to write to.
  char log[EBB_PATH_MAX];  // Or "stderr", "stdout" or "off", as may the others be.
  char timeline[EBB_PATH_MAX];
  char oom_snapshot[EBB_PATH_MAX];
  char profile[EBB_PATH_MAX];
  size_t profile_rate;  // Mean bytes between samples.

  ebb_switch count_external;  // Whether heap_max counts what ebb_external_bytes reports.

  uint64_t reserved_[32] EBB_OPTIONAL_;  // Zero. Later releases take their options from here.
} ebb_options;

// A pause is any time that the collector holds a program thread up.
typedef struct ebb_stats {
  uint64_t allocated_bytes;
  uint64_t live_bytes;  // At the last full collection.
  uint64_t committed_bytes;
  uint64_t moved_bytes;
  uint64_t young_collections;
  uint64_t full_collections;
  uint64_t pause_count;
  uint64_t pause_total_ns;
  uint64_t pause_max_ns;
  uint64_t heap_max;
  uint64_t mark_ns;           // How long the last full collection's marking took.
  uint64_t marked_objects;    // Objects traced by all collections.
  uint64_t pauses_over_goal;  // For any reason.
  uint64_t memory_stalls;     // Times that the goal gave way to avoid failing an allocation.
  uint64_t pacing_slices;     // Times that an allocating thread was slowed.
  uint64_t mark_overflows;
  uint64_t evacuated_pages;
  uint64_t failed_evacuations;  // Sparse pages that were passed over.
  uint64_t compactions;
  uint64_t last_resorts;
  uint64_t reserved_[32];  // Zero. Later releases take their figures from here.
} ebb_stats;

typedef struct ebb_heap ebb_heap;

EBB_INLINE ebb_heap *ebb_heap_create(const ebb_options *options);  // NULL: defaults.
// Runs remaining destructors and releases. Only the caller may still be attached. A safepoint in
// the caller's other heaps if it is, or if this heap has had finalizers, cleaners or releases to
// run.
void ebb_heap_destroy(ebb_heap *heap);
// `key=value` pairs split by commas or spaces. On failure `options` is unchanged.
ebb_status ebb_options_parse(ebb_options *options, const char *text);
// ebb_heap_create with options as text, for callers that cannot lay out an ebb_options.
ebb_heap *ebb_heap_create_from_text(const char *text);
ebb_stats ebb_heap_stats(ebb_heap *heap);
int ebb_is_heap_pointer(const ebb_heap *heap, const void *address);

// ---- Threads

typedef enum ebb_collection {
  EBB_YOUNG,
  EBB_FULL,         // Finds everything that was unreachable at the call.
  EBB_COMPACT,      // Full, then packs movable objects and returns free memory to the OS.
  EBB_LAST_RESORT,  // Compact, clearing soft references.
} ebb_collection;

// Safepoints, all. Attaching and blocking nest; attaching inside a blocking region suspends the
// region until the matching detach. A thread that exits is detached.
ebb_thread *ebb_attach(ebb_heap *heap);
void ebb_detach(ebb_thread *t);
EBB_INLINE void ebb_safepoint(ebb_thread *t);
void ebb_blocking_enter(ebb_thread *t);
void ebb_blocking_leave(ebb_thread *t);  // May be called on another OS thread.
// Inside a blocking region: `t` stops belonging to this OS thread, which is then as if it had never
// attached it. Any OS thread may take it up with ebb_blocking_leave, or end it with ebb_detach.
void ebb_hand_off(ebb_thread *t);
void ebb_collect(ebb_thread *t, ebb_collection kind);

ebb_thread *ebb_current(ebb_heap *heap);  // NULL if the caller is not attached.
ebb_heap *ebb_heap_of(const ebb_thread *t);
// Ends the target's present or next monitor or queue wait with EBB_EINTERRUPTED. From any thread.
void ebb_interrupt(ebb_thread *target);

// ---- Control

// These nest, and any thread may call them. Meanwhile the heap collects only if it is asked to, or
// is at heap_max. EBB_ESTATE if it is not suspended.
void ebb_suspend_collection(ebb_heap *heap);
ebb_status ebb_resume_collection(ebb_heap *heap);
// Safepoint. Does up to `ns` of the collector's work now. Returns 1 if there is more worth doing.
// At 0, no cycle is under way.
int ebb_step(ebb_thread *t, int64_t ns);
// What heap_max counts, less the collector's tables. It is cheap, and moves in steps of some KiB.
size_t ebb_bytes_in_use(const ebb_heap *heap);
// Safepoint. Changes heap_max, headroom or pause, given as for ebb_options_parse: all or none.
ebb_status ebb_heap_configure(ebb_heap *heap, const char *text);

// ---- Types and allocation (static types: see ebb/types.h)

extern EBB_IMPORTED_ const ebb_type ebb_refs_type, ebb_bytes_type;

typedef enum ebb_shape {
  EBB_SHAPE_STRUCT,
  EBB_SHAPE_ARRAY,      // The fields are those of each element.
  EBB_SHAPE_FLEX_DATA,  // A struct that ends in plain elements.
  EBB_SHAPE_FLEX_REFS,  // A struct that ends in references.
} ebb_shape;

typedef struct ebb_type_spec {
  const char *name;
  ebb_shape shape;
  int is_value;
  size_t size;              // Of the struct, up to its flexible member; 0 for an array.
  size_t element_size;      // 0 for a plain struct.
  size_t field_count;       // Reference fields,
  const size_t *fields;     // their offsets in bytes,
  const char *field_names;  // and optionally their names, as "left, right".
  const uint8_t *padding;   // Optional, for values: a byte per byte, non-zero where it is padding.
  ebb_trace_fn trace;
  ebb_finalizer_fn finalizer;
  ebb_destructor_fn destructor;
  size_t alignment;  // 0, 8 or 16.
  void *host;
  ebb_trace_elements_fn trace_elements EBB_OPTIONAL_;
  uint64_t reserved_[7] EBB_OPTIONAL_;  // Zero, as in an ebb_type.
} ebb_type_spec;

// Copies all that `spec` points to. Each instance keeps `owner` alive; the owner stops moving, and
// the type is freed after it dies. With no owner the type lasts as long as the heap.
const ebb_type *ebb_type_new(ebb_thread *t, const ebb_type_spec *spec, void *owner);

// Safepoints, all. The object is zeroed, and takes plain stores until the next safepoint.
EBB_INLINE void *ebb_new(ebb_thread *t, const ebb_type *type);
EBB_INLINE void *ebb_new_array(ebb_thread *t, const ebb_type *type, size_t length);
EBB_INLINE void *ebb_new_flex(ebb_thread *t, const ebb_type *type, size_t length);
void *ebb_new_unmoving(ebb_thread *t, const ebb_type *type, size_t length);  // Dies like any other.
void *ebb_clone(ebb_thread *t, const void *object);  // Shallow, with an identity of its own.

EBB_INLINE size_t ebb_length(const void *object);
EBB_INLINE const ebb_type *ebb_type_of(const void *object);

// ---- Trace functions
//
// A trace function may run on any thread, more than once and on a zeroed object. It visits each
// slot once per call, and reads another object only at the address that a visit returns (with tag
// or box removed; a word that is no object comes back as it is).
//
// A type's `trace_elements` is one for the elements from `from` up to `to`. Calls for different
// elements may run at once. Unless the type is an array or ends in one, both may be past the end.

EBB_INLINE void *ebb_visit(ebb_visitor *v, void *slot);
// A plain pointer to anywhere inside an object, the traced one included, or outside the heap.
void *ebb_visit_interior(ebb_visitor *v, void *slot);
// These keep nothing alive, and return 1 from the call that zeroes the slot.
// Zeroed once its object is dead, and so after any finalizer. Read it with ebb_weak_load.
EBB_INLINE int ebb_visit_weak(ebb_visitor *v, void *slot);
// Zeroed before finalizers run, as a weak reference is. Read it with ebb_short_weak_load.
EBB_INLINE int ebb_visit_short_weak(ebb_visitor *v, void *slot);
// The key is a weak slot; the value lives as long as the key does and is zeroed with it.
// Read the key with ebb_weak_load and, if it is there, the value plainly.
int ebb_visit_ephemeron(ebb_visitor *v, void *key_slot, void *value_slot);
void *ebb_weak_load(ebb_thread *t, const void *slot);
void *ebb_short_weak_load(ebb_thread *t, const void *slot);
// Zeroes now whichever of the object's weak slots are to be. Until the next safepoint no more are,
// so what a slot holds is good once it has been loaded. ebb_will_change does as much.
void ebb_will_read(ebb_thread *t, void *object);
void ebb_will_read_elements(ebb_thread *t, void *object, size_t from, size_t count);

// ---- Roots
//
//   EBB_ROOTS(t, a, b, c);             local variables, to the end of the block
//   EBB_ROOT_VALUE(t, &type, &value);  the reference fields of an unboxed value, likewise

typedef struct ebb_roots_mark {
  void *frame;
} ebb_roots_mark;
EBB_INLINE ebb_roots_mark ebb_roots_save(ebb_thread *t);                // Before setjmp.
EBB_INLINE void ebb_roots_restore(ebb_thread *t, ebb_roots_mark mark);  // After longjmp.
// The twin of EBB_ROOTS: `frame` is 2 + count words that stay put until ebb_roots_restore is
// given a mark saved earlier. Its last `count` words become zeroed root slots, and are returned.
void **ebb_roots_push(ebb_thread *t, void **frame, size_t count);
// The twin of EBB_ROOT_VALUE, with a frame of 3 words.
EBB_INLINE void ebb_roots_push_value(ebb_thread *t, void **frame, const ebb_type *type,
                                     void *value);

// Slots outside the heap. They take plain stores, and are scanned in every pause.
ebb_status ebb_root_add(ebb_thread *t, void *slot);
ebb_status ebb_root_remove(ebb_thread *t, void *slot);
ebb_status ebb_root_range_add(ebb_thread *t, void *first_slot, size_t count);
ebb_status ebb_root_range_remove(ebb_thread *t, void *first_slot);
// Called in every pause, on any thread, to visit the host's roots.
typedef void (*ebb_roots_fn)(ebb_visitor *v, void *data);
ebb_status ebb_root_callback_add(ebb_thread *t, ebb_roots_fn visit, void *data);
ebb_status ebb_root_callback_remove(ebb_thread *t, ebb_roots_fn visit, void *data);
// Roots in LLVM's shadow-stack format: pass &llvm_gc_root_chain, or NULL to stop.
void ebb_use_shadow_stack(ebb_thread *t, void *chain);

// Any thread attached to the heap may use a handle. Millions cost no pause time.
typedef struct ebb_handle ebb_handle;
ebb_handle *ebb_handle_new(ebb_thread *t, void *object);
ebb_handle *ebb_weak_handle_new(ebb_thread *t, void *object);
void *ebb_handle_get(ebb_thread *t, ebb_handle *handle);
int ebb_handle_refers_to(ebb_thread *t, ebb_handle *handle, const void *object);  // Keeps nothing.
void ebb_handle_free(ebb_thread *t, ebb_handle *handle);

// Counted: the object is alive and in place until the last unpin.
ebb_status ebb_pin(ebb_thread *t, void *object);
ebb_status ebb_unpin(ebb_thread *t, void *object);

// A heap object that stands for a stack of the host's. While suspended, its root frames (and under
// stacks=conservative its words) are traced as the object's slots.
typedef struct ebb_coroutine ebb_coroutine;
// Safepoint. `release(data)`, if given, runs like a destructor and should free the stack.
ebb_coroutine *ebb_coroutine_new(ebb_thread *t, void *stack, size_t stack_size,
                                 void (*release)(void *data), void *data);
// Call just before switching stacks; NULL is the thread's own stack. The running coroutine is a
// root, and so is the thread's own stack. A coroutine never moves.
void ebb_coroutine_switch(ebb_thread *t, ebb_coroutine *to);
// Forgets the frames of a coroutine that will not run again, so that its stack may be freed.
void ebb_coroutine_finish(ebb_thread *t, ebb_coroutine *coroutine);

// ---- Barriers

// Release order. The macro of the same name checks types and evaluates `value` first.
EBB_INLINE void ebb_store(ebb_thread *t, void *slot, void *value);
EBB_INLINE void *ebb_load_acquire(const void *slot);
int ebb_cas(ebb_thread *t, void *slot, void *expected, void *desired);        // Strong, seq_cst.
void *ebb_exchange(ebb_thread *t, void *slot, void *value);                   // seq_cst.
void ebb_copy_refs(ebb_thread *t, void *to, const void *from, size_t count);  // Like memmove.
// Copies an unboxed value into a flattened field or element, with a barrier on each reference.
void ebb_store_value(ebb_thread *t, const ebb_type *type, void *to, const void *from);
// Call before writing: `object` then takes plain stores until the next safepoint. An object with a
// trace function is changed in no other way.
EBB_INLINE void ebb_will_change(ebb_thread *t, void *object);
// The same for some of what its type's `trace_elements` visits. It costs as much in any length.
EBB_INLINE void ebb_will_change_elements(ebb_thread *t, void *object, size_t from, size_t count);
// As ebb_will_change, before native elements are cut down to `count`. No other thread may be using
// it. Those past it then cost nothing.
void ebb_will_shrink(ebb_thread *t, void *object, size_t count);
// Counted. An open object is a root, takes plain stores and is rescanned at each pause.
ebb_status ebb_open(ebb_thread *t, void *object);
ebb_status ebb_close(ebb_thread *t, void *object);

// ---- References

typedef enum ebb_strength { EBB_SOFT, EBB_WEAK, EBB_PHANTOM } ebb_strength;
// To extend a reference, make this the first member of a struct and use EBB_REF_TYPE.
typedef struct ebb_ref {
  void *private_[5];
} ebb_ref;
typedef struct ebb_queue ebb_queue;

// Safepoints: the calls that end in _new or _new_as, and ebb_queue_wait.
ebb_ref *ebb_ref_new(ebb_thread *t, ebb_strength strength, void *referent, ebb_queue *queue);
void *ebb_ref_new_as(ebb_thread *t, const ebb_type *type, ebb_strength strength, void *referent,
                     ebb_queue *queue);
void *ebb_ref_get(ebb_thread *t, ebb_ref *ref);
int ebb_ref_refers_to(ebb_thread *t, ebb_ref *ref, const void *object);
void ebb_ref_clear(ebb_thread *t, ebb_ref *ref);
int ebb_ref_enqueue(ebb_thread *t, ebb_ref *ref);
ebb_queue *ebb_queue_new(ebb_thread *t);
ebb_ref *ebb_queue_poll(ebb_thread *t, ebb_queue *queue);
// NULL with EBB_ETIMEOUT or EBB_EINTERRUPTED.
ebb_ref *ebb_queue_wait(ebb_thread *t, ebb_queue *queue, int64_t timeout_ns);

typedef struct ebb_ephemeron ebb_ephemeron;
ebb_ephemeron *ebb_ephemeron_new(ebb_thread *t, void *key, void *value);
void *ebb_ephemeron_key(ebb_thread *t, ebb_ephemeron *e);
void *ebb_ephemeron_value(ebb_thread *t, ebb_ephemeron *e);

// Identity keys and ephemeron entries; safe to share between threads. Safepoints: new, put,
// remove and count.
typedef struct ebb_weak_map ebb_weak_map;
ebb_weak_map *ebb_weak_map_new(ebb_thread *t);
ebb_status ebb_weak_map_put(ebb_thread *t, ebb_weak_map *map, void *key, void *value);
void *ebb_weak_map_get(ebb_thread *t, ebb_weak_map *map, const void *key);
int ebb_weak_map_remove(ebb_thread *t, ebb_weak_map *map, void *key);  // 1 if it was there.
size_t ebb_weak_map_count(ebb_thread *t, ebb_weak_map *map);
// Start with *cursor at 0; returns 0 at the end. Putting a new key restarts the order.
int ebb_weak_map_next(ebb_thread *t, ebb_weak_map *map, size_t *cursor, void **key, void **value);

// ---- Finalization. `data` may be an object, which is then kept alive and up to date.

typedef struct ebb_cleaner ebb_cleaner;
// Safepoints, all but ebb_finalizers_pending.
ebb_status ebb_finalizer_add(ebb_thread *t, void *object, ebb_finalizer_fn run, void *data);
ebb_cleaner *ebb_cleaner_add(ebb_thread *t, void *object, void (*run)(ebb_thread *, void *data),
                             void *data);
void ebb_cleaner_run(ebb_thread *t, ebb_cleaner *cleaner);  // Now, at most once.
void ebb_run_finalizers(ebb_thread *t);  // Returns when all that is pending has run.
size_t ebb_run_some_finalizers(ebb_thread *t, size_t most);  // Returns how many have run.
int ebb_finalizers_pending(ebb_thread *t);
// For shutdown: runs every registered finalizer and cleaner, whether its object is alive or not.
void ebb_finalize_all(ebb_thread *t);

// Native memory that objects own; brings collection sooner. Destructors use the second form.
void ebb_external_bytes(ebb_thread *t, int64_t change);
void ebb_heap_external_bytes(ebb_heap *heap, int64_t change);
// Safepoint. Adds them too, but under count_external only if heap_max has room: else EBB_ENOMEM.
ebb_status ebb_external_reserve(ebb_thread *t, size_t bytes);

// ---- Identity and values

uint32_t ebb_hash(ebb_thread *t, void *object);  // By identity, or for a value by its fields.
// Never 0 and never used again in this heap, and it keeps nothing alive. 0 on failure.
uint64_t ebb_object_id(ebb_thread *t, void *object);
int ebb_same(ebb_thread *t, const void *a, const void *b);
// The same two for unboxed values; a boxed value may be passed as well.
uint32_t ebb_value_hash(ebb_thread *t, const ebb_type *type, const void *value);
int ebb_value_same(ebb_thread *t, const ebb_type *type, const void *a, const void *b);

// Reachability fences, which emit no instruction. With precise stacks the operand must be rooted.
EBB_INLINE void ebb_keep_alive(const void *object);
EBB_INLINE void ebb_keep_alive_value(const ebb_type *type, const void *value);

// Native data per object. `release` runs once for each datum that is not NULL: with the finalizers
// once its object is dead, or at once when it is replaced or its table or heap is destroyed.
// Putting NULL removes the entry.
typedef struct ebb_side_table ebb_side_table;
ebb_side_table *ebb_side_table_create(ebb_thread *t, void (*release)(void *data));
ebb_status ebb_side_table_put(ebb_thread *t, ebb_side_table *table, void *object, void *data);
void *ebb_side_table_get(ebb_thread *t, ebb_side_table *table, const void *object);
void ebb_side_table_destroy(ebb_thread *t, ebb_side_table *table);  // Safepoint.

// Reentrant. Safepoints: enter and wait. A wait owns the monitor again however it ends.
ebb_status ebb_monitor_enter(ebb_thread *t, void *object);
ebb_status ebb_monitor_try_enter(ebb_thread *t, void *object);  // EBB_ETIMEOUT if another has it.
ebb_status ebb_monitor_exit(ebb_thread *t, void *object);
ebb_status ebb_monitor_wait(ebb_thread *t, void *object, int64_t timeout_ns);
ebb_status ebb_monitor_notify(ebb_thread *t, void *object);
ebb_status ebb_monitor_notify_all(ebb_thread *t, void *object);
int ebb_monitor_is_held(ebb_thread *t, const void *object);  // By this thread.

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#include "ebb/inline.h"
#include "ebb/macros.h"

#endif
