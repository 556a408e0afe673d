#include "perfdata/compressed.h"

#include "base/util.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>

#define BUFFER_SIZE (256 * KIB)

void compressed_deinit(struct compressed *compressed) {
  ZSTD_freeDCtx(compressed->context);
  free(compressed->buffer);
}

int compressed_feed(struct compressed *compressed, const void *payload, size_t size) {
  if (!compressed->context)
    compressed->context = ZSTD_createDCtx();
  if (!compressed->buffer)
    compressed->buffer = malloc(BUFFER_SIZE);
  compressed->payload = (ZSTD_inBuffer){.src = payload, .size = size};
  return compressed->context && compressed->buffer ? 0 : -ENOMEM;
}

/* 0 when the payload yields no more. */
static int expand(struct compressed *compressed) {
  size_t held = compressed->end - compressed->start;
  memmove(compressed->buffer, compressed->buffer + compressed->start, held);
  ZSTD_outBuffer output = {.dst = compressed->buffer, .size = BUFFER_SIZE, .pos = held};
  bool had_input = compressed->payload.pos < compressed->payload.size;
  size_t result = ZSTD_decompressStream(compressed->context, &output, &compressed->payload);
  compressed->start = 0;
  compressed->end = output.pos;
  if (ZSTD_isError(result))
    return -EBADMSG;
  return had_input || output.pos > held;
}

int compressed_next(struct compressed *compressed, const uint8_t **ret) {
  for (;;) {
    struct perf_event_header header;
    size_t held = compressed->end - compressed->start;
    if (held >= sizeof header) {
      *ret = compressed->buffer + compressed->start;
      memcpy(&header, *ret, sizeof header);
      if (header.size < sizeof header)
        return -EBADMSG;
      if (header.size <= held) {
        compressed->start += header.size;
        return 1;
      }
    }
    int more = expand(compressed);
    if (more <= 0)
      return more;
  }
}

bool compressed_inside_record(const struct compressed *compressed) {
  return compressed->end > compressed->start;
}
