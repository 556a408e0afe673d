/* One accepted socket. A client can send descriptors whose closing waits for as long as it likes,
 * such as a lingering TCP socket or a FUSE file, and closing the socket closes those still in it.
 * So whatever we have not seen to be harmless is closed on a thread of its own. */
#pragma once

#include "base/worker.h"

struct connection {
  struct job closing;
  int socket;
  int received; /* -1 for none */
  bool settled;
};

/* -EAGAIN when nobody waits. */
int connection_accept(int listener, struct connection **ret);
/* The descriptor of the client's one message, for the connection to close. -EAGAIN before it has
 * come, -ECONNRESET when it never will, -EPROTO for any other message. */
int connection_receive(struct connection *connection);
/* After a good message: refuses any more, and gives its descriptor to the caller. */
int connection_settle(struct connection *connection);
/* Returns false when it went to `closer`, whose finished job is then the caller's to destroy. */
bool connection_close(struct connection *connection, struct worker *closer);
