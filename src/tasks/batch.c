#include "tasks/batch.h"

#include "base/util.h"

static bool add_cell(struct batch *batch, unsigned index, uint64_t cell, uint64_t max_ns,
                     uint64_t slow_ns) {
  unsigned count_shift = region_count_shift(batch->row);
  uint64_t count = cell >> count_shift, offsets = cell & ((UINT64_C(1) << count_shift) - 1);
  uint64_t shortest_ns = region_cell_shortest_ns(batch->row, index);
  uint64_t widest_offset = (UINT64_C(1) << region_row_shift(batch->row)) - 1;
  if (!count || offsets > count * widest_offset)
    return false;
  uint64_t mean_ns = shortest_ns + (offsets + count - 1) / count;
  batch->counts[index] = count;
  batch->count += count;
  batch->sum_ns += count * shortest_ns + offsets;
  if (mean_ns > slow_ns)
    batch->slow_count += count;
  /* A task that was ending as the cells were taken may have its maximum in another interval. */
  batch->max_ns = max_ns >= mean_ns && max_ns <= shortest_ns + widest_offset ? max_ns : mean_ns;
  return true;
}

bool batch_decode(unsigned row, const uint64_t cells[REGION_CELLS], uint64_t max_ns,
                  uint64_t slow_ns, struct batch *ret) {
  *ret = (struct batch){.row = row};
  if (row >= REGION_ROWS)
    return false;
  for (unsigned i = 0; i < REGION_CELLS; i++)
    if (cells[i] && !add_cell(ret, i, cells[i], max_ns, slow_ns))
      return false;
  return true;
}

void batch_merge(struct batch *into, const struct batch *from) {
  into->row = from->row;
  into->count += from->count;
  into->slow_count += from->slow_count;
  into->sum_ns += from->sum_ns;
  into->max_ns = LARGER(into->max_ns, from->max_ns);
  for (unsigned i = 0; i < REGION_CELLS; i++)
    into->counts[i] += from->counts[i];
}

void batch_add_to(const struct batch *batch, struct histogram *histogram) {
  histogram->samples += batch->count;
  histogram->weight += batch->count;
  histogram->slow_samples += batch->slow_count;
  histogram->sum += batch->sum_ns;
  histogram->weighted_sum += (double)batch->sum_ns;
  histogram->max = LARGER(histogram->max, batch->max_ns);
  for (unsigned i = 0; i < REGION_CELLS; i++)
    histogram->bins[histogram_bin_of(region_cell_shortest_ns(batch->row, i))] += batch->counts[i];
}
