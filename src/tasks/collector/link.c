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
/* A program that closes our connection is likely to be rearranging all its descriptors, and to
 * count on the free ones staying free. The daemon sees the hangup and calls for a check just then.
 */
#define BACKOFF_NS (100 * NS_PER_MS)

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static struct private_fd connection = {.fd = -1};
static uint64_t backoff_until_ns;

void link_configure(void) {
  const char *path = secure_getenv(REGION_SOCKET_VARIABLE);
  if (!path || !*path)
    path = REGION_DEFAULT_SOCKET;
  if (strlen(path) < sizeof address.sun_path)
    memcpy(address.sun_path, path, strlen(path) + 1);
}

void link_close(void) {
  private_fd_close(&connection);
  backoff_until_ns = 0;
}

static bool is_up(void) {
  struct pollfd hangup = {.fd = connection.fd};
  return private_fd_is_ours(&connection) && poll(&hangup, 1, 0) <= 0;
}

static bool is_new_socket(int fd) {
  struct sockaddr_un name = {0};
  socklen_t size = sizeof name;
  bool unnamed = getsockname(fd, (struct sockaddr *)&name, &size) == 0 &&
                 name.sun_family == AF_UNIX && size == sizeof name.sun_family;
  return unnamed && getpeername(fd, (struct sockaddr *)&name, &size) < 0;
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
  return private_fd_is_ours(&connection) &&
         sendmsg(connection.fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

/* Returns how long to leave it before looking again. */
static uint64_t reconnect(struct store *store) {
  link_close();
  if (!address.sun_path[0] ||
      !private_fd_adopt(&connection, socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                        is_new_socket))
    return CHECK_EVERY_NS;
  bool connected = connect(connection.fd, (struct sockaddr *)&address, sizeof address) == 0;
  bool busy = !connected && errno == EAGAIN;
  if (!connected || !store_share(store) || !send_descriptor(store->memory.fd))
    link_close();
  return busy ? RETRY_BUSY_NS : CHECK_EVERY_NS;
}

void link_check(struct store *store) {
  uint64_t now_ns = collector_now_ns();
  if (connection.fd >= 0 && !private_fd_is_ours(&connection)) {
    connection.fd = -1;
    backoff_until_ns = now_ns + BACKOFF_NS;
  }
  if (now_ns < backoff_until_ns)
    store->region->header.next_check_ns = backoff_until_ns;
  else
    link_check_now(store);
}

void link_check_now(struct store *store) {
  uint64_t wait_ns = is_up() ? CHECK_EVERY_NS : reconnect(store);
  store->region->header.next_check_ns = collector_now_ns() + wait_ns;
}
