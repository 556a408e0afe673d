#include "unit.h"

#include "base/util.h"
#include "kernel/process_memory.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

static const char greeting[] = "hello";

static uint64_t address_of(const void *pointer) {
  return (uintptr_t)pointer;
}

static struct process_memory open_with_budget(pid_t pid, size_t budget) {
  struct process_memory memory;
  assert_int_equal(process_memory_open((uint32_t)pid, &memory), 0);
  memory.budget = budget;
  return memory;
}

UNIT_TEST(a_read_ends_at_a_hole) {
  size_t page = (size_t)getpagesize();
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(pages, 'x', page);
  struct process_memory memory = open_with_budget(getpid(), 100);
  munmap(pages + page, page);
  uint64_t last = address_of(pages + page - 4);
  char bytes[8];
  assert_int_equal(process_memory_read_some(&memory, last, bytes, sizeof bytes), 4);
  assert_int_equal(process_memory_read(&memory, last, bytes, sizeof bytes), -EFAULT);
  assert_int_equal(bytes[0], 0);
  assert_int_equal(process_memory_read_string(&memory, last, bytes, sizeof bytes), -EFAULT);
  assert_int_equal(process_memory_read_string(&memory, last, bytes, 4), -EOVERFLOW);
  pages[page - 1] = '\0';
  assert_int_equal(process_memory_read_string(&memory, last, bytes, sizeof bytes), 0);
  assert_string_equal(bytes, "xxx");
  assert_int_equal(process_memory_read(&memory, UINT64_MAX - 2, bytes, sizeof bytes), -EFAULT);
  process_memory_close(&memory);
  munmap(pages, page);
}

UNIT_TEST(reads_stop_with_the_budget) {
  struct process_memory memory = open_with_budget(getpid(), 2);
  char bytes[sizeof greeting];
  assert_int_equal(process_memory_read(&memory, address_of(greeting), bytes, sizeof bytes), 0);
  assert_int_equal(process_memory_read(&memory, 0, bytes, sizeof bytes), -EFAULT);
  assert_int_equal(process_memory_read(&memory, address_of(greeting), bytes, 1), -E2BIG);
  process_memory_close(&memory);
}

UNIT_TEST(a_handle_does_not_follow_an_exec) {
  pid_t child = fork();
  if (child == 0) {
    raise(SIGSTOP);
    execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
    _exit(1);
  }
  waitpid(child, NULL, WUNTRACED);
  struct process_memory memory = open_with_budget(child, 100);
  char bytes[sizeof greeting];
  int before = process_memory_read(&memory, address_of(greeting), bytes, sizeof bytes);
  kill(child, SIGCONT);
  waitpid(child, NULL, WUNTRACED);
  int after = process_memory_read(&memory, address_of(greeting), bytes, sizeof bytes);
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
  assert_int_equal(before, 0);
  assert_int_equal(after, -ESRCH);
  process_memory_close(&memory);
}

UNIT_TEST(a_process_without_the_mapping_is_a_stranger) {
  CLEANUP_CLOSE int fd = memfd_create("mapped", MFD_CLOEXEC);
  struct stat file;
  assert_int_equal(fstat(fd, &file), 0);
  void *mapped = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
  uint64_t address = address_of(mapped);
  uint32_t pid = (uint32_t)getpid();
  struct process_memory memory;
  assert_int_equal(process_memory_open_mapping(pid, address, file.st_ino, &memory), 0);
  process_memory_close(&memory);
  assert_int_equal(process_memory_open_mapping(pid, address, file.st_ino + 1, &memory), -ESRCH);
  munmap(mapped, 1);
  assert_int_equal(process_memory_open_mapping(pid, address, file.st_ino, &memory), -ESRCH);
  assert_int_equal(memory.fd, -1);
}

/* The kernel counts a start with two different user ids as a gain of privilege. */
UNIT_TEST(a_program_that_started_with_borrowed_rights_is_refused) {
  if (getuid() != 0)
    skip();
  pid_t child = fork();
  if (child == 0) {
    if (setresuid(65534, 0, 0) == 0)
      execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
    _exit(1);
  }
  waitpid(child, NULL, WUNTRACED);
  struct process_memory memory;
  int error = process_memory_open((uint32_t)child, &memory);
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
  assert_int_equal(error, -EPERM);
}

UNIT_MAIN(cmocka_unit_test(a_read_ends_at_a_hole), cmocka_unit_test(reads_stop_with_the_budget),
          cmocka_unit_test(a_handle_does_not_follow_an_exec),
          cmocka_unit_test(a_process_without_the_mapping_is_a_stranger),
          cmocka_unit_test(a_program_that_started_with_borrowed_rights_is_refused))
