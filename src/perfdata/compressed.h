/* The records inside those that `perf record -z` writes. All of a capture's payloads form one
 * zstd stream, so a record may begin in one payload and end in the next. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <zstd.h>

/* All zero is ready. */
struct compressed {
  ZSTD_DCtx *context;
  ZSTD_inBuffer payload;
  uint8_t *buffer;
  size_t start, end;
};

void compressed_deinit(struct compressed *compressed);

/* `payload` stays until compressed_next has returned 0. */
int compressed_feed(struct compressed *compressed, const void *payload, size_t size);
/* 1 and a whole record, which may be unaligned and lasts until the next call; 0 when the payload
 * is used up; or -EBADMSG. */
int compressed_next(struct compressed *compressed, const uint8_t **ret);
bool compressed_inside_record(const struct compressed *compressed);
