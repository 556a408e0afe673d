#include "recording/coverage.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/util.h"

struct covered_span {
  uint64_t host; /* a hash of its name */
  uint64_t start_ns, end_ns;
};

void coverage_deinit(struct coverage *coverage) {
  free(coverage->spans);
  *coverage = (struct coverage){0};
}

int coverage_add(struct coverage *coverage, const struct recording *part) {
  if (!part->start_ns || part->end_ns <= part->start_ns)
    return 0;
  int error = array_reserve(&coverage->spans, &coverage->capacity, coverage->count + 1,
                            sizeof *coverage->spans);
  if (error < 0)
    return error;
  coverage->spans[coverage->count++] = (struct covered_span){
      hash_bytes(part->host, strlen(part->host)), part->start_ns, part->end_ns};
  return 0;
}

static int compare_starts(const void *left, const void *right) {
  const struct covered_span *a = left, *b = right;
  return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static int compare_hosts_then_starts(const void *left, const void *right) {
  const struct covered_span *a = left, *b = right;
  if (a->host != b->host)
    return a->host < b->host ? -1 : 1;
  return compare_starts(left, right);
}

static uint64_t find_gaps_ns(struct coverage *coverage) {
  qsort(coverage->spans, coverage->count, sizeof *coverage->spans, compare_starts);
  uint64_t gaps_ns = 0, reached_ns = coverage->spans[0].end_ns;
  for (size_t i = 1; i < coverage->count; i++) {
    const struct covered_span *span = &coverage->spans[i];
    if (span->start_ns > reached_ns + RECORDING_SEAM_NS)
      gaps_ns += span->start_ns - reached_ns;
    reached_ns = LARGER(reached_ns, span->end_ns);
  }
  return gaps_ns;
}

static uint64_t find_overlaps_ns(struct coverage *coverage) {
  qsort(coverage->spans, coverage->count, sizeof *coverage->spans, compare_hosts_then_starts);
  uint64_t overlaps_ns = 0, reached_ns = coverage->spans[0].end_ns;
  for (size_t i = 1; i < coverage->count; i++) {
    const struct covered_span *span = &coverage->spans[i];
    if (span->host != coverage->spans[i - 1].host)
      reached_ns = 0;
    uint64_t shared_end_ns = SMALLER(reached_ns, span->end_ns);
    if (shared_end_ns > span->start_ns + RECORDING_SEAM_NS)
      overlaps_ns += shared_end_ns - span->start_ns;
    reached_ns = LARGER(reached_ns, span->end_ns);
  }
  return overlaps_ns;
}

void coverage_apply(struct coverage *coverage, struct recording *merged) {
  if (!coverage->count)
    return;
  merged->gap_ns += find_gaps_ns(coverage);
  merged->overlap_ns += find_overlaps_ns(coverage);
}
