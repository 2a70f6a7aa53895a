// Compiles Scheme's forms. Each leaves exactly one value on the stack.
//
// Compiling never allocates in the heap, so nothing moves and no syntax needs a root.
#include <string.h>

#include "code.h"

typedef struct syntax {
  const char *keyword;
  int min_length, max_length;
  void (*compile)(value form, int where);
  void (*declare)(value form);  // For a definition: declares the names that it defines.
} syntax;

static void compile(value form, int where);

value checked_list(value list, int min_length, int max_length) {
  intptr_t length = list_length(list);
  if (length < min_length || length > max_length) fail(list, "bad syntax");
  return list;
}

symbol *checked_name(value name) {
  if (!is(name, &symbol_type)) fail(name, "bad syntax: expected a name");
  return name;
}

// A local variable hides a keyword or a primitive of the same name.
static bool is_global(value name) {
  return is(name, &symbol_type) && find_variable(current, name).load == OP_STATIC;
}

static bool is_word(value name, const char *word) {
  return is(name, &symbol_type) && !strcmp(name_of(name), word) && is_global(name);
}

static const syntax *syntax_of(value form) {
  const syntax *found =
      is_pair(form) && is_global(car(form)) ? ((symbol *)car(form))->syntax : NULL;
  if (found) checked_list(form, found->min_length, found->max_length);
  return found;
}

static int compile_each(value forms) {
  int count = 0;
  for (; forms != NIL; forms = cdr(forms), count++) compile(car(forms), INNER);
  return count;
}

static void compile_sequence(value forms, int where) {
  if (forms == NIL) emit_constant(UNSPECIFIED);
  FOR_EACH(rest, forms) {
    compile(car(rest), cdr(rest) == NIL ? where : where & BODY);
    if (cdr(rest) != NIL) emit(OP_POP, 0, -1);
  }
}

static void compile_begin(value form, int where) { compile_sequence(cdr(form), where); }

// ---- Bodies and procedures

// Makes a variable that has no value yet.
static void declare_local(value name) {
  emit_constant(NULL);
  bind(checked_name(name), current->depth - 1, true);
}

void declare(value name) {
  if (current) {
    declare_local(name);
  } else {
    renew_global(checked_name(name));
    ((symbol *)name)->syntax = NULL;
  }
}

static void declare_all(value forms) {
  FOR_EACH(rest, forms) {
    const syntax *found = syntax_of(car(rest));
    if (found && found->declare) found->declare(car(rest));
  }
}

static void declare_begin(value form) { declare_all(cdr(form)); }

// The caller has a scope open, and closes it.
static void compile_body(value forms, int where) {
  declare_all(forms);
  compile_sequence(forms, where | BODY);
}

// Formals are (a b), (a b . rest) or a lone name. Returns the slot after theirs.
int bind_formals(value formals, int slot) {
  for (; formals != NIL; formals = is_pair(formals) ? cdr(formals) : NIL) {
    symbol *name = checked_name(is_pair(formals) ? car(formals) : formals);
    bind(name, slot++, name->assigned_in == current_form);
  }
  return slot;
}

static int count_formals(value formals, bool *has_rest) {
  int count = 0;
  for (; is_pair(formals); formals = cdr(formals)) count++;
  *has_rest = formals != NIL;
  return count;
}

static void compile_procedure(value name, value formals, value body) {
  function inner;
  bool has_rest = false;
  int required = count_formals(formals, &has_rest);
  begin_function(&inner, name, required, has_rest);
  bind_formals(formals, 1);
  compile_body(body, TAIL);
  end_function();
}

static void compile_lambda(value form, int) {
  compile_procedure(NULL, second(form), after_two(form));
}

// A lambda takes the name of the variable that it is made for.
static void compile_named(value name, value form) {
  const syntax *found = syntax_of(form);
  if (found && found->compile == compile_lambda)
    compile_procedure(checked_name(name), second(form), after_two(form));
  else
    compile(form, INNER);
}

static void emit_prelude_procedure(const char *name) {
  emit(OP_STATIC, global_slot(find_symbol(name, strlen(name))), 1);
}

static void compile_case_lambda(value form, int where) {
  emit_prelude_procedure("%case-lambda");
  FOR_EACH(rest, cdr(form)) {
    value clause = checked_list(car(rest), 2, ANY_COUNT);
    compile_procedure(NULL, car(clause), cdr(clause));
  }
  emit_call((int)list_length(cdr(form)), where);
}

// ---- Definitions and assignment

static value first_name(value names) { return is_pair(names) ? car(names) : names; }
static value other_names(value names) { return is_pair(names) ? cdr(names) : NIL; }

static void declare_define(value form) { declare(first_name(second(form))); }

