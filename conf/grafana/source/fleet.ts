// All hosts: the worst hosts and services, the code that they run, and their merged latency.
import type { Dashboard } from '@grafana/grafana-foundation-sdk/dashboard';
import * as units from '@grafana/grafana-foundation-sdk/units';
import { MEASURES, SHARE } from './measures';
import type { Measure } from './measures';
import { CYCLES, NEEDS, Page } from './panels';
import type { Caption } from './panels';
import { EACH, health } from './store';
import type { Histogram, Store } from './store';

type Ranked = 'Hosts' | 'Services';

function worst(page: Page, store: Store, what: Ranked, width: number, measures: Measure[]): void {
  for (const measure of measures) {
    const scope = what === 'Services' ? EACH : 'all';
    const series = measure === MEASURES.probe ? measure.series : { ...measure.series, scope };
    const end = measure.worstIsLowest ? 'bottom' : 'top';
    const caption = {
      title: `${what}: ${measure.title}`,
      description: `Means over the time range. ${measure.reading}`,
      needs: what === 'Services' ? `Needs the Cgroup option. ${measure.needs}` : measure.needs,
      width,
      height: 7,
    };
    page.table(caption, store.worst({ title: measure.title, series }, end), [measure], end);
  }
}

function latency(
  page: Page,
  store: Store,
  histogram: Histogram,
  caption: Omit<Caption, 'description'>,
): void {
  const percentiles =
    `Percentiles of the merged buckets of all hosts. ${store.notes.percentiles} If p99 rises ` +
    'alone, a few hosts are slow.';
  const distribution =
    'The buckets of all hosts, added up. Separate bands are often separate kinds of hardware; ' +
    'open one host of each.';
  page.lines({ ...caption, description: percentiles, width: 12 }, ...store.percentiles(histogram));
  page.heatmap(
    { ...caption, title: `${caption.title} as a heatmap`, description: distribution, width: 12 },
    store.buckets(histogram, 'fleet'),
  );
}

function overview(page: Page, store: Store): void {
  const { cpus, cpuPressure, throttled, ioPressure, memoryPressure, mutex, disk, probe } = MEASURES;
  page.row('Which hosts run, wait or stall?');
  worst(page, store, 'Hosts', 6, [cpus, cpuPressure, ioPressure, probe]);
  page.row('Which services?');
  worst(page, store, 'Services', 12, [cpus, cpuPressure, throttled, ioPressure, mutex, disk]);
  page.row('Which function?');
  page.table(
    {
      title: 'Functions by their own share of $event samples',
      description:
        `A function has one name on every host. ${store.notes.fleetProfile} Tuning the first ones ` +
        'saves the most.',
      needs: NEEDS.stacks,
      width: 24,
    },
    store.profile('function_self', 'fleet', SHARE.title),
    [SHARE],
  );
  page.collapsedRow('Flame graph (needs Pyroscope)');
  page.flameGraph(
    {
      title: 'Flame graph of CPU time',
      description: 'Whole stacks of every host that pushes them, over the time range.',
    },
    'cpu',
  );
  page.collapsedRow('What else do they wait for?');
  worst(page, store, 'Hosts', 12, [mutex, disk, memoryPressure]);
  worst(page, store, 'Services', 12, [memoryPressure]);
}

function details(page: Page, store: Store): void {
  const { backend, frontendCpus, ipc, loads, slowTasks } = MEASURES;
  const both = (measures: Measure[]): void => {
    for (const measure of measures) {
      worst(page, store, 'Hosts', 12, [measure]);
      worst(page, store, 'Services', 12, [measure]);
    }
  };
  page.collapsedRow('How slow are tasks? (needs ITT)');
  latency(
    page,
    store,
    { plugin: 'task', subject: '$task' },
    { title: 'Latency of task $task', unit: units.Nanoseconds, needs: NEEDS.tasks },
  );
  both([slowTasks]);
  page.collapsedRow('Which stall in the core? (needs a PMU)');
  both([backend, frontendCpus, ipc]);
  page.collapsedRow('How slow are loads? (needs Intel PEBS)');
  latency(
    page,
    store,
    { plugin: 'memload', subject: '$source' },
    { title: 'Latency of $source loads', unit: CYCLES, needs: NEEDS.pebs },
  );
  both([loads]);
  page.collapsedRow('How slow is memory?');
  latency(
    page,
    store,
    { plugin: 'probe' },
    { title: 'Probe latency', unit: units.Nanoseconds, needs: NEEDS.probe },
  );
}

function plugin(page: Page, store: Store): void {
  const cost = { title: 'CPU use', series: health('cpu_percent') };
  page.collapsedRow('How is cpustall itself?');
  page.lines(
    {
      title: 'Hosts on which each signal works',
      description:
        'Only these hosts are in the figures above. After a step down, run `cpustall doctor` on a ' +
        'host that was changed then.',
      unit: units.Short,
      needs: NEEDS.plugin,
      width: 12,
    },
    store.total(
      health('counters', 'topdown', 'bandwidth', 'memloads', 'probe', 'stacks', 'waits', 'tasks'),
    ),
  );
  page.table(
    {
      title: "Hosts: cpustall's CPU use",
      description:
        'Of one CPU, over the time range. To spend less on a host, lower its MaxCpuPercent.',
      needs: NEEDS.plugin,
      width: 12,
      height: 8,
    },
    store.worst(cost, 'top'),
    [{ title: cost.title, unit: units.Percent, decimals: 2 }],
  );
}

export function fleetDashboard(store: Store): Dashboard {
  const page = new Page(store, 'fleet', 'The worst hosts and services, and latency over all hosts');
  page.subjectVariables();
  for (const section of [overview, details, plugin]) {
    section(page, store);
  }
  return page.build();
}
