/* A latency histogram with fixed bins, 32 to each power of two, so that histograms merge exactly
 * and a percentile is within 1.6% of the true one. Every 2^k and 1.5 x 2^k is the inclusive upper
 * edge of a bin. All zero is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Values above 2^40 share the last bin. */
#define HISTOGRAM_BINS 1153

struct histogram {
  uint64_t samples, sum, max; /* unweighted */
  uint64_t slow_samples;      /* the caller counts these, since it knows the limit */
  uint64_t weight;            /* the sum of the bins */
  double weighted_sum;
  /* The caller counts these too, for loads. Snapshots do not keep them. */
  uint64_t stlb_miss_samples, locked_samples;
  uint64_t bins[HISTOGRAM_BINS]; /* weights */
};

size_t histogram_bin_of(uint64_t value);
/* The largest value that falls in `bin`. */
uint64_t histogram_bin_edge(size_t bin);

/* `weight` is the sampling period, or 1 where everything is seen. */
void histogram_add(struct histogram *histogram, uint64_t value, uint64_t weight);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* Nearest rank, by weight, for 0 < quantile <= 1. False when the histogram is empty. */
bool histogram_quantile(const struct histogram *histogram, double quantile, double *ret);
/* The weight of the values from `low` to `high`, which begin and end a bin. */
uint64_t histogram_weight_within(const struct histogram *histogram, uint64_t low, uint64_t high);
