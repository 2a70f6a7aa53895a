// The program's code: where a thread is in it, and which files it came from.
#include "os/os.h"

#ifdef OS_LINUX

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#if __has_include(<execinfo.h>)
#include <execinfo.h>
#else
#define backtrace(addresses, most) ((void)(addresses), (void)(most), 0)
#endif

size_t os_backtrace(word *addresses, size_t most) {
  WITHOUT_CANCELLATION;
  return (size_t)backtrace((void **)addresses, (int)most);
}

typedef struct {
  word start, end;  // In the file.
  const char *name;
} function_symbol;

// Read when it is first needed.
typedef struct symbol_table {
  bool was_read;
  const char *file;
  size_t file_bytes, count;
  function_symbol *functions;
} symbol_table;

static const void *file_part(const symbol_table *table, size_t offset, size_t bytes) {
  return offset <= table->file_bytes && bytes <= table->file_bytes - offset ? table->file + offset
                                                                            : NULL;
}

static void add_functions(symbol_table *table, const Elf64_Shdr *sections, size_t section_count,
                          const Elf64_Shdr *list) {
  if (list->sh_link >= section_count) return;
  size_t count = list->sh_size / sizeof(Elf64_Sym), name_bytes = sections[list->sh_link].sh_size;
  const Elf64_Sym *symbols = file_part(table, list->sh_offset, list->sh_size);
  const char *names = file_part(table, sections[list->sh_link].sh_offset, name_bytes);
  if (!symbols || !count || !names || !name_bytes || names[name_bytes - 1]) return;
  table->functions = calloc(count, sizeof *table->functions);
  for (const Elf64_Sym *s = symbols; table->functions && s < symbols + count; s++) {
    if (ELF64_ST_TYPE(s->st_info) != STT_FUNC || !s->st_size || s->st_shndx >= section_count ||
        s->st_name >= name_bytes)
      continue;
    word start = s->st_value - sections[s->st_shndx].sh_addr + sections[s->st_shndx].sh_offset;
    table->functions[table->count++] =
        (function_symbol){start, start + s->st_size, names + s->st_name};
  }
}

static int compare_starts(const void *a, const void *b) {
  word x = ((const function_symbol *)a)->start, y = ((const function_symbol *)b)->start;
  return (x > y) - (x < y);
}

static int compare_with_range(const void *offset, const void *function) {
  const function_symbol *f = function;
  return (*(const word *)offset >= f->end) - (*(const word *)offset < f->start);
}

// A stripped file has only the symbols that it exports.
static void read_symbols(symbol_table *table, const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  size_t bytes = (size_t)lseek(file, 0, SEEK_END);
  void *memory = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (memory == MAP_FAILED) return;
  table->file = memory;
  table->file_bytes = bytes;
  const Elf64_Ehdr *head = file_part(table, 0, sizeof *head);
  if (!head || memcmp(head->e_ident, ELFMAG, SELFMAG) != 0) return;
  const Elf64_Shdr *sections = file_part(table, head->e_shoff, head->e_shnum * sizeof *sections),
                   *list = NULL;
  for (size_t i = 0; sections && i < head->e_shnum; i++)
    if (sections[i].sh_type == SHT_SYMTAB || (sections[i].sh_type == SHT_DYNSYM && !list))
      list = &sections[i];
  if (list) add_functions(table, sections, head->e_shnum, list);
  if (table->functions)
    qsort(table->functions, table->count, sizeof *table->functions, compare_starts);
}

const char *os_function_at(const code_mapping *mapping, word address) {
  symbol_table *table = mapping->symbols;
  if (!table->was_read) read_symbols(table, mapping->path);
  table->was_read = true;
  word offset = address - mapping->start + mapping->offset;
  const function_symbol *found = table->functions ? bsearch(&offset, table->functions, table->count,
                                                            sizeof *found, compare_with_range)
                                                  : NULL;
  return found ? found->name : NULL;
}

void os_each_code_mapping(void (*each)(void *context, const code_mapping *mapping), void *context) {
  WITHOUT_CANCELLATION;
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return;
  char *line = NULL;
  for (size_t size = 0; getline(&line, &size, maps) > 0;) {
    symbol_table symbols = {0};
    code_mapping m = {.path = strchr(line, '/'), .symbols = &symbols};
    line[strcspn(line, "\n")] = 0;
    if (m.path && sscanf(line, "%" SCNxPTR "-%" SCNxPTR " r-x%*c %" SCNxPTR, &m.start, &m.end,
                         &m.offset) == 3)
      each(context, &m);
    free(symbols.functions);
    if (symbols.file) munmap((void *)symbols.file, symbols.file_bytes);
  }
  free(line);
  (void)fclose(maps);
}

#endif
