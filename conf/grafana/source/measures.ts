// The figures by which hosts and services are compared. A limit is that of the shipped alert.
import * as units from '@grafana/grafana-foundation-sdk/units';
import { CYCLES, NEEDS } from './panels';
import { EACH } from './store';
import type { Column } from './store';
import type { Figure } from './tables';

/** Its series has no scope yet. */
export interface Measure extends Figure, Column {
  /** How to read it, and what to try. */
  reading: string;
  needs: string;
  worstIsLowest?: boolean;
}

export const SHARE: Figure = { title: 'Share', unit: units.Percent, decimals: 1 };

function pressure(title: string, name: string, limit: number, reading: string): Measure {
  const series = { plugin: 'pressure', type: 'percent', names: [name] };
  return { ...SHARE, title, limit, series, reading, needs: NEEDS.pressure };
}

function topdown(title: string, name: string, reading: string): Measure {
  const series = { plugin: 'topdown', type: 'percent', names: [name] };
  return { ...SHARE, title, series, reading, needs: NEEDS.topdown };
}

function gauge(
  title: string,
  plugin: string,
  name: string,
  needs: string,
  reading: string,
): Measure {
  const series = { plugin, type: 'gauge', names: [name] };
  return { title, unit: units.NoUnit, decimals: 2, series, reading, needs };
}

export const MEASURES = {
  cpus: gauge(
    'CPUs',
    'metric',
    'busy_cpus',
    NEEDS.counters,
    "The CPUs' worth of time spent running. If it has risen, see which function did.",
  ),
  cpuPressure: pressure(
    'CPU pressure',
    'cpu_some',
    40,
    'The share of time in which a thread waited for a CPU. Unless it is throttled, a neighbour has them.',
  ),
  throttled: {
    ...pressure(
      'Throttled',
      'throttled',
      25,
      'The share of the periods of a CPU quota in which the quota ran out. Raise it, or use less.',
    ),
    needs: 'No cgroup has run under a CPU quota',
  },
  ioPressure: pressure(
    'I/O pressure',
    'io_full',
    30,
    'The share of time in which threads waited for I/O and none ran. See the functions that wait.',
  ),
  memoryPressure: pressure(
    'Memory pressure',
    'memory_full',
    10,
    'The share of time in which threads reclaimed memory and none ran. Look for a limit or a leak.',
  ),
  mutex: gauge(
    'Mutex waiters',
    'wait',
    'mutex',
    NEEDS.waits,
    'The threads that wait for a mutex. The host view has the functions that ask for it.',
  ),
  disk: gauge(
    'Disk waiters',
    'wait',
    'disk',
    NEEDS.waits,
    'The threads that wait for the disk. If many services of one host do, suspect its device.',
  ),
  frontend: topdown(
    'Frontend bound',
    'frontend_bound',
    'The share of pipeline slots that waited for instructions. It is high on an idle host too.',
  ),
  backend: topdown(
    'Backend bound',
    'backend_bound',
    'The share of pipeline slots that waited for memory or for execution units. Level 2 tells which.',
  ),
  frontendCpus: gauge(
    'CPUs lost in the frontend',
    'metric',
    'frontend_stalled_cpus',
    NEEDS.topdown,
    'Share times load, so the idle stay out of it. Better code layout pays most on these.',
  ),
  ipc: {
    ...gauge(
      'IPC',
      'metric',
      'ipc',
      NEEDS.pmu,
      'Instructions a cycle, the lowest first. Compare those that run the same program, and check that they are busy.',
    ),
    worstIsLowest: true,
  },
  loads: {
    title: 'Load p99',
    unit: CYCLES,
    decimals: 0,
    series: { plugin: 'memload', type: 'latency', subject: '$source', names: ['p99_cycles'] },
    reading:
      'Of the loads chosen under "Loads from". Look for a program that streams through memory on the same socket.',
    needs: NEEDS.pebs,
  },
  slowTasks: {
    title: 'Slow tasks',
    unit: units.Short,
    decimals: 1,
    series: { plugin: 'task', type: 'count', subject: '$task', names: ['slow_samples'] },
    reading:
      'How many of the chosen Task took over SlowMs in an interval. Run `cpustall report --since` on the first host.',
    needs: NEEDS.tasks,
  },
  probe: {
    title: 'Probe p90',
    unit: units.Nanoseconds,
    decimals: 0,
    limit: 768,
    series: { plugin: 'probe', type: 'latency', subject: EACH, names: ['p90_ns'] },
    reading:
      'Among hosts of one kind, an outlier has a busy neighbour or slower memory: move work off it.',
    needs: NEEDS.probe,
  },
} satisfies Record<string, Measure>;
