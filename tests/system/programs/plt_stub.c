/* Spends its time in a PLT stub, prints a line, and waits to be killed.
 *
 * On some CPUs no interrupt ever lands on a stub's one jump. So the stub's page is dropped before
 * each call, and the time goes to the fault that brings it back. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LARGEST_PAGE 65536

extern char file_start[] __asm__("__executable_start");

/* The stubs come before all functions, so this puts them on an earlier page. */
__attribute__((aligned(LARGEST_PAGE))) int main(void) {
  while (clock() < CLOCKS_PER_SEC / 5) {
    madvise(file_start, (uintptr_t)main - (uintptr_t)file_start, MADV_DONTNEED);
    pthread_getconcurrency();
  }
  puts("done");
  fflush(stdout);
  pause();
}
