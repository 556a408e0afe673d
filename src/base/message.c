#include "base/message.h"

#include "base/clock.h"
#include "base/util.h"

#include <limits.h>
#include <poll.h>
#include <sys/socket.h>

union control {
  struct cmsghdr header;
  char room[CMSG_SPACE(sizeof(int))];
};

static int socket_error(void) {
  return errno == ECONNRESET ? -EPIPE : negative_errno();
}

int message_send(int socket, const void *header, size_t header_size, const void *bytes, size_t size,
                 int fd) {
  struct iovec parts[] = {{(void *)header, header_size}, {(void *)bytes, size}};
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = size ? 2 : 1};
  union control control = {.room = {0}};
  if (fd >= 0) {
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    control.header.cmsg_len = CMSG_LEN(sizeof fd);
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    message.msg_control = &control;
    message.msg_controllen = sizeof control;
  }
  while (message.msg_iovlen) {
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    if (sent < 0)
      return socket_error();
    message.msg_control = NULL;
    message.msg_controllen = 0;
    for (; message.msg_iovlen && (size_t)sent >= message.msg_iov->iov_len; message.msg_iovlen--)
      sent -= (ssize_t)(message.msg_iov++)->iov_len;
    if (message.msg_iovlen) {
      message.msg_iov->iov_base = (char *)message.msg_iov->iov_base + sent;
      message.msg_iov->iov_len -= (size_t)sent;
    }
  }
  return 0;
}

static int wait_readable(int socket, uint64_t deadline_ns) {
  for (;;) {
    uint64_t left_ms = (clock_ns_until(deadline_ns) + NS_PER_MS - 1) / NS_PER_MS;
    int ready = poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1,
                     (int)SMALLER(left_ms, (uint64_t)INT_MAX));
    if (ready >= 0)
      return ready ? 0 : -ETIMEDOUT;
    if (errno != EINTR)
      return negative_errno();
  }
}

int message_receive(int socket, void *ret, size_t size, int *ret_fd, uint64_t deadline_ns) {
  for (size_t done = 0; done < size;) {
    int error = deadline_ns == NO_DEADLINE ? 0 : wait_readable(socket, deadline_ns);
    if (error < 0)
      return error;
    struct iovec part = {(char *)ret + done, size - done};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union control control;
    if (ret_fd && !done) {
      message.msg_control = &control;
      message.msg_controllen = CMSG_LEN(sizeof *ret_fd);
    }
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (count <= 0)
      return count < 0 ? socket_error() : -EPIPE;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (ret_fd && header && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof *ret_fd))
      memcpy(ret_fd, CMSG_DATA(header), sizeof *ret_fd);
    done += (size_t)count;
  }
  return 0;
}
