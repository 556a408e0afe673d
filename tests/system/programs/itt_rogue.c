/* itt_rogue SOCKET MISDEED: a client that breaks the protocol. It says "ready", and keeps it up
 * until it is killed. */
#include "tasks/region.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW)

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static struct region *region;

static int dial(void) {
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  assert(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
  return fd;
}

static int send_copies(int connection, int fd, size_t copies) {
  alignas(struct cmsghdr) char control[CMSG_SPACE(200 * sizeof fd)] = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = CMSG_SPACE(copies * sizeof fd)};
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  *rights = (struct cmsghdr){CMSG_LEN(copies * sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  for (size_t i = 0; i < copies; i++)
    memcpy(CMSG_DATA(rights) + i * sizeof fd, &fd, sizeof fd);
  sendmsg(connection, &message, 0);
  return connection;
}

static void await_hangup(int connection) {
  assert(poll(&(struct pollfd){.fd = connection}, 1, 60000) == 1);
  close(connection);
}

/* It holds one task, "rogue.task". */
static int make_region(size_t size, int seals) {
  int fd = memfd_create("rogue", MFD_ALLOW_SEALING);
  assert(ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0);
  region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  assert(region != MAP_FAILED);
  struct region_place place = region_place_of(1000);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  region->header.magic = REGION_MAGIC;
  region->header.block_count = 1;
  strcpy(region->names[REGION_FIRST_NAME], "rogue.task");
  region->blocks[0].label = region_label(REGION_FIRST_NAME, (uint8_t)place.row);
  region->blocks[0].cells[place.cell] = place.addend;
  region->blocks[0].max_ns = 1000;
  region->blocks[0].since_ns = (uint64_t)now.tv_sec * 1000000000;
  return fd;
}

static void ready(void) {
  puts("ready");
  fflush(stdout);
}

static void await_daemon(void) {
  while (!region->header.slow_ns)
    usleep(1000);
}

/* Nine messages, each of which the daemon must answer by hanging up. */
static void bad_messages(void) {
  int unsealed = make_region(sizeof *region, 0), ends[2];
  await_hangup(send_copies(dial(), unsealed, 1));
  assert(ftruncate(unsealed, 0) == 0);
  await_hangup(send_copies(dial(), make_region(sizeof *region, F_SEAL_GROW), 1));
  await_hangup(send_copies(dial(), make_region(sizeof *region / 2, SEALS), 1));
  await_hangup(send_copies(dial(), make_region(sizeof *region, SEALS | F_SEAL_SEAL), 1));
  int good = make_region(sizeof *region, SEALS);
  await_hangup(send_copies(dial(), good, 200));
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", good);
  await_hangup(send_copies(dial(), open(path, O_RDONLY), 1));
  region->header.magic++;
  await_hangup(send_copies(dial(), good, 1));
  assert(pipe(ends) == 0);
  await_hangup(send_copies(dial(), ends[0], 1));
  int connection = dial();
  assert(write(connection, "GET / HTTP/1.0\r\n\r\n", 18) == 18);
  await_hangup(connection);
  ready();
}

/* A loopback socket with data that its other end never reads: the last close of it waits. */
static int make_lingering_socket(void) {
  struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int server = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
  assert(bind(server, (struct sockaddr *)&local, sizeof local) == 0 && listen(server, 1) == 0 &&
         getsockname(server, (struct sockaddr *)&local, &(socklen_t){sizeof local}) == 0 &&
         connect(fd, (struct sockaddr *)&local, sizeof local) == 0);
  static char bytes[65536];
  while (send(fd, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
    continue;
  setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 600}, sizeof(struct linger));
  return fd;
}

/* The test keeps the daemon stopped meanwhile, so that the last reference is the daemon's. */
static void lingering(void) {
  int first = make_lingering_socket(), second = make_lingering_socket();
  send_copies(dial(), first, 1);
  close(send_copies(send_copies(dial(), make_region(sizeof *region, SEALS), 1), second, 1));
  close(first);
  close(second);
  ready();
}

/* Fills the queue behind a descriptor that will not close. */
static void clogging(void) {
  lingering();
  for (int i = 0; i < 700; i++)
    assert(write(dial(), "x", 1) == 1);
}

/* Keeps the header believable, so that the daemon reads on. */
static void scribbling(void) {
  send_copies(dial(), make_region(sizeof *region, SEALS), 1);
  await_daemon();
  ready();
  for (uint64_t state = 1;; usleep(5000)) {
    region->header.block_count = 64;
    for (uint64_t *at = (uint64_t *)region->blocks; at < (uint64_t *)&region->blocks[64]; at++)
      *at = state = state * 6364136223846793005U + 1442695040888963407U;
    memset(region->names, (int)state, sizeof region->names);
  }
}

/* Claims every block and has touched none. Says how many bytes the daemon made it hold. */
static void hollow(void) {
  int fd = make_region(sizeof *region, SEALS);
  struct stat before, after;
  region->header.block_count = REGION_BLOCKS;
  fstat(fd, &before);
  send_copies(dial(), fd, 1);
  while (!region->header.interval_ns)
    usleep(1000);
  fstat(fd, &after);
  printf("%lld\n", (long long)(after.st_blocks - before.st_blocks) * 512);
  fflush(stdout);
}

/* Each region is a second of its user's work, and all connect before any has been read. */
static void laborious(void) {
  int connections[30];
  for (size_t i = 0; i < 30; i++)
    connections[i] = dial();
  /* The daemon accepts in order, so after this refusal the others are in. */
  await_hangup(send_copies(dial(), make_region(sizeof *region, 0), 1));
  for (size_t i = 0; i < 30; i++) {
    int fd = make_region(sizeof *region, SEALS);
    region->header.block_count = REGION_BLOCKS;
    region->blocks[0].max_ns = 0;
    send_copies(connections[i], fd, 1);
  }
  ready();
}

/* Tries each way to free a page that the daemon has seen. */
static void punching(void) {
  int fd = make_region(sizeof *region, SEALS);
  region->header.block_count = 0;
  send_copies(dial(), fd, 1);
  await_daemon();
  bool refused = fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, sizeof *region) < 0 &&
                 errno == EPERM && madvise(region, sizeof *region, MADV_REMOVE) < 0 &&
                 errno == EPERM && ftruncate(fd, 0) < 0 && errno == EPERM;
  puts(refused ? "refused" : "allowed");
  fflush(stdout);
}

/* Holds more connections than a user may, and keeps knocking. */
static void flooding(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
  for (int i = 0; i < 700; i++)
    dial();
  ready();
  for (;;) {
    int fd = make_region(sizeof *region, SEALS);
    close(send_copies(dial(), fd, 1));
    close(dial());
    close(fd);
    munmap(region, sizeof *region);
  }
}

#define MISDEED(function)                                                                          \
  { #function, function }

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } misdeeds[] = {MISDEED(bad_messages), MISDEED(lingering), MISDEED(clogging), MISDEED(scribbling),
                  MISDEED(hollow),       MISDEED(flooding),  MISDEED(punching), MISDEED(laborious)};
  assert(argc == 3);
  signal(SIGPIPE, SIG_IGN);
  snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
  for (size_t i = 0; i < sizeof misdeeds / sizeof misdeeds[0]; i++)
    if (strcmp(misdeeds[i].name, argv[2]) == 0)
      misdeeds[i].run();
  pause();
  return 0;
}
