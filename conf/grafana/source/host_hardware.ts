// The rows of the host view that look at the CPU and its memory.
import * as units from '@grafana/grafana-foundation-sdk/units';
import { CPUS, CYCLES, NEEDS } from './panels';
import type { Page } from './panels';
import { EACH, SOCKETS, seriesToRows } from './store';
import type { Query, Series, Store } from './store';
import { findings } from './topdown';

function metrics(store: Store, ...names: string[]): Query {
  return store.lines({ plugin: 'metric', type: 'gauge', scope: '$part', names });
}

function percentages(store: Store, plugin: string): Query {
  return store.lines({ plugin, type: 'percent', scope: '$part' });
}

/** A node's value is its level while it is on the path, and 0 once it has left. */
function flaggedPath(page: Page, store: Store): void {
  const onThePath = { fieldName: 'Level', config: { id: 'greater', options: { value: 0 } } };
  page.table(
    {
      title: 'Flagged path of the whole target',
      description:
        'From the largest stall down to its cause, at the end of the time range. Start with the ' +
        'last row. The graphs below have the shares.',
      needs: NEEDS.flagged,
      width: 24,
      height: 5,
    },
    {
      queries: [store.latest({ plugin: 'bottleneck', type: 'gauge', scope: 'all' })],
      transformations: [
        ...seriesToRows('lastNotNull', 'Finding', 'Level'),
        { id: 'filterByValue', options: { type: 'include', match: 'all', filters: [onThePath] } },
      ],
      findings: findings(),
    },
    [{ title: 'Level', unit: units.NoUnit, decimals: 0 }],
    'bottom',
  );
}

export function stalls(page: Page, store: Store): void {
  page.collapsedRow('Why does it stall? (needs a PMU)');
  flaggedPath(page, store);
  page.stacked(
    {
      title: 'Top-down',
      description:
        'Where the pipeline slots of busy CPUs go. Only retiring is useful work; look the largest ' +
        'other share up in level 2. Check the CPUs lost first, as an idle host is mostly frontend bound.',
      unit: units.Percent,
      needs: NEEDS.topdown,
    },
    percentages(store, 'topdown'),
  );
  page.points(
    {
      title: 'Top-down level 2',
      description:
        'Each share, split in two. memory_bound: go on to load latency. core_bound: look for ' +
        'divisions and long dependency chains. fetch_latency: see the frontend causes. ' +
        'branch_mispredicts: try profile-guided optimisation.',
      unit: units.Percent,
      needs: NEEDS.detail,
    },
    percentages(store, 'topdown_l2'),
  );
  page.points(
    {
      title: 'Top-down level 3',
      description:
        'Shares of cycles, which may overlap. Each point is a measurement: the nodes take turns on ' +
        'the counters. Unless Level is 3, only those below the flagged path are measured.',
      unit: units.Percent,
      needs: NEEDS.level3,
    },
    percentages(store, 'topdown_l3'),
  );
  page.points(
    {
      title: 'Frontend causes',
      description:
        'Shares of cycles, which may overlap. icache and branch_resteers: improve code layout with ' +
        'PGO or BOLT. itlb: put the code on huge pages. dsb_switches: shrink the hot loops.',
      unit: units.Percent,
      needs: NEEDS.causes,
      width: 6,
    },
    percentages(store, 'frontend'),
  );
  page.lines(
    {
      title: 'CPUs lost in the frontend',
      description:
        'How much work the shares stand for, and how many CPUs of it wait for instructions. While ' +
        'it is near zero, ignore the shares.',
      unit: CPUS,
      needs: NEEDS.counters,
      width: 6,
    },
    metrics(store, 'busy_cpus', 'frontend_stalled_cpus'),
  );
  page.lines(
    {
      title: 'Instructions per cycle',
      description:
        'A fall under the same load means more stalls. Compare it with last week rather than with ' +
        'other programs, then see which top-down share grew.',
      unit: units.NoUnit,
      needs: NEEDS.pmu,
      width: 6,
    },
    metrics(store, 'ipc'),
  );
  page.lines(
    {
      title: 'Node of the event bottleneck',
      description:
        'A node is at 1 while stacks are taken on it. Zoom in on that time, and choose bottleneck ' +
        'as Event to see the functions behind it.',
      unit: units.NoUnit,
      needs: NEEDS.bottleneck,
      width: 6,
    },
    store.lines({ plugin: 'bottleneck_stacks', type: 'gauge', scope: 'all' }),
  );
}

