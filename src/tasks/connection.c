#include "tasks/connection.h"

#include "base/descriptor.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static void close_descriptors(struct job *job) {
  struct connection *connection = (struct connection *)job;
  if (connection->received >= 0)
    setsockopt(connection->received, SOL_SOCKET, SO_LINGER, &(struct linger){0},
               sizeof(struct linger));
  cleanup_close(&connection->received);
  cleanup_close(&connection->socket);
}

static void destroy(struct job *job) {
  close_descriptors(job);
  free(job);
}

/* Unlike descriptor_move_high, keeps a descriptor that cannot move: closing it might wait. */
static int move_high_or_keep(int fd) {
  int moved = descriptor_move_high(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (moved < 0)
    return fd;
  close(fd);
  return moved;
}

int connection_accept(int listener, struct connection **ret) {
  struct connection *connection = malloc(sizeof *connection);
  if (!connection)
    return -ENOMEM;
  int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0) {
    int error = -errno;
    free(connection);
    return error;
  }
  *connection = (struct connection){.closing = {.run = close_descriptors, .destroy = destroy},
                                    .socket = move_high_or_keep(fd),
                                    .received = -1};
  *ret = connection;
  return 0;
}

static int unread_bytes(const struct connection *connection) {
  int count;
  return ioctl(connection->socket, FIONREAD, &count) < 0 ? -errno : count;
}

/* Only peeks, so that the socket keeps holding whatever descriptors we have no room for. */
int connection_receive(struct connection *connection) {
  alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(int))];
  char bytes[2];
  struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  /* Otherwise the kernel would discard an urgent byte, descriptors and all, on this thread. */
  setsockopt(connection->socket, SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int));
  ssize_t size = recvmsg(connection->socket, &message, MSG_PEEK | MSG_CMSG_CLOEXEC);
  if (size <= 0)
    return size < 0 ? -errno : -ECONNRESET;
  const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  if (!rights || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS ||
      rights->cmsg_len != sizeof control)
    return -EPROTO;
  memcpy(&connection->received, CMSG_DATA(rights), sizeof(int));
  return size == 1 && !(message.msg_flags & MSG_CTRUNC) ? connection->received : -EPROTO;
}

int connection_settle(struct connection *connection) {
  char byte;
  shutdown(connection->socket, SHUT_RD);
  recv(connection->socket, &byte, 1, 0);
  connection->settled = true;
  int fd = connection->received;
  connection->received = -1;
  return fd;
}

bool connection_close(struct connection *connection, struct worker *closer) {
  shutdown(connection->socket, SHUT_RDWR);
  bool harmless = connection->received < 0 && unread_bytes(connection) == 0;
  if (!harmless && worker_submit(closer, &connection->closing) == 0)
    return false;
  destroy(&connection->closing);
  return true;
}
