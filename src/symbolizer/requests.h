/* Answers one request of protocol.h. */
#pragma once

#include "symbolizer/file_cache.h"

/* `bytes` is 8-byte aligned. Takes `fd`, which is -1 if none came. */
int request_answer(struct file_cache *cache, const struct request *request, const void *bytes,
                   int fd, struct answer *answer);
