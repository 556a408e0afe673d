/* Messages of known size over a Unix stream socket, each perhaps with one descriptor. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NO_DEADLINE UINT64_MAX

/* Sends a header and the bytes after it. `fd` is -1 for none. -EPIPE when the peer has gone. */
int message_send(int socket, const void *header, size_t header_size, const void *bytes, size_t size,
                 int fd);
/* Waits for exactly `size` bytes until a time of clock_monotonic_ns(), then gives -ETIMEDOUT.
 * -EPIPE when the peer has gone. `*ret_fd` is set only if a descriptor came; with NULL, none is
 * accepted. */
int message_receive(int socket, void *ret, size_t size, int *ret_fd, uint64_t deadline_ns);
