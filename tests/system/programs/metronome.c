/* Takes one page fault, works for a while and sleeps for 10 ms, over and over: so it never makes
 * more than 100 page faults a second, and leaves most of a CPU to others. */
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static long cpu_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static __attribute__((noinline)) void beat(void) {
  for (long end = cpu_ns() + 5000000; cpu_ns() < end;)
    for (int i = 0; i < 50000; i++)
      sink++;
}

int main(void) {
  volatile char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (;;) {
    *page = 1;
    madvise((void *)page, 1, MADV_DONTNEED);
    beat();
    usleep(10000);
  }
}
