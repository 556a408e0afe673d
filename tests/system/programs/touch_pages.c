/* For each line on standard input, causes PAGES page faults in each of: a thread that was there
 * from the start, a new thread and a new child process. Then answers with a line. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGES 5000

static sem_t asked, done;

static void *touch_pages(void *unused) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  for (int i = 0; i < PAGES; i++) {
    char *memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
      exit(1);
    *(volatile char *)memory = 1;
    munmap(memory, page);
  }
  return unused;
}

static void *serve(void *unused) {
  while (sem_wait(&asked) == 0) {
    touch_pages(NULL);
    sem_post(&done);
  }
  return unused;
}

int main(void) {
  pthread_t old_thread, new_thread;
  sem_init(&asked, 0, 0);
  sem_init(&done, 0, 0);
  pthread_create(&old_thread, NULL, serve, NULL);
  for (char line[8];
       puts("ready") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
    sem_post(&asked);
    sem_wait(&done);
    pthread_create(&new_thread, NULL, touch_pages, NULL);
    pthread_join(new_thread, NULL);
    if (fork() == 0)
      _exit(touch_pages(NULL) != NULL);
    wait(NULL);
  }
  return 0;
}
