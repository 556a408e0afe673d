#include "latency/histogram.h"

#include "base/util.h"

#define OCTAVE_BITS 5
#define BINS_PER_OCTAVE (1U << OCTAVE_BITS)

/* Bin 0 holds zero. Binning value - 1 is what makes the round numbers upper edges. */
size_t histogram_bin_of(uint64_t value) {
  if (value <= 2 * BINS_PER_OCTAVE)
    return value;
  unsigned highest_bit = 63 - (unsigned)__builtin_clzll(value - 1);
  unsigned shift = highest_bit - OCTAVE_BITS;
  size_t bin = shift * BINS_PER_OCTAVE + ((value - 1) >> shift) + 1;
  return SMALLER(bin, (size_t)HISTOGRAM_BINS - 1);
}

uint64_t histogram_bin_edge(size_t bin) {
  if (bin <= 2 * BINS_PER_OCTAVE)
    return bin;
  size_t shift = (bin - 1) / BINS_PER_OCTAVE - 1;
  return (uint64_t)(bin - shift * BINS_PER_OCTAVE) << shift;
}

void histogram_add(struct histogram *histogram, uint64_t value, uint64_t weight) {
  histogram->samples++;
  histogram->sum += value;
  histogram->max = LARGER(histogram->max, value);
  histogram->weight += weight;
  histogram->weighted_sum += (double)value * (double)weight;
  histogram->bins[histogram_bin_of(value)] += weight;
}

void histogram_merge(struct histogram *into, const struct histogram *from) {
  into->samples += from->samples;
  into->sum += from->sum;
  into->max = LARGER(into->max, from->max);
  into->slow_samples += from->slow_samples;
  into->stlb_miss_samples += from->stlb_miss_samples;
  into->locked_samples += from->locked_samples;
  into->weight += from->weight;
  into->weighted_sum += from->weighted_sum;
  for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++)
    into->bins[bin] += from->bins[bin];
}

bool histogram_quantile(const struct histogram *histogram, double quantile, double *ret) {
  if (!histogram->weight)
    return false;
  /* The allowance keeps a product like 0.9 x 100 from rounding up to the next rank. */
  double rank = quantile * (double)histogram->weight * (1 - 1e-12);
  size_t bin = 0;
  uint64_t seen = histogram->bins[0];
  while ((double)seen < rank && bin < HISTOGRAM_BINS - 1) {
    bin++;
    seen += histogram->bins[bin];
  }
  uint64_t lowest = bin ? histogram_bin_edge(bin - 1) + 1 : 0;
  double middle = ((double)lowest + (double)histogram_bin_edge(bin)) / 2;
  *ret = SMALLER(middle, (double)histogram->max);
  return true;
}

uint64_t histogram_weight_within(const struct histogram *histogram, uint64_t low, uint64_t high) {
  uint64_t weight = 0;
  size_t last = histogram_bin_of(high);
  for (size_t bin = histogram_bin_of(low); bin <= last; bin++)
    weight += histogram->bins[bin];
  return weight;
}
