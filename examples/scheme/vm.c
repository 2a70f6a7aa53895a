// The stack machine. Scheme's calls use its stack and none of C's.
//
// The collector scans the stack up to vm.top, while the loop keeps the top in the local `sp`. So
// whatever can reach a safepoint first stores `sp` there, and then reads its values off the stack.
#include "code.h"

static instruction apply_code[] = {{.op = OP_APPLY}, {.op = OP_RETURN}};
static procedure apply = {
    .name = "apply", .code = apply_code, .frame_size = 4, .min_args = 2, .max_args = ANY_COUNT};

__attribute__((constructor)) static void register_apply(void) {
  apply.next = vm.primitives;
  vm.primitives = &apply;
}

static void need_room(const value *from, intptr_t count) {
  if ((const value *)(vm.frame - 1) - from < count)
    fail(NULL, "stack overflow: the recursion is too deep");
}

// Pushes a list's elements, and returns the new top.
static value *spread(value *sp, value list) {
  check_kind(list, 'l');
  need_room(sp, list_length(list));
  for (; list != NIL; list = cdr(list)) *sp++ = car(list);
  return sp;
}

// Turns the values from `first` to the top into one list, and returns the new top.
static value *gather(value *first, value *sp) {
  vm.top = sp;
  *first = make_list(first, (size_t)(sp - first), NIL);
  return first + 1;
}

static value *unpack(value *sp, int required, bool has_rest) {
  value *first = sp - 1;
  if (is(*first, &values_type)) sp = spread(first, ((box *)*first)->content);
  if (sp - first < required || (sp - first > required && !has_rest))
    fail(NULL, "wrong number of values: expected %d, got %d", required, (int)(sp - first));
  return has_rest ? gather(first + required, sp) : sp;
}

// Turns apply's own frame, (apply callee first (other ... list)), into a call above it.
static value *spread_apply(value *base) {
  base[4] = base[1];
  base[5] = base[2];
  value *sp = spread(base + 6, base[3]);
  return spread(sp - 1, sp[-1]);
}

static inline value checked_variable(value content, int name, const char *problem) {
  if (!content) fail(vm.statics[name], "%s", problem);
  return content;
}

static inline bool are_fixnums(const value *sp) { return is_fixnum(sp[-2]) && is_fixnum(sp[-1]); }

// The result of the instruction's common case, or NULL to have its primitive called.
static inline __attribute__((always_inline)) value shortcut(opcode op, value *sp) {
  intptr_t a = (intptr_t)sp[-2], b = (intptr_t)sp[-1], sum = 0;
  switch (op) {
    case OP_ADD:
      return are_fixnums(sp) && !__builtin_add_overflow(a, b - 1, &sum) ? from_bits((uintptr_t)sum)
                                                                        : NULL;
    case OP_SUBTRACT:
      return are_fixnums(sp) && !__builtin_sub_overflow(a, b - 1, &sum) ? from_bits((uintptr_t)sum)
                                                                        : NULL;
    case OP_LESS: return are_fixnums(sp) ? boolean(a < b) : NULL;
    case OP_GREATER: return are_fixnums(sp) ? boolean(a > b) : NULL;
    case OP_NUMBER_EQUAL: return are_fixnums(sp) ? boolean(a == b) : NULL;
    case OP_CAR: return is_pair(sp[-1]) ? car(sp[-1]) : NULL;
    case OP_CDR: return is_pair(sp[-1]) ? cdr(sp[-1]) : NULL;
    case OP_VECTOR_REF:
      return is(sp[-2], &vector_type) && is_fixnum(sp[-1]) &&
                     (size_t)fixnum_of(sp[-1]) < ebb_length(sp[-2])
                 ? ((value *)sp[-2])[fixnum_of(sp[-1])]
                 : NULL;
    case OP_RECORD_REF:
      return is(sp[-2], &record_type) && ((record *)sp[-2])->type == sp[-3]
                 ? ((record *)sp[-2])->fields[fixnum_of(sp[-1])]
                 : NULL;
    default: return NULL;
  }
}

static inline __attribute__((always_inline)) value *operate(opcode op, int count,
                                                            const instruction *at, value *sp) {
  value result = shortcut(op, sp);
  sp[-count] = result ? result : call_primitive(at->procedure, sp - count, count);
  return sp - count + 1;
}

typedef struct registers {
  const instruction *pc;
  value *base, *sp;
} registers;

// A tail call moves the callee and its arguments down over the caller's frame.
static inline __attribute__((always_inline)) registers call(registers r, int count, bool is_tail) {
  value *base = r.sp - count - 1;
  if (!is(*base, &closure_type)) fail(*base, "not a procedure");
  const procedure *callee = ((closure *)*base)->procedure;
  if (callee->function) {
    *base = call_primitive(callee, base + 1, count);
    return (registers){r.pc, r.base, base + 1};
  }
  if (count != callee->max_args) check_count(callee, count);
  need_room(r.sp, callee->frame_size + 2);
  if (is_tail) {
    for (int i = 0; i <= count; i++) r.base[i] = base[i];
    base = r.base;
  } else {
    *--vm.frame = (frame){r.pc, base};
  }
  value *sp = base + count + 1;
  if (callee->max_args == ANY_COUNT) sp = gather(base + callee->min_args + 1, sp);
  // Polling here and on backward jumps lets a collection proceed in a loop that never allocates.
  vm.top = sp;
  ebb_safepoint(thread);
  return (registers){callee->code, base, sp};
}

