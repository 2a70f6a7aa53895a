// Figures about the machine itself. Build: cc -O2 machine.c -pthread
//
//   machine noise    gaps in a 5 s loop that only reads the clock
//   machine faults   first-touch cost per MiB, small and huge pages
//   machine futex    wake round trip between two threads
#define _GNU_SOURCE 1
#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../c/gaps.h"

enum { MIB = 1 << 20, TOUCHED_MIB = 512, TRIPS = 20000 };

static Gaps gaps;
static atomic_int turn;

static void noise(void) {
  int64_t start = gaps.last = now_ns();
  while (gaps.last - start < INT64_C(5000000000)) gaps_tick(&gaps);
  printf("noise: %" PRId64 " readings, max %.1f us, p99.99 %.3f us, p99.9999 %.1f us\n", gaps.total,
         (double)gaps.max / 1e3, gaps_quantile(&gaps, 0.9999), gaps_quantile(&gaps, 0.999999));
}

static void faults(const char *label, int advice) {
  size_t size = (size_t)TOUCHED_MIB * MIB, align = 2 * MIB;
  char *map = mmap(NULL, size + align, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (map == MAP_FAILED) exit(1);
  char *base = map + (-(uintptr_t)map & (align - 1));
  if (madvise(base, size, advice)) perror("madvise");
  int64_t start = now_ns();
  for (size_t i = 0; i < size; i += 4096) ((volatile char *)base)[i] = 1;
  int64_t touched = now_ns();
  munmap(map, size + align);
  printf("%s: touch %.1f us/MiB, unmap %.1f us/MiB\n", label,
         (double)(touched - start) / 1e3 / TOUCHED_MIB,
         (double)(now_ns() - touched) / 1e3 / TOUCHED_MIB);
}

// Player 0 or 1, pinned to the CPU of that number, waits for its turn and hands it back.
static void *play(void *arg) {
  int me = (int)(intptr_t)arg;
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET((size_t)me, &cpus);
  if (sched_setaffinity(0, sizeof cpus, &cpus)) perror("sched_setaffinity");
  if (me == 0) gaps.last = now_ns();
  for (int i = 0; i < TRIPS; i++) {
    while (turn != me) syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, !me, NULL);
    if (me == 0) gaps_tick(&gaps);
    turn = !me;
    syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1);
  }
  return NULL;
}

static void futex(void) {
  pthread_t other;
  if (pthread_create(&other, NULL, play, (void *)1)) exit(1);
  play(0);
  pthread_join(other, NULL);
  printf("futex round trip: median %.1f us, p99 %.1f us, max %.1f us\n", gaps_quantile(&gaps, 0.5),
         gaps_quantile(&gaps, 0.99), (double)gaps.max / 1e3);
}

int main(int argc, char **argv) {
  const char *what = argc > 1 ? argv[1] : "";
  if (!strcmp(what, "noise")) {
    noise();
  } else if (!strcmp(what, "faults")) {
    faults("4 KiB pages", MADV_NOHUGEPAGE);
    faults("huge pages", MADV_HUGEPAGE);
  } else if (!strcmp(what, "futex")) {
    futex();
  } else {
    fputs("usage: machine noise|faults|futex\n", stderr);
    return 2;
  }
}
