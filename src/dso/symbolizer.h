/* Our side of the symbolizer: starts it, makes requests of it, and starts it again when it dies or
 * hangs. A request that ended it is refused for a while, longer each time. Any thread may call, and
 * requests of different threads run side by side. */
#pragma once

#include "base/problem.h"
#include "symbolizer/protocol.h"

struct symbolizer;

/* `timeout_ns` is for each request. The process starts with the first of them. */
int symbolizer_create(size_t cache_bytes, uint64_t timeout_ns, struct symbolizer **ret);
/* For a job, which may outlive the owner. */
struct symbolizer *symbolizer_hold(struct symbolizer *symbolizer);
/* Accepts NULL. */
void symbolizer_release(struct symbolizer *symbolizer);
/* Ends the process for good, and with it every request. */
void symbolizer_stop(struct symbolizer *symbolizer);

/* Nothing in it has been checked but its size. The caller frees `bytes`. */
struct symbolizer_reply {
  void *bytes;
  size_t size;
  bool damaged;
};

/* Blocks. `bytes` holds request->size of them; `fd` is -1 for none, and stays the caller's.
 * -ENOKEY asks for the file to be opened again. -EOWNERDEAD and -ETIMEDOUT say that this request
 * ended the symbolizer, now or lately. */
int symbolizer_request(struct symbolizer *symbolizer, const struct request *request,
                       const void *bytes, int fd, struct symbolizer_reply *ret);
/* The same for a request that carries nothing, and whose outcome does not matter. */
void symbolizer_tell(struct symbolizer *symbolizer, const struct request *request);

/* Blocks until the process is running, or cannot be. */
void symbolizer_start(struct symbolizer *symbolizer);

/* These do not block. The time includes that of earlier processes. */
uint64_t symbolizer_cpu_ns(struct symbolizer *symbolizer);
size_t symbolizer_bytes(struct symbolizer *symbolizer);
/* Broken if it has failed since the last call. Returns whether it is running. */
bool symbolizer_diagnose(struct symbolizer *symbolizer, struct diagnosis *ret);