void run(const procedure *program) {
  static const instruction start = {.op = OP_CALL};
  vm.top = vm.stack;
  vm.stack[0] = make_closure(program, NULL, 0);
  registers r = {&start, vm.stack, vm.stack + 1};
  for (;;) {
    const instruction *at = r.pc++;
    value *sp = r.sp;
    switch (at->op) {
      case OP_IMMEDIATE: *r.sp++ = at->immediate; break;
      case OP_STATIC:
        *r.sp++ = checked_variable(vm.statics[at->n], at->n - 1, "unbound variable");
        break;
      case OP_LOCAL: *r.sp++ = r.base[at->n]; break;
      case OP_CAPTURED: *r.sp++ = ((closure *)*r.base)->captured[at->n]; break;
      case OP_DEFINE:
        vm.statics[at->n] = sp[-1];
        sp[-1] = UNSPECIFIED;
        break;
      case OP_SET_LOCAL: r.base[at->n] = *--r.sp; break;
      case OP_BOX:
        vm.top = sp;
        r.base[at->n] = make_box(&box_type, r.base[at->n]);
        break;
      case OP_UNBOX:
        sp[-1] = checked_variable(((box *)sp[-1])->content, at->n, "used before its definition");
        break;
      case OP_SET_BOX:
        ebb_store(thread, &((box *)sp[-1])->content, sp[-2]);
        (--r.sp)[-1] = UNSPECIFIED;
        break;
      case OP_POP: r.sp--; break;
      case OP_SLIDE: (r.sp -= at->n)[-1] = sp[-1]; break;
      case OP_UNPACK: r.sp = unpack(sp, at->n, at->immediate == TRUE); break;
      case OP_JUMP:
        r.pc = at + at->n;
        vm.top = sp;
        if (at->n < 0) ebb_safepoint(thread);
        break;
      case OP_JUMP_FALSE:
        if (*--r.sp == FALSE) r.pc = at + at->n;
        break;
      case OP_AND:
      case OP_OR:
        if ((sp[-1] == FALSE) == (at->op == OP_AND))
          r.pc = at + at->n;
        else
          r.sp--;
        break;
      case OP_CLOSURE:
        vm.top = sp;
        sp[-at->n] = make_closure(at->procedure, sp - at->n, (size_t)at->n);
        r.sp += 1 - at->n;
        break;
      case OP_CALL: r = call(r, at->n, false); break;
      case OP_TAIL_CALL: r = call(r, at->n, true); break;
      case OP_APPLY:
        r.sp = spread_apply(r.base);
        r = call(r, (int)(r.sp - sp) - 1, true);
        break;
      case OP_RETURN:
        *r.base = sp[-1];
        r.sp = r.base + 1;
        r.pc = vm.frame++->resume;
        if (vm.frame == vm.frames_end) return;
        r.base = vm.frame->base;
        break;
      case OP_PRIMITIVE:
        sp[-at->n] = call_primitive(at->procedure, sp - at->n, at->n);
        r.sp += 1 - at->n;
        break;
      case OP_ADD: r.sp = operate(OP_ADD, 2, at, sp); break;
      case OP_SUBTRACT: r.sp = operate(OP_SUBTRACT, 2, at, sp); break;
      case OP_LESS: r.sp = operate(OP_LESS, 2, at, sp); break;
      case OP_GREATER: r.sp = operate(OP_GREATER, 2, at, sp); break;
      case OP_NUMBER_EQUAL: r.sp = operate(OP_NUMBER_EQUAL, 2, at, sp); break;
      case OP_CAR: r.sp = operate(OP_CAR, 1, at, sp); break;
      case OP_CDR: r.sp = operate(OP_CDR, 1, at, sp); break;
      case OP_VECTOR_REF: r.sp = operate(OP_VECTOR_REF, 2, at, sp); break;
      case OP_RECORD_REF: r.sp = operate(OP_RECORD_REF, 3, at, sp); break;
      case OP_EQ: (--r.sp)[-1] = boolean(sp[-2] == sp[-1]); break;
      case OP_NOT: sp[-1] = boolean(sp[-1] == FALSE); break;
      case OP_NULL: sp[-1] = boolean(sp[-1] == NIL); break;
      case OP_PAIR: sp[-1] = boolean(is_pair(sp[-1])); break;
      case OP_CONS:
        vm.top = --r.sp;
        sp[-2] = cons(sp[-2], sp[-1]);
        break;
    }
  }
}