static void compile_define(value form, int) {
  value target = second(form);
  if (is_pair(target))
    compile_procedure(car(target), cdr(target), after_two(form));
  else
    compile_named(target, car(after_two(checked_list(form, 3, 3))));
  emit_store(first_name(target));
}

static void compile_set(value form, int) {
  if (is_global(checked_name(second(form)))) {
    emit_load(second(form));  // Fails if it is unbound.
    emit(OP_POP, 0, -1);
  }
  compile(car(after_two(form)), INNER);
  emit_store(second(form));
}

static void compile_unpacked(value formals, value form) {
  bool has_rest = false;
  int required = count_formals(formals, &has_rest);
  compile(form, INNER);
  emit(OP_UNPACK, required, required + has_rest - 1)->immediate = boolean(has_rest);
}

static void declare_values(value form) {
  for (value names = second(form); names != NIL; names = other_names(names))
    declare(first_name(names));
}

static void compile_define_values(value form, int) {
  scope opened = open_scope();
  int slot = opened.depth;
  compile_unpacked(second(form), car(after_two(form)));
  for (value names = second(form); names != NIL; names = other_names(names)) {
    emit(OP_LOCAL, slot++, 1);
    emit_store(first_name(names));
  }
  emit_constant(UNSPECIFIED);
  close_scope(opened);
}

// ---- Binding forms

static value checked_bindings(value bindings, int max_length) {
  FOR_EACH(rest, checked_list(bindings, 0, ANY_COUNT)) checked_list(car(rest), 2, max_length);
  return bindings;
}

static void bind_all(value bindings, int slot) {
  FOR_EACH(rest, bindings) slot = bind_formals(checked_name(car(car(rest))), slot);
}

static void compile_named_let(value form, int where) {
  value name = second(form), bindings = checked_bindings(car(after_two(form)), 2);
  int count = (int)list_length(bindings);
  scope opened = open_scope();
  function inner;
  declare_local(name);
  begin_function(&inner, name, count, false);
  bind_all(bindings, 1);
  compile_body(cdr(after_two(checked_list(form, 4, ANY_COUNT))), TAIL);
  end_function();
  emit_store(name);
  emit_load(name);
  close_scope(opened);
  FOR_EACH(rest, bindings) compile(second(car(rest)), INNER);
  emit_call(count, where);
}

// let, let*, let-values and let*-values.
static void compile_let(value form, int where) {
  if (is(second(form), &symbol_type) && is_word(car(form), "let")) {
    compile_named_let(form, where);
    return;
  }
  bool in_turn = strchr(name_of(car(form)), '*'), has_values = strchr(name_of(car(form)), '-');
  scope opened = open_scope();
  int slot = opened.depth;
  FOR_EACH(rest, checked_bindings(second(form), 2)) {
    (has_values ? compile_unpacked : compile_named)(car(car(rest)), second(car(rest)));
    if (!has_values) checked_name(car(car(rest)));
    if (in_turn) slot = bind_formals(car(car(rest)), slot);
  }
  FOR_EACH(rest, in_turn ? NIL : second(form)) slot = bind_formals(car(car(rest)), slot);
  compile_body(after_two(form), where);
  close_scope(opened);
}

static void compile_letrec(value form, int where) {
  scope opened = open_scope();
  FOR_EACH(rest, checked_bindings(second(form), 2)) declare_local(car(car(rest)));
  FOR_EACH(rest, second(form)) {
    compile_named(car(car(rest)), second(car(rest)));
    emit_store(car(car(rest)));
  }
  compile_body(after_two(form), where);
  close_scope(opened);
}

static void compile_parameterize(value form, int where) {
  int count = 1;
  emit_prelude_procedure("%parameterize");
  compile_procedure(NULL, NIL, after_two(form));
  FOR_EACH(rest, checked_bindings(second(form), 2)) count += compile_each(car(rest));
  emit_call(count, where);
}

static void compile_do(value form, int where) {
  value bindings = checked_bindings(second(form), 3);
  value ending = checked_list(car(after_two(form)), 1, ANY_COUNT);
  scope opened = open_scope();
  FOR_EACH(rest, bindings) compile(second(car(rest)), INNER);
  int start = current->code_count, end_slot = current->depth;
  bind_all(bindings, opened.depth);  // Inside the loop, so that each turn has boxes of its own.
  compile(car(ending), INNER);
  int to_body = emit_jump(OP_JUMP_FALSE, NO_JUMP);
  compile_sequence(cdr(ending), where);
  int to_end = emit_jump(OP_JUMP, NO_JUMP);
  land_jumps(to_body);
  compile_sequence(cdr(after_two(form)), INNER);
  emit(OP_POP, 0, -1);
  FOR_EACH(rest, bindings) {
    value step = after_two(car(rest));
    compile(car(step == NIL ? car(rest) : step), INNER);
  }
  while (end_slot > opened.depth) emit(OP_SET_LOCAL, --end_slot, -1);
  emit(OP_JUMP, start - current->code_count, 1);
  land_jumps(to_end);
  close_scope(opened);
}

