// One host, from top to bottom: what holds it back, which service, which function, and details.
import type { Dashboard } from '@grafana/grafana-foundation-sdk/dashboard';
import * as units from '@grafana/grafana-foundation-sdk/units';
import { MEASURES, SHARE } from './measures';
import { bandwidth, loads, probe, stalls } from './host_hardware';
import { plugin } from './host_health';
import { CPUS, NEEDS, Page, THREADS } from './panels';
import { EACH, health } from './store';
import type { Profile, Series, Store } from './store';

function tiles(page: Page, store: Store): void {
  page.tile(
    {
      title: 'cpustall sends',
      description: 'If it sends nothing, every panel is empty. Run `cpustall doctor` on the host.',
      unit: 'suffix: series',
      needs: 'nothing',
    },
    { title: 'Series', unit: units.NoUnit, decimals: 0 },
    store.lines(health('series')),
  );
  for (const [title, measure, unit, needs] of [
    ['Running on', MEASURES.cpus, CPUS, 'no data'],
    ['Waits for a CPU', MEASURES.cpuPressure, units.Percent, 'no data'],
    ['Waits for I/O', MEASURES.ioPressure, units.Percent, 'no data'],
    ['Waits for memory', MEASURES.memoryPressure, units.Percent, 'no data'],
    ['Waits for a mutex', MEASURES.mutex, THREADS, 'no data'],
    ['Frontend stalls', MEASURES.frontend, units.Percent, 'no PMU data'],
    ['Backend stalls', MEASURES.backend, units.Percent, 'no PMU data'],
  ] as const) {
    const description = `${measure.reading} It is the mean of the last five minutes, or of a range that you zoom in on.`;
    page.tile(
      { title, description, unit, needs },
      measure,
      store.lines({ ...measure.series, scope: '$scope' }),
    );
  }
}

function overview(page: Page, store: Store): void {
  const size = { width: 6, height: 7 };
  page.row('Is it running, waiting or stalling?');
  tiles(page, store);
  page.lines(
    {
      ...size,
      title: 'Running: CPUs by service',
      description:
        'The whole target, as all, and each Cgroup scope. If one rises, choose it as Service and ' +
        'read the functions below. A fall may be a quota or a lock: see the next two graphs.',
      unit: units.Short,
      needs: NEEDS.counters,
    },
    store.byScope(MEASURES.cpus.series),
  );
  page.lines(
    {
      ...size,
      title: 'Waiting: pressure',
      description:
        'The share of time in which some threads, or all of them (full), were held back. ' +
        'throttled: raise the CPU quota. cpu_some without it: a neighbour has the CPUs. steal: ' +
        'the hypervisor has them.',
      unit: units.Percent,
      needs: NEEDS.pressure,
    },
    store.lines({ plugin: 'pressure', type: 'percent', scope: '$scope' }),
  );
  page.lines(
    {
      ...size,
      title: 'Waiting: threads',
      description:
        'The mean number for each reason; mutex is a part of lock. Threads that wait for work are ' +
        'among them, so look for a change, and then at the functions that wait.',
      unit: units.Short,
      needs: NEEDS.waits,
    },
    store.lines({ plugin: 'wait', type: 'gauge', scope: '$scope' }),
  );
  page.lines(
    {
      ...size,
      title: 'Stalling: latency of memory',
      description:
        "The p90 of the plugin's own timed loads from each node, which needs no PMU. When it " +
        'rises, every program on the host stalls for longer at each cache miss.',
      unit: units.Nanoseconds,
      needs: NEEDS.probe,
    },
    store.lines(MEASURES.probe.series),
  );
}

function services(page: Page, store: Store): void {
  const { cpus, cpuPressure, throttled, ioPressure, memoryPressure, mutex, disk } = MEASURES;
  const measures = [
    cpus,
    cpuPressure,
    throttled,
    ioPressure,
    memoryPressure,
    mutex,
    disk,
    MEASURES.frontend,
    MEASURES.backend,
  ];
  const columns = measures.map(({ title, series }) => ({
    title,
    series: { ...series, scope: EACH },
  }));
  page.row('Which service?');
  page.table(
    {
      title: 'Services',
      description:
        'Means over the time range, so zoom in on an incident. A figure is red over the limit of ' +
        'its alert. Click a heading to sort, and a service to narrow the page to it.',
      needs: NEEDS.cgroups,
      width: 24,
      height: 8,
    },
    store.services(columns),
    measures,
  );
}

