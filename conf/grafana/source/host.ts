// One host, read from top to bottom: is it stalling, why, how slow, where.
import type { Dashboard } from '@grafana/grafana-foundation-sdk/dashboard';
import * as units from '@grafana/grafana-foundation-sdk/units';
import { CPUS, CYCLES, NEEDS, Page } from './panels';
import { EACH } from './store';
import type { Query, Series, Store } from './store';

function gauges(store: Store, plugin: 'metric' | 'health', ...names: string[]): Query {
  return store.lines({
    plugin,
    type: 'gauge',
    scope: plugin === 'health' ? 'all' : '$scope',
    names,
  });
}

function shares(store: Store, plugin: string): Query {
  return store.lines({ plugin, type: 'percent', scope: '$scope' });
}

function signals(page: Page, store: Store): void {
  page.row('What does this host measure?');
  for (const [name, title, absent] of [
    ['counters', 'Counters', 'off'],
    ['topdown', 'Top-down counters', 'off, or not on this CPU'],
    ['memloads', 'Load sampling', 'off, or no PEBS'],
    ['probe', 'Memory probe', 'off, or not on this machine'],
    ['stacks', 'Stacks', 'off'],
    ['tasks', 'Tasks', 'off'],
  ]) {
    const description =
      'The panels of a signal that is not working stay empty. Stacks, the probe and tasks need no ' +
      'PMU. For the reason and the remedy, run `cpustall doctor` on the host.';
    page.signal(
      { title, description, unit: units.NoUnit, needs: absent, width: 4 },
      gauges(store, 'health', name),
    );
  }
}

function stalling(page: Page, store: Store): void {
  page.row('Is it stalling?');
  page.stacked(
    {
      title: 'Top-down',
      description:
        'Where the pipeline slots of busy CPUs go. Only retiring is useful work; look the largest ' +
        'other share up under "Why?". Check Busy CPUs first, as an idle host is mostly frontend bound.',
      unit: units.Percent,
      needs: NEEDS.topdown,
      width: 12,
    },
    shares(store, 'topdown'),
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
    gauges(store, 'metric', 'ipc'),
  );
  page.lines(
    {
      title: 'Busy CPUs',
      description:
        'How much work the shares stand for, and how many CPUs of it wait for instructions. While ' +
        'it is near zero, ignore the shares.',
      unit: CPUS,
      needs: NEEDS.counters,
      width: 6,
    },
    gauges(store, 'metric', 'busy_cpus', 'frontend_stalled_cpus'),
  );
}

function causes(page: Page, store: Store): void {
  page.row('Why?');
  page.stacked(
    {
      title: 'Top-down level 2',
      description:
        'Each share, split in two. memory_bound: go on to load latency. core_bound: look for ' +
        'divisions and long dependency chains. fetch_latency: see the frontend causes. ' +
        'branch_mispredicts: try profile-guided optimisation.',
      unit: units.Percent,
      needs: NEEDS.detail,
      width: 12,
    },
    shares(store, 'topdown_l2'),
  );
  page.lines(
    {
      title: 'Frontend causes',
      description:
        'Shares of cycles, which may overlap. icache and branch_resteers: improve code layout with ' +
        'PGO or BOLT. itlb: put the code on huge pages. dsb_switches: shrink the hot loops.',
      unit: units.Percent,
      needs: NEEDS.causes,
      width: 6,
    },
    shares(store, 'frontend'),
  );
  page.lines(
    {
      title: 'Switches, migrations and faults',
      description:
        'Each leaves caches and TLBs cold. If one rises with latency, try fewer threads, CPU ' +
        'affinity or an allocator that keeps its pages.',
      unit: units.CountsPerSecond,
      needs: NEEDS.counters,
      width: 6,
    },
    store.lines({
      plugin: 'events',
      type: 'derive',
      scope: '$scope',
      names: ['context_switches', 'cpu_migrations', 'page_faults'],
    }),
  );
}

function loads(page: Page, store: Store): void {
  const series: Series = { plugin: 'memload', type: 'latency', scope: '$scope' };
  page.row('How slow are loads?');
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
      width: 12,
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
      width: 12,
    },
    store.lines({ ...series, type: 'count', subject: EACH, names: ['samples'] }),
  );
}

