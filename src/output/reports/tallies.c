#include "output/reports/tallies.h"

#include "base/array.h"
#include "base/util.h"

#include <math.h>

#define SEARCH_STEPS 16
#define DENSITY_MIN 1e-6
#define DENSITY_MAX 1e10

struct resampling {
  struct tally *rows;
  size_t count;
  bool by_slice;
  /* By labels: the weight that gets one row, at a density of 1. Rows are shared out by the square
   * root of the samples, so that a quiet service can still be read beside a busy one. */
  double *units;
  unsigned short random[3]; /* the same every time, and so is the report */
};

void tallies_init(struct tallies *tallies) {
  *tallies = (struct tallies){0};
  intern_init(&tallies->labels, 0, SIZE_MAX);
  intern_init(&tallies->stacks, 0, SIZE_MAX);
}

void tallies_deinit(struct tallies *tallies) {
  intern_deinit(&tallies->labels);
  intern_deinit(&tallies->stacks);
  free(tallies->rows);
  tallies_init(tallies);
}

int tallies_add(struct tallies *tallies, struct intern_request labels, struct intern_request stack,
                struct tally row) {
  if (array_reserve(&tallies->rows, &tallies->capacity, tallies->count + 1, sizeof row) < 0 ||
      intern_add(&tallies->labels, labels.key, labels.size, &row.labels) < 0 ||
      intern_add(&tallies->stacks, stack.key, stack.size, &row.stack) < 0)
    return -ENOMEM;
  tallies->rows[tallies->count++] = row;
  return 0;
}

static int compare_rows(const void *left, const void *right) {
  const struct tally *a = left, *b = right;
  if (a->labels != b->labels)
    return a->labels < b->labels ? -1 : 1;
  if (a->slice != b->slice)
    return a->slice < b->slice ? -1 : 1;
  if (a->function != b->function)
    return a->function < b->function ? -1 : 1;
  return (a->stack > b->stack) - (a->stack < b->stack);
}

static void add_counts(struct stack_counts *into, struct stack_counts more) {
  into->samples += more.samples;
  into->weight += more.weight;
}

static void merge_rows(struct tallies *tallies) {
  struct tally *rows = tallies->rows;
  qsort(rows, tallies->count, sizeof *rows, compare_rows);
  size_t kept = 0;
  for (size_t i = 0; i < tallies->count; i++) {
    if (kept && compare_rows(&rows[kept - 1], &rows[i]) == 0)
      add_counts(&rows[kept - 1].counts, rows[i].counts);
    else
      rows[kept++] = rows[i];
  }
  tallies->count = kept;
}

/* A stratum is a run of rows whose total is kept. */
static size_t stratum_end(const struct resampling *resampling, size_t first, bool by_slice) {
  const struct tally *rows = resampling->rows;
  size_t end = first + 1;
  while (end < resampling->count && rows[end].labels == rows[first].labels &&
         (!by_slice || rows[end].slice == rows[first].slice))
    end++;
  return end;
}

static size_t count_strata(const struct resampling *resampling, bool by_slice) {
  size_t count = 0;
  for (size_t at = 0; at < resampling->count; at = stratum_end(resampling, at, by_slice))
    count++;
  return count;
}

static void find_units(struct resampling *resampling) {
  for (size_t first = 0, end; first < resampling->count; first = end) {
    end = stratum_end(resampling, first, false);
    double samples = 1, weight = 1;
    for (size_t i = first; i < end; i++) {
      samples += (double)resampling->rows[i].counts.samples;
      weight += (double)resampling->rows[i].counts.weight;
    }
    resampling->units[resampling->rows[first].labels] = weight / sqrt(samples);
  }
}

static double expected_rows(const struct resampling *resampling, double density) {
  double expected = 0;
  for (size_t i = 0; i < resampling->count; i++) {
    const struct tally *row = &resampling->rows[i];
    double chance = density * (double)row->counts.weight / resampling->units[row->labels];
    expected += SMALLER(chance, 1);
  }
  return expected;
}

