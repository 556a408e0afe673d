/* Accepts connections no faster than they can be dealt with, and leaves to threads of
 * their own the two things that a client can make wait, closing its connection and sealing its
 * memory. */
#pragma once

#include "tasks/connection.h"
#include "tasks/listener.h"

struct acceptor {
  int epoll; /* the acceptor is the owner of its own descriptors' events */
  int tick;
  struct listener listener;
  struct diagnosis diagnosis;
  bool accepting;
  unsigned refusals; /* since the last tick */
  struct worker *closer, *sealer;
  size_t closing_count, sealing_count, sealing_max;
};

/* Takes a zeroed acceptor, which needs acceptor_deinit even when this fails. `path` outlives it. */
int acceptor_init(struct acceptor *acceptor, const char *path, size_t connections_max);
void acceptor_deinit(struct acceptor *acceptor);
const struct diagnosis *acceptor_diagnosis(const struct acceptor *acceptor);
/* Listens anew if the socket has been removed. */
void acceptor_review(struct acceptor *acceptor);

/* As epoll_ctl. */
int acceptor_epoll_ctl(struct acceptor *acceptor, int operation, int fd, uint32_t events,
                       void *owner);
/* Call on an event of the acceptor's own, then acceptor_next_sealed and acceptor_accept. */
void acceptor_service(struct acceptor *acceptor);

/* NULL when nobody waits, or when they must wait a while yet. */
struct connection *acceptor_accept(struct acceptor *acceptor);
void acceptor_close(struct acceptor *acceptor, struct connection *connection);
/* Closes one that never got in. Many of these slow the acceptor down. */
void acceptor_refuse(struct acceptor *acceptor, struct connection *connection);

/* Takes a descriptor for view_seal_memory. Unless this fails, `owner` comes back below. */
int acceptor_seal(struct acceptor *acceptor, int fd, void *owner);
/* The next owner whose turn is over, or NULL. */
void *acceptor_next_sealed(struct acceptor *acceptor, int *ret_error);
