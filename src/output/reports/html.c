/* The page is its data, as gzipped JSON in base64, between the files of page/ that draw it. No name
 * can become markup in that form. */
#include "output/reports/page_data.h"

#include <math.h>
#define ZLIB_CONST
#include <zlib.h>

/* The first two keep a click quick, and the third keeps the page under 5 MiB. */
#define ROWS_MAX 150000
#define FRAMES_MAX 320000
#define PACKED_BYTES_MAX (3584 * KIB)
/* Size falls more slowly than the number of rows does. */
#define SHRINK_MARGIN 0.85
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define ZLIB_MEMORY_LEVEL 8

static const unsigned char page_start[] = {
#include "output/reports/page-start.inc"
};

static const unsigned char page_end[] = {
#include "output/reports/page-end.inc"
};

struct packed {
  uint8_t *bytes;
  size_t size, frames;
};

static void packed_deinit(struct packed *packed) {
  free(packed->bytes);
  *packed = (struct packed){0};
}

static int gzip(const char *text, size_t size, struct packed *ret) {
  z_stream stream = {.next_in = (const uint8_t *)text, .avail_in = (uInt)size};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, ZLIB_MEMORY_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    return -ENOMEM;
  stream.avail_out = (uInt)deflateBound(&stream, size);
  stream.next_out = ret->bytes = malloc(stream.avail_out);
  bool done = ret->bytes && deflate(&stream, Z_FINISH) == Z_STREAM_END;
  ret->size = stream.total_out;
  deflateEnd(&stream);
  return done ? 0 : -ENOMEM;
}

static int pack(const struct report *report, const struct page_stacks *stacks, struct packed *ret) {
  CLEANUP_FREE char *text = NULL;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  if (!out)
    return -ENOMEM;
  bool written = page_data_write(out, report, stacks, &ret->frames) == 0 && !ferror(out);
  return fclose(out) == 0 && written && text ? gzip(text, size, ret) : -ENOMEM;
}

/* Gives up, with a larger page, once resampling takes away too little to matter. */
static int pack_within_limits(const struct report *report, struct page_stacks *stacks,
                              struct packed *ret) {
  struct tallies *tallies = &stacks->tallies;
  for (size_t max_rows = ROWS_MAX;;) {
    packed_deinit(ret);
    if (tallies_thin(tallies, max_rows) < 0 || pack(report, stacks, ret) < 0)
      return -ENOMEM;
    double excess = fmax((double)ret->size / PACKED_BYTES_MAX, (double)ret->frames / FRAMES_MAX);
    if (excess <= 1 || max_rows <= 2 * tallies->labels.count)
      return 0;
    max_rows = (size_t)(SHRINK_MARGIN * (double)SMALLER(tallies->count, max_rows) / excess);
  }
}

static void print_base64(FILE *out, const uint8_t *bytes, size_t size) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (size_t at = 0; at < size; at += 3) {
    uint8_t three[3] = {0};
    size_t count = SMALLER(size - at, sizeof three);
    memcpy(three, bytes + at, count);
    uint32_t bits = (uint32_t)three[0] << 16 | (uint32_t)three[1] << 8 | three[2];
    for (size_t i = 0; i < 4; i++)
      fputc_unlocked(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=', out);
  }
  fputc_unlocked('\n', out);
}

int html_write(const struct report *report) {
  __attribute__((cleanup(page_stacks_deinit))) struct page_stacks stacks;
  __attribute__((cleanup(packed_deinit))) struct packed packed = {0};
  if (page_stacks_init(&stacks, report) < 0 || pack_within_limits(report, &stacks, &packed) < 0)
    return -ENOMEM;
  fwrite(page_start, 1, sizeof page_start, report->out);
  print_base64(report->out, packed.bytes, packed.size);
  fwrite(page_end, 1, sizeof page_end, report->out);
  return 0;
}