export function bandwidth(page: Page, store: Store): void {
  page.collapsedRow('Is the memory bus full? (needs bare metal)');
  page.lines(
    {
      title: 'Memory bandwidth',
      description:
        "What each socket's memory controllers read and write, whoever asks for it. Compare read " +
        'plus write with the peak: the channels, times their transfers a second, times 8 bytes.',
      unit: units.BytesPerSecondSI,
      needs: NEEDS.bandwidth,
      width: 12,
    },
    store.lines({ plugin: 'bandwidth', type: 'total_bytes', scope: SOCKETS }),
  );
  page.points(
    {
      title: 'Latency of an L3 miss',
      description:
        'The mean time of a load that misses the last cache. If it rises with bandwidth, the bus ' +
        'is full: move or limit the program that streams through memory.',
      unit: units.Nanoseconds,
      needs: NEEDS.misses,
      width: 12,
    },
    metrics(store, 'l3_miss_latency_ns'),
  );
}

export function loads(page: Page, store: Store): void {
  const series: Series = { plugin: 'memload', type: 'latency', scope: '$part' };
  page.collapsedRow('How slow are loads? (needs Intel PEBS)');
  page.heatmap(
    {
      title: 'Load latency: $source, whole host',
      description:
        'Loads that took longer than Threshold, by latency. A band that moves up is contention for ' +
        'bandwidth; a second band is another kind of memory. Compare dram with remote_dram.',
      unit: CYCLES,
      needs: NEEDS.pebs,
      width: 12,
    },
    store.buckets({ plugin: 'memload', subject: '$source' }, 'host'),
  );
  page.lines(
    {
      title: 'Load percentiles: $source',
      description:
        'If p50 rises with p99, memory is saturated; if p99 rises alone, look for bursts. Find the ' +
        'code with Event "memloads" in <Stacks>.',
      unit: CYCLES,
      needs: NEEDS.pebs,
      width: 12,
    },
    store.lines({
      ...series,
      subject: '$source',
      names: ['p50_cycles', 'p90_cycles', 'p99_cycles'],
    }),
  );
  page.lines(
    {
      title: 'Load p99 by source',
      description:
        'A gap is an interval with under 100 samples. Slow hitm or remote_hitm loads are threads ' +
        'that write to one cache line: pad or split the data.',
      unit: CYCLES,
      needs: NEEDS.pebs,
    },
    store.lines({ ...series, subject: EACH, names: ['p99_cycles'] }),
  );
  page.lines(
    {
      title: 'Sampled loads by source',
      description:
        'Samples in each interval; all is the sum of the others. If much is remote, bind the ' +
        'process and its memory to one node.',
      unit: units.Short,
      needs: NEEDS.pebs,
    },
    store.lines({ ...series, type: 'count', subject: EACH, names: ['samples'] }),
  );
  page.lines(
    {
      title: 'Page walks and locked loads',
      description:
        'How many of the sampled loads missed the TLB, or were atomic. If the first share grows, ' +
        'use huge pages. If the second does, threads contend for a lock or a counter.',
      unit: units.Short,
      needs: NEEDS.pebs,
    },
    ...['samples', 'stlb_miss_samples', 'locked_samples'].map((name) =>
      store.lines({ ...series, type: 'count', subject: 'all', names: [name] }),
    ),
  );
}

export function probe(page: Page, store: Store): void {
  page.collapsedRow('How slow is memory?');
  page.heatmap(
    {
      title: 'Probe latency',
      description:
        "The plugin's own timed loads from local memory. A rise with no rise in your own load " +
        'points to a neighbour on the same hardware.',
      unit: units.Nanoseconds,
      needs: NEEDS.probe,
      width: 12,
    },
    store.buckets({ plugin: 'probe' }, 'host'),
  );
  page.lines(
    {
      title: 'Probe percentiles by node',
      description:
        'Compare each node with its own quiet hours. If one node is slower than the rest, move ' +
        'work off it.',
      unit: units.Nanoseconds,
      needs: NEEDS.probe,
      width: 12,
    },
    store.lines({
      plugin: 'probe',
      type: 'latency',
      subject: EACH,
      names: ['p50_ns', 'p90_ns', 'p99_ns'],
    }),
  );
}