static double find_density(const struct resampling *resampling, size_t rows) {
  double low = DENSITY_MIN, high = DENSITY_MAX;
  for (int step = 0; step < SEARCH_STEPS; step++) {
    double middle = sqrt(low * high);
    if (expected_rows(resampling, middle) > (double)rows)
      high = middle;
    else
      low = middle;
  }
  return low;
}

/* What the first `taken` of `draws` draws stand for. All of them together get exactly `total`. */
static uint64_t share_of(uint64_t total, size_t taken, size_t draws) {
  return total / draws * taken + total % draws * taken / draws;
}

/* Systematic sampling of the rows that are lighter than `threshold`. Those that stay are moved down
 * to `kept`, and the new number of such rows is returned. */
static size_t draw_stratum(struct resampling *resampling, size_t first, size_t end,
                           double threshold, size_t kept) {
  struct tally *rows = resampling->rows;
  struct stack_counts light = {0};
  size_t light_rows = 0;
  for (size_t i = first; i < end; i++) {
    if ((double)rows[i].counts.weight < threshold) {
      add_counts(&light, rows[i].counts);
      light_rows++;
    }
  }
  size_t draws = LARGER((size_t)lround((double)light.weight / threshold), 1), taken = 0;
  double reached = erand48(resampling->random);
  for (size_t i = first; i < end; i++) {
    struct tally row = rows[i];
    if ((double)row.counts.weight < threshold) {
      reached += (double)draws * (double)row.counts.weight / (double)LARGER(light.weight, 1);
      size_t due = --light_rows ? (size_t)fmin(reached, (double)draws) : draws;
      if (due == taken)
        continue;
      row.counts.samples =
          share_of(light.samples, due, draws) - share_of(light.samples, taken, draws);
      row.counts.weight = share_of(light.weight, due, draws) - share_of(light.weight, taken, draws);
      taken = due;
    }
    rows[kept++] = row;
  }
  return kept;
}

static int resample(struct tallies *tallies, size_t max_rows) {
  CLEANUP_FREE double *units = calloc(tallies->labels.count, sizeof *units);
  if (!units)
    return -ENOMEM;
  struct resampling resampling = {.rows = tallies->rows,
                                  .count = tallies->count,
                                  .units = units,
                                  .random = {0x330e, (unsigned short)tallies->count, 0x1234}};
  resampling.by_slice = count_strata(&resampling, true) <= max_rows / 2;
  size_t strata = count_strata(&resampling, resampling.by_slice), kept = 0;
  find_units(&resampling);
  double density = find_density(&resampling, max_rows - SMALLER(strata, max_rows / 2));
  for (size_t first = 0, end; first < resampling.count; first = end) {
    end = stratum_end(&resampling, first, resampling.by_slice);
    double threshold = units[tallies->rows[first].labels] / density;
    kept = draw_stratum(&resampling, first, end, threshold, kept);
  }
  tallies->count = kept;
  tallies->resampled = true;
  return 0;
}

static int forget_unused_stacks(struct tallies *tallies) {
  CLEANUP_FREE uint32_t *new_ids = calloc(tallies->stacks.count, sizeof *new_ids);
  if (!new_ids)
    return -ENOMEM;
  for (size_t i = 0; i < tallies->count; i++)
    new_ids[tallies->rows[i].stack] = 1;
  struct intern used;
  intern_init(&used, 0, SIZE_MAX);
  for (uint32_t id = 0; id < tallies->stacks.count; id++) {
    size_t size;
    const void *key = intern_key(&tallies->stacks, id, &size);
    if (new_ids[id] && intern_add(&used, key, size, &new_ids[id]) < 0) {
      intern_deinit(&used);
      return -ENOMEM;
    }
  }
  for (size_t i = 0; i < tallies->count; i++)
    tallies->rows[i].stack = new_ids[tallies->rows[i].stack];
  intern_deinit(&tallies->stacks);
  tallies->stacks = used;
  return 0;
}

int tallies_thin(struct tallies *tallies, size_t max_rows) {
  if (!tallies->count)
    return 0;
  merge_rows(tallies);
  if (tallies->count <= max_rows)
    return 0;
  int error = resample(tallies, max_rows);
  return error < 0 ? error : forget_unused_stacks(tallies);
}