function probe(page: Page, store: Store): void {
  page.row('How slow is memory?');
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

function tasks(page: Page, store: Store): void {
  const series: Series = { plugin: 'task', type: 'latency', scope: '$scope' };
  page.row('How slow are tasks?');
  page.heatmap(
    {
      title: 'Task latency: $task, whole host',
      description:
        'The time from ITT begin to end. Two bands are two paths through the code; ' +
        '`cpustall report` shows the stacks of each task.',
      unit: units.Nanoseconds,
      needs: NEEDS.tasks,
    },
    store.buckets({ plugin: 'task', subject: '$task' }, 'host'),
  );
  page.lines(
    {
      title: 'Task percentiles: $task',
      description:
        'p99 needs 100 tasks in an interval. If these rise and the stalls above do not, the task ' +
        'waits off the CPU: look at locks and I/O.',
      unit: units.Nanoseconds,
      needs: NEEDS.tasks,
    },
    store.lines({ ...series, subject: '$task', names: ['p50_ns', 'p90_ns', 'p99_ns', 'max_ns'] }),
  );
  page.lines(
    {
      title: 'Slow tasks',
      description:
        'Tasks over SlowMs in each interval, which is what the alerts watch. Choose the highest ' +
        'line as Task at the top of the page.',
      unit: units.Short,
      needs: NEEDS.tasks,
    },
    store.lines({ ...series, type: 'count', subject: EACH, names: ['slow_samples'] }),
  );
}

function code(page: Page, store: Store): void {
  const caption = { unit: units.Percent, needs: NEEDS.stacks, width: 12 };
  page.row('Where in the code?');
  page.ranking(
    {
      ...caption,
      title: 'Functions by their own share: $event',
      description:
        'The share of samples in the function itself, over the time range. Zoom in on an incident ' +
        'to see what ran then. `cpustall stack HASH` prints the full name.',
    },
    store.profile('function_self', 'host'),
  );
  page.ranking(
    {
      ...caption,
      title: 'Functions with their callees: $event',
      description:
        'The share of samples with the function anywhere on the stack, so these add up to more ' +
        'than 100%. Look for the innermost one that could be called less often.',
    },
    store.profile('function_total', 'host'),
  );
  page.ranking(
    {
      ...caption,
      title: 'Stacks: $event',
      description:
        'The innermost frames of the hottest stacks, outer first. `cpustall stack HASH` prints a ' +
        'whole one, and `cpustall report --format html` draws the flame graph.',
      width: 24,
    },
    store.profile('stack', 'host'),
  );
}

function health(page: Page, store: Store): void {
  const caption = { needs: NEEDS.plugin, width: 6 };
  page.row('How is cpustall itself?');
  page.lines(
    {
      ...caption,
      title: 'CPU use',
      description:
        'Of one CPU. At MaxCpuPercent sampling slows down; raise that for more samples, or lower it ' +
        'to spend less.',
      unit: units.Percent,
    },
    gauges(store, 'health', 'cpu_percent'),
  );
  page.lines(
    {
      ...caption,
      title: 'Memory',
      description:
        'If it stays at MaxMemoryMiB and evicted_files rises under Drops, raise the limit.',
      unit: units.BytesIEC,
    },
    gauges(store, 'health', 'memory_bytes'),
  );
  page.lines(
    {
      ...caption,
      title: 'Complete stacks',
      description:
        'Stacks that were unwound to their root. If it is low, raise StackSize; code with no unwind ' +
        'tables and no frame pointers also cuts them short.',
      unit: units.Percent,
      needs: NEEDS.stacks,
    },
    gauges(store, 'health', 'complete_stacks_percent'),
  );
  page.lines(
    {
      ...caption,
      title: 'Series',
      description:
        'Values sent in each interval. At MaxSeries some are left out: narrow the Cgroup patterns, ' +
        'or turn ReportByCpu off.',
      unit: units.Short,
    },
    gauges(store, 'health', 'series'),
  );
  page.lines(
    {
      ...caption,
      title: 'Drops',
      description:
        'What was lost or hit a cap. Steady lost_samples make the shares less certain: lower ' +
        'Frequency or StackSize.',
      unit: units.CountsPerSecond,
      width: 24,
    },
    store.lines({ plugin: 'drops', type: 'derive', scope: 'all' }),
  );
}

export function hostDashboard(store: Store): Dashboard {
  const page = new Page(
    store,
    'host',
    'Whether the CPUs of one host stall, why, how long and where',
  );
  page.variable('host', 'Host', store.hosts());
  page.variable('scope', 'Scope', store.scopes(), 'all');
  page.subjectVariables();
  for (const section of [signals, stalling, causes, loads, probe, tasks, code, health]) {
    section(page, store);
  }
  return page.build();
}
