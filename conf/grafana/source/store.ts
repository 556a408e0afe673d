// What a panel may ask for, in collectd's terms. Each store turns that into its own queries.
import type { Builder, Dataquery } from '@grafana/grafana-foundation-sdk/cog';
import type * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';

export type Query = Builder<Dataquery>;

/** Stands for every subject, or every cgroup scope. */
export const EACH = '*';
/** Stands for scope all and each socket. */
export const SOCKETS = '{all,socket-*}';

export interface Series {
  /** Without "cpustall_". */
  plugin: string;
  type: string;
  /** The source, task or event that the plugin instance starts with; EACH for the probe's nodes. */
  subject?: string;
  /** A scope, a variable, EACH or SOCKETS. The probe has none. */
  scope?: string;
  /** Type instances; all of them when absent. */
  names?: string[];
}

export interface Histogram {
  plugin: 'memload' | 'probe' | 'task';
  /** The probe's nodes are merged. */
  subject?: string;
}

export type Hosts = 'host' | 'fleet';
export type Profile = 'function_self' | 'function_total' | 'stack';
export type TimedEvent = 'cpu' | 'wait';

export type Transformation = dashboard.DataTransformerConfig;

export interface Data {
  queries: Query[];
  transformations: Transformation[];
}

/** Yields columns of values, and some of Host, Service, Scope, Node, Process, Function, Stack, Hash,
 * Name and Finding. */
export interface Rows extends Data {
  /** The variables with which a Host or Service cell opens the host view. */
  link?: string;
  /** Takes out of a Host or Service cell what is there only for the link. */
  shown?: { pattern: string; text: string };
  /** What a Finding cell shows in place of each name. */
  findings?: Record<string, string>;
}

export interface Column {
  title: string;
  series: Series;
}

export interface Choices {
  query: string;
  regex?: string;
}

export interface Store {
  type: 'prometheus' | 'influxdb' | 'graphite';
  title: string;
  /** Sentences for the descriptions of panels that this store works out in its own way. */
  notes: { percentiles: string; fleetProfile: string };
  settings: Builder<dashboard.VariableModel>[];
  /** The label of a pushed profile that spells the host as this store does. */
  profileHostLabel: string;

  hosts(): Choices;
  /** Scope all and the cgroups, which are the scopes that have pressure and stacks. */
  scopes(): Choices;
  /** $scope, then the sockets and the CPUs. */
  parts(): Choices;
  /** The subjects that have `series` in scope all. */
  subjects(series: Series, hosts: Hosts): Choices;

  /** One line for each series of the host; derives become rates. */
  lines(series: Series): Query;
  /** The same, without the lines that stay at 0. */
  nonzero(series: Series): Query;
  /** The last value of each in the time range, which a long step would skip or average. */
  latest(series: Series): Query;
  /** One line for scope all and one for each cgroup. */
  byScope(series: Series): Query;
  /** A health value; SIGNAL_OFF while the host sends others but not this one. */
  signal(name: string): Query;
  /** The sum over hosts of each type instance. */
  total(series: Series): Query;
  /** The weight that each bucket gains in a second. */
  buckets(histogram: Histogram, hosts: Hosts): Query;
  /** From the buckets of all hosts, merged. */
  percentiles(histogram: Histogram): Query[];
  /** A line for each top function of $scope, in CPUs or in threads. */
  functionLines(event: TimedEvent): Data;

  /** The means of those lines over the time range. */
  functions(event: TimedEvent, title: string): Rows;
  /** The shares of $event over the time range. */
  profile(profile: Profile, hosts: Hosts, title: string): Rows;
  /** A row of means for each cgroup of the host. */
  services(columns: Column[]): Rows;
  /** The hosts, or cgroups of hosts, with the highest or lowest mean of one series. */
  worst(column: Column, end: 'top' | 'bottom'): Rows;
}

export const SIGNAL_OFF = -1;
export const LINES = 10;
export const ROWS = 20;
export const PERCENTILES = [50, 90, 99];

export function health(...names: string[]): Series {
  return { plugin: 'health', type: 'gauge', scope: 'all', names };
}

export function shares(plugin: Profile, event: string, hosts: Hosts): Series {
  return { plugin, type: 'percent', subject: event, scope: hosts === 'host' ? '$scope' : 'all' };
}

/** What `shares` are shares of. */
export function weightOf(shares: Series): Series {
  return { ...shares, plugin: 'stack', type: 'count', names: ['weight_per_second'] };
}

/** The refId of a panel's query. */
export function queryName(index: number): string {
  return String.fromCharCode('A'.charCodeAt(0) + index);
}

export function isDerive(series: Series): boolean {
  return series.type === 'derive' || series.type === 'total_bytes';
}

/** Whether the lines of `series` differ by subject rather than by type instance. */
export function bySubject(series: Series): boolean {
  return series.subject === EACH && series.names?.length === 1;
}

/** The finite bounds in ascending order, spelt as in type instances. */
export function bounds(histogram: Histogram): string[] {
  const powers = (first: number, last: number): number[] =>
    Array.from({ length: last - first + 1 }, (_, index) => 2 ** (first + index));
  if (histogram.plugin === 'task') {
    return powers(7, 36).map((bound) => String(bound).padStart(12, '0'));
  }
  return powers(3, 14)
    .flatMap((bound) => [bound, 1.5 * bound])
    .slice(0, -1)
    .map((bound) => String(bound).padStart(6, '0'));
}

/** Renames columns and puts them in this order. */
export function organize(names: Record<string, string>): Transformation {
  const indexByName = Object.fromEntries(Object.keys(names).map((name, index) => [name, index]));
  return {
    id: 'organize',
    options: { excludeByName: { Time: true }, indexByName, renameByName: names },
  };
}

/** Makes a row of each time series, with its name in `column` and its value in `title`. */
export function seriesToRows(
  reducer: 'mean' | 'lastNotNull',
  column: string,
  title: string,
): Transformation[] {
  return [
    { id: 'reduce', options: { mode: 'seriesToRows', reducers: [reducer] } },
    organize({ Field: column, [reducer === 'mean' ? 'Mean' : 'Last *']: title }),
  ];
}

/** For the query types that the SDK has no builder for. */
export function rawQuery(fields: Record<string, unknown>): Query {
  return { build: () => ({ ...fields, _implementsDataqueryVariant: () => {} }) };
}
