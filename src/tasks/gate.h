/* The way in: accepts connections no faster than they can be dealt with, and leaves to threads of
 * their own the two things that a client can make wait, closing its connection and sealing its
 * memory. */
#pragma once

#include "tasks/connection.h"
#include "tasks/listener.h"

struct gate {
  int epoll; /* the gate is the owner of its own descriptors' events */
  int tick;
  struct listener listener;
  struct diagnosis diagnosis;
  bool accepting;
  unsigned refusals; /* since the last tick */
  struct worker *closer, *sealer;
  size_t closing_count, sealing_count, sealing_max;
};

/* Takes a zeroed gate, which needs gate_deinit even when this fails. `path` outlives it. */
int gate_init(struct gate *gate, const char *path, size_t connections_max);
void gate_deinit(struct gate *gate);
const struct diagnosis *gate_diagnosis(const struct gate *gate);
/* Listens anew if the socket has been removed. */
void gate_review(struct gate *gate);

/* As epoll_ctl. */
int gate_watch(struct gate *gate, int operation, int fd, uint32_t events, void *owner);
/* Call on an event of the gate's own, then gate_next_sealed and gate_accept. */
void gate_service(struct gate *gate);

/* NULL when nobody waits, or when they must wait a while yet. */
struct connection *gate_accept(struct gate *gate);
void gate_close(struct gate *gate, struct connection *connection);
/* Closes one that never got in. Many of these slow the gate down. */
void gate_turn_away(struct gate *gate, struct connection *connection);

/* Takes a descriptor for view_seal_memory. Unless this fails, `owner` comes back below. */
int gate_seal(struct gate *gate, int fd, void *owner);
/* The next owner whose turn is over, or NULL. */
void *gate_next_sealed(struct gate *gate, int *ret_error);