// ---- Conditionals

// if, when and unless.
static void compile_if(value form, int where) {
  bool is_if = is_word(car(form), "if");
  compile(second(form), INNER);
  if (is_word(car(form), "unless")) emit_primitive(find_primitive("not"), 1);
  int to_else = emit_jump(OP_JUMP_FALSE, NO_JUMP);
  is_if ? compile(car(after_two(form)), where) : compile_sequence(after_two(form), where);
  int to_end = emit_jump(OP_JUMP, NO_JUMP);
  land_jumps(to_else);
  compile_sequence(is_if ? cdr(after_two(form)) : NIL, where);
  land_jumps(to_end);
}

static void compile_and_or(value form, int where) {
  bool is_and = is_word(car(form), "and");
  int to_end = NO_JUMP;
  if (cdr(form) == NIL) emit_constant(boolean(is_and));
  FOR_EACH(rest, cdr(form)) {
    compile(car(rest), cdr(rest) == NIL ? where : INNER);
    if (cdr(rest) != NIL) to_end = emit_jump(is_and ? OP_AND : OP_OR, to_end);
  }
  land_jumps(to_end);
}

// The slot `subject` holds the key of a case. A cond keeps its test there if the clause needs it.
static int compile_clause(value clause, bool is_case, int subject, int to_end, int where) {
  value body = cdr(checked_list(clause, 1, ANY_COUNT));
  bool has_arrow = body != NIL && is_word(car(body), "=>");
  if (is_word(car(clause), "else")) {
    emit_constant(TRUE);
  } else if (is_case) {
    emit(OP_LOCAL, subject, 1);
    emit_constant(checked_list(car(clause), 0, ANY_COUNT));
    emit_primitive(find_primitive("memv"), 2);
  } else {
    compile(car(clause), INNER);
  }
  if (!is_case && (has_arrow || body == NIL)) {
    emit(OP_SET_LOCAL, subject, -1);
    emit(OP_LOCAL, subject, 1);
  }
  int to_next = emit_jump(OP_JUMP_FALSE, NO_JUMP);
  if (has_arrow) compile(second(checked_list(body, 2, 2)), INNER);
  has_arrow || body == NIL ? (void)emit(OP_LOCAL, subject, 1) : compile_sequence(body, where);
  if (has_arrow) emit_call(1, where);
  to_end = emit_jump(OP_JUMP, to_end);
  land_jumps(to_next);
  return to_end;
}

static void compile_cond_case(value form, int where) {
  bool is_case = is_word(car(form), "case");
  scope opened = open_scope();
  int to_end = NO_JUMP;
  compile(is_case ? second(form) : FALSE, INNER);
  FOR_EACH(rest, is_case ? after_two(form) : cdr(form)) {
    to_end = compile_clause(car(rest), is_case, opened.depth, to_end, where);
  }
  emit_constant(UNSPECIFIED);
  land_jumps(to_end);
  close_scope(opened);
}

// ---- Quotation

static bool is_marked(value form, const char *mark) {
  return is_pair(form) && is_word(car(form), mark) && is_pair(cdr(form)) && after_two(form) == NIL;
}

static int level_change(value form) {
  if (is_marked(form, "quasiquote")) return 1;
  return is_marked(form, "unquote") || is_marked(form, "unquote-splicing") ? -1 : 0;
}

static void compile_template(value form, int level);

// A list or vector is built as (append (list item ...) splice ... (cons item ... tail)).
typedef struct template_parts {
  int items, lists;
} template_parts;

static void compile_item(template_parts *parts, value item, int level) {
  if (level == 1 && is_marked(item, "unquote-splicing")) {
    emit_primitive(find_primitive("list"), parts->items);
    compile(second(item), INNER);
    *parts = (template_parts){0, parts->lists + 2};
  } else {
    compile_template(item, level);
    parts->items++;
  }
}

static void compile_template(value form, int level) {
  template_parts parts = {0, 0};
  bool is_vector = is(form, &vector_type);
  for (size_t i = 0; is_vector && i < ebb_length(form); i++)
    compile_item(&parts, ((value *)form)[i], level);
  for (; is_pair(form) && (level += level_change(form)) > 0; form = cdr(form))
    compile_item(&parts, car(form), level);
  if (level == 0)
    compile(second(form), INNER);
  else if (!is_vector && is(form, &vector_type))
    compile_template(form, level);
  else
    emit_constant(is_vector ? NIL : form);
  while (parts.items-- > 0) emit_primitive(find_primitive("cons"), 2);
  if (parts.lists) emit_primitive(find_primitive("append"), parts.lists + 1);
  if (is_vector) emit_primitive(find_primitive("list->vector"), 1);
}