function functions(page: Page, store: Store): void {
  const kinds = [
    {
      event: 'cpu',
      state: 'Running',
      verb: 'run',
      column: 'CPUs',
      unit: CPUS,
      what: 'The CPUs that each function itself keeps busy.',
    },
    {
      event: 'wait',
      state: 'Waiting',
      verb: 'wait',
      column: 'Threads',
      unit: THREADS,
      what: 'The threads that wait in each function.',
    },
  ] as const;
  page.row('Which function?');
  for (const { event, state, unit, what } of kinds) {
    const description = `${what} A band that widens shows what changed, and when.`;
    page.functionLines(
      { title: `${state} functions over time`, description, unit, needs: NEEDS.stacks, width: 12 },
      store.functionLines(event),
    );
  }
  for (const { event, verb, column, what } of kinds) {
    const description =
      `${what} It is the mean over the time range; other is all that is outside the top list. ` +
      '`cpustall stack HASH` prints a full name.';
    page.table(
      { title: `Functions that ${verb}`, description, needs: NEEDS.stacks, width: 12 },
      store.functions(event, column),
      [{ title: column, unit: units.NoUnit, decimals: 3 }],
    );
  }
}

function flameGraphs(page: Page): void {
  const description =
    'Whole stacks of this host and service, over the time range. A profile covers a minute, and ' +
    'arrives about a minute late.';
  page.collapsedRow('Flame graphs (needs Pyroscope)');
  page.flameGraph({ title: 'Flame graph of CPU time', description }, 'cpu');
  page.flameGraph({ title: 'Flame graph of waits', description }, 'wait');
}

function stacks(page: Page, store: Store): void {
  const add = (title: string, profile: Profile, width: number, description: string): void =>
    page.table(
      { title, description, needs: NEEDS.stacks, width },
      store.profile(profile, 'host', SHARE.title),
      [SHARE],
    );
  page.collapsedRow('Which callers and stacks, for any event?');
  add(
    'Functions by their own share of $event samples',
    'function_self',
    12,
    'The share of samples in the function itself, over the time range. Zoom in on an incident ' +
      'to see what ran then. `cpustall stack HASH` prints the full name.',
  );
  add(
    'Functions and their callees by share of $event samples',
    'function_total',
    12,
    'The share of samples with the function anywhere on the stack, so these add up to more ' +
      'than 100%. Look for the innermost one that could be called less often.',
  );
  add(
    'Stacks by share of $event samples',
    'stack',
    24,
    'The innermost frames of the hottest stacks, outer first. `cpustall stack HASH` prints a ' +
      'whole one.',
  );
}

function scheduler(page: Page, store: Store): void {
  page.collapsedRow('What does the scheduler do?');
  page.lines(
    {
      title: 'Run-queue delay',
      description:
        'The mean time from being ready to getting a CPU. A request pays it each time that one of ' +
        'its threads wakes. If it rises, see the pressure for the cause.',
      unit: units.Nanoseconds,
      needs: NEEDS.waits,
      width: 12,
    },
    store.lines({ plugin: 'wait', type: 'latency', scope: '$scope' }),
  );
  page.lines(
    {
      title: 'Switches, migrations and faults',
      description:
        'Each leaves caches and TLBs cold. If one rises with latency, try fewer threads, CPU ' +
        'affinity or an allocator that keeps its pages.',
      unit: units.CountsPerSecond,
      needs: NEEDS.counters,
      width: 12,
    },
    store.lines({
      plugin: 'events',
      type: 'derive',
      scope: '$part',
      names: ['context_switches', 'cpu_migrations', 'page_faults'],
    }),
  );
}

function tasks(page: Page, store: Store): void {
  const series: Series = { plugin: 'task', type: 'latency', scope: '$scope' };
  page.collapsedRow('How slow are tasks? (needs ITT)');
  page.heatmap(
    {
      title: 'Latency of task $task on the whole host',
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
      title: 'Percentiles of task $task',
      description:
        'p99 needs 100 tasks in an interval. If these rise and the stalls do not, the task ' +
        'waits off the CPU: see the functions that wait.',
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

export function hostDashboard(store: Store): Dashboard {
  const page = new Page(
    store,
    'host',
    'Whether one host runs, waits or stalls, in which service and function',
  );
  page.variable('host', 'Host', store.hosts());
  page.variable('scope', 'Service', store.scopes(), 'all');
  page.variable('part', 'Counters of', store.parts(), 'all');
  page.subjectVariables();
  const sections = [
    overview,
    services,
    functions,
    flameGraphs,
    stacks,
    scheduler,
    tasks,
    stalls,
    bandwidth,
    loads,
    probe,
    plugin,
  ];
  for (const section of sections) {
    section(page, store);
  }
  return page.build();
}
