#include "tasks/collector/link.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CHECK_EVERY_NS NS_PER_S
/* The daemon is there, and its queue of connections is full. */
#define RETRY_BUSY_NS (10 * NS_PER_MS)

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static struct guest_file connection = {.fd = -1};

void link_configure(void) {
  const char *path = secure_getenv(REGION_SOCKET_VARIABLE);
  if (!path || !*path)
    path = REGION_DEFAULT_SOCKET;
  if (strlen(path) < sizeof address.sun_path)
    memcpy(address.sun_path, path, strlen(path) + 1);
}

void link_close(void) {
  guest_file_close(&connection);
}

static bool is_up(void) {
  struct pollfd hangup = {.fd = connection.fd};
  return guest_file_is_ours(&connection) && poll(&hangup, 1, 0) <= 0;
}

static bool send_descriptor(int fd) {
  alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
  char byte = 0;
  struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  *rights = (struct cmsghdr){
      .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  return sendmsg(connection.fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

/* Returns how long to leave it before looking again. */
static uint64_t reconnect(struct store *store) {
  link_close();
  if (!address.sun_path[0] ||
      !guest_file_adopt(&connection,
                        socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)))
    return CHECK_EVERY_NS;
  bool connected = connect(connection.fd, (struct sockaddr *)&address, sizeof address) == 0;
  bool busy = !connected && errno == EAGAIN;
  if (!connected || !store_share(store) || !send_descriptor(store->memory.fd))
    link_close();
  return busy ? RETRY_BUSY_NS : CHECK_EVERY_NS;
}

void link_check(struct store *store) {
  uint64_t wait_ns = is_up() ? CHECK_EVERY_NS : reconnect(store);
  store->region->header.next_check_ns = guest_now_ns() + wait_ns;
}
