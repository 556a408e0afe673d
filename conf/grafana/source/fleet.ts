// All hosts: their merged latency, the worst of them, and the code that they run.
import type { Dashboard } from '@grafana/grafana-foundation-sdk/dashboard';
import * as units from '@grafana/grafana-foundation-sdk/units';
import { CPUS, CYCLES, NEEDS, Page } from './panels';
import { EACH } from './store';
import type { Histogram, Series, Store } from './store';

function latency(page: Page, store: Store): void {
  const kinds: [string, Histogram, string, string][] = [
    ['Load latency: $source', { plugin: 'memload', subject: '$source' }, CYCLES, NEEDS.pebs],
    ['Probe latency', { plugin: 'probe' }, units.Nanoseconds, NEEDS.probe],
    ['Task latency: $task', { plugin: 'task', subject: '$task' }, units.Nanoseconds, NEEDS.tasks],
  ];
  page.row('How slow is the fleet?');
  for (const [title, histogram, unit, needs] of kinds) {
    const description =
      `Percentiles of the merged buckets of all hosts. ${store.notes.percentiles} If p99 rises ` +
      'alone, a few hosts are slow: find them below.';
    page.lines({ title, description, unit, needs }, ...store.percentiles(histogram));
  }
  for (const [title, histogram, unit, needs] of kinds) {
    const description =
      'The buckets of all hosts, added up. Separate bands are often separate kinds of hardware; ' +
      'open one host of each.';
    page.heatmap(
      { title: `${title}, distribution`, description, unit, needs },
      store.buckets(histogram, 'fleet'),
    );
  }
}

/** `scope` is all for hosts and EACH for cgroups. */
function worst(page: Page, store: Store, what: string, scope: string): void {
  const add = (
    title: string,
    reading: string,
    unit: string,
    needs: string,
    series: Series,
  ): void => {
    const end = series.names?.[0] === 'ipc' ? 'bottom' : 'top';
    const description = `Means over the time range. ${reading}`;
    const hint = scope === EACH ? `Needs the Cgroup option. ${needs}` : needs;
    page.ranking(
      { title: `${what}: ${title}`, description, unit, needs: hint },
      store.worst(series, end),
      end,
    );
  };
  page.row(`Which ${what.toLowerCase()} are worst?`);
  add(
    'backend bound',
    'These wait for memory or for execution units. Level 2 in the host view tells which.',
    units.Percent,
    NEEDS.topdown,
    { plugin: 'topdown', type: 'percent', scope, names: ['backend_bound'] },
  );
  add(
    'CPUs lost in the frontend',
    'Share times load, so the idle stay out of it. Better code layout pays most on these.',
    CPUS,
    NEEDS.topdown,
    { plugin: 'metric', type: 'gauge', scope, names: ['frontend_stalled_cpus'] },
  );
  add(
    'lowest IPC',
    'Compare those that run the same program, and check in the host view that they are busy.',
    units.NoUnit,
    NEEDS.pmu,
    { plugin: 'metric', type: 'gauge', scope, names: ['ipc'] },
  );
  add(
    'p99 of $source loads',
    'Look for a program that streams through memory on the same socket.',
    CYCLES,
    NEEDS.pebs,
    { plugin: 'memload', type: 'latency', subject: '$source', scope, names: ['p99_cycles'] },
  );
  add(
    'slow $task tasks',
    'Tasks over SlowMs in an interval. Run `cpustall report --since` on the first host.',
    units.Short,
    NEEDS.tasks,
    { plugin: 'task', type: 'count', subject: '$task', scope, names: ['slow_samples'] },
  );
  if (scope === EACH) {
    add(
      'busy CPUs',
      'The largest users of CPU time. Start with one that is also high in another table.',
      CPUS,
      NEEDS.counters,
      { plugin: 'metric', type: 'gauge', scope, names: ['busy_cpus'] },
    );
  } else {
    add(
      'p90 of the probe',
      'Among hosts of one kind, an outlier has a busy neighbour or slower memory: move work off it.',
      units.Nanoseconds,
      NEEDS.probe,
      { plugin: 'probe', type: 'latency', subject: EACH, names: ['p90_ns'] },
    );
  }
}

function code(page: Page, store: Store): void {
  page.row('Where in the code, and how is cpustall?');
  page.ranking(
    {
      title: 'Functions by their own share: $event',
      description:
        `A function has one name on every host. ${store.notes.fleetProfile} Tuning the first ones ` +
        'saves the most.',
      unit: units.Percent,
      needs: NEEDS.stacks,
      width: 24,
    },
    store.profile('function_self', 'fleet'),
  );
  const health = { plugin: 'health', type: 'gauge', scope: 'all' };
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
    store.total({
      ...health,
      names: ['counters', 'topdown', 'memloads', 'probe', 'stacks', 'tasks'],
    }),
  );
  page.ranking(
    {
      title: "Hosts: cpustall's CPU use",
      description:
        'Of one CPU, over the time range. To spend less on a host, lower its MaxCpuPercent.',
      unit: units.Percent,
      needs: NEEDS.plugin,
      width: 12,
    },
    store.worst({ ...health, names: ['cpu_percent'] }, 'top'),
  );
}

export function fleetDashboard(store: Store): Dashboard {
  const page = new Page(store, 'fleet', 'Latency over all hosts, and the worst hosts and cgroups');
  page.subjectVariables();
  latency(page, store);
  worst(page, store, 'Hosts', 'all');
  worst(page, store, 'Cgroups', EACH);
  code(page, store);
  return page.build();
}