static void compile_quote(value form, int) {
  is_word(car(form), "quote") ? emit_constant(second(form)) : compile_template(second(form), 1);
}

// ---- Programs

static void compile_import(value, int where) { compile_sequence(NIL, where); }

static void reject_macro(value form, int) { fail(car(form), "macros are not supported"); }

static const syntax keywords[] = {
    {"quote", 2, 2, compile_quote, NULL},
    {"quasiquote", 2, 2, compile_quote, NULL},
    {"lambda", 3, ANY_COUNT, compile_lambda, NULL},
    {"case-lambda", 1, ANY_COUNT, compile_case_lambda, NULL},
    {"begin", 1, ANY_COUNT, compile_begin, declare_begin},
    {"define", 3, ANY_COUNT, compile_define, declare_define},
    {"define-values", 3, 3, compile_define_values, declare_values},
    {"define-record-type", 4, ANY_COUNT, compile_record, declare_record},
    {"set!", 3, 3, compile_set, NULL},
    {"let", 3, ANY_COUNT, compile_let, NULL},
    {"let*", 3, ANY_COUNT, compile_let, NULL},
    {"let-values", 3, ANY_COUNT, compile_let, NULL},
    {"let*-values", 3, ANY_COUNT, compile_let, NULL},
    {"letrec", 3, ANY_COUNT, compile_letrec, NULL},
    {"letrec*", 3, ANY_COUNT, compile_letrec, NULL},
    {"parameterize", 3, ANY_COUNT, compile_parameterize, NULL},
    {"do", 3, ANY_COUNT, compile_do, NULL},
    {"if", 3, 4, compile_if, NULL},
    {"when", 3, ANY_COUNT, compile_if, NULL},
    {"unless", 3, ANY_COUNT, compile_if, NULL},
    {"and", 1, ANY_COUNT, compile_and_or, NULL},
    {"or", 1, ANY_COUNT, compile_and_or, NULL},
    {"cond", 2, ANY_COUNT, compile_cond_case, NULL},
    {"case", 3, ANY_COUNT, compile_cond_case, NULL},
    {"import", 1, ANY_COUNT, compile_import, NULL},
    {"define-syntax", 1, ANY_COUNT, reject_macro, NULL},
    {"let-syntax", 1, ANY_COUNT, reject_macro, NULL},
    {"letrec-syntax", 1, ANY_COUNT, reject_macro, NULL},
};

static void compile(value form, int where) {
  const syntax *found = syntax_of(form);
  if (found) {
    if (found->declare && found->compile != compile_begin && !(where & BODY))
      fail(form, "a definition cannot be used as an expression");
    found->compile(form, found->declare ? where : where & TAIL);
  } else if (is(form, &symbol_type)) {
    emit_load(form);
  } else if (!is_pair(form) && form != NIL) {
    emit_constant(form);
  } else {
    symbol *callee = car(checked_list(form, 1, ANY_COUNT));
    if (is_global(callee) && callee->primitive)
      emit_primitive(callee->primitive, compile_each(cdr(form)));
    else
      emit_call(compile_each(form) - 1, where);
  }
}

// Goes by name alone, which at worst boxes a variable that had no need of it.
static void note_assignments(value form) {
  for (size_t i = 0; is(form, &vector_type) && i < ebb_length(form); i++)
    note_assignments(((value *)form)[i]);
  for (; is_pair(form); form = cdr(form)) {
    if (is_word(car(form), "set!") && is_pair(cdr(form)) && is(second(form), &symbol_type)) {
      symbol *name = second(form);
      if (!name->assigned_in) renew_global(name);
      name->assigned_in = current_form;
    }
    note_assignments(car(form));
    if (is(cdr(form), &vector_type)) note_assignments(cdr(form));
  }
}

const procedure *compile_program(value forms) {
  function program;
  current_form++;
  note_assignments(forms);
  declare_all(forms);
  begin_function(&program, NULL, 0, false);
  FOR_EACH(rest, forms) {
    current_form++;
    note_assignments(car(rest));
    compile(car(rest), BODY);
    emit(OP_POP, 0, -1);
  }
  emit_constant(UNSPECIFIED);
  return end_function();
}

void define_keywords(void) {
  for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++) {
    symbol *name = intern(keywords[i].keyword, strlen(keywords[i].keyword));
    name->syntax = &keywords[i];
    add_static(name);
  }
}
