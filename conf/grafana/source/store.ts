// What a panel may ask for, in collectd's terms. Each store turns that into its own queries.
import type { Builder, Dataquery } from '@grafana/grafana-foundation-sdk/cog';
import type * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';

export type Query = Builder<Dataquery>;

/** Stands for every subject, or every cgroup scope. */
export const EACH = '*';

export interface Series {
  /** Without "cpustall_". */
  plugin: string;
  type: string;
  /** The source, task or event that the plugin instance starts with; EACH for the probe's nodes. */
  subject?: string;
  /** A scope, a variable, or EACH. The probe has none. */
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

/** Yields columns of names and one called Value. A column of hosts is called host. */
export interface Ranking {
  query: Query;
  transformations: dashboard.DataTransformerConfig[];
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

  hosts(): Choices;
  scopes(): Choices;
  /** The subjects that have `series` in scope all. */
  subjects(series: Series, hosts: Hosts): Choices;

  /** One line for each series of the host; derives become rates. */
  lines(series: Series): Query;
  /** The sum over hosts of each type instance. */
  total(series: Series): Query;
  buckets(histogram: Histogram, hosts: Hosts): Query;
  /** From the buckets of all hosts, merged. */
  percentiles(histogram: Histogram): Query[];
  /** The shares of $event over the dashboard's time range. */
  profile(profile: Profile, hosts: Hosts): Ranking;
  /** The hosts, or cgroups of hosts, with the highest or lowest mean of one series. */
  worst(series: Series, end: 'top' | 'bottom'): Ranking;
}

export const ROWS = 20;
export const PERCENTILES = [50, 90, 99];

export function profileScope(hosts: Hosts): string {
  return hosts === 'host' ? '$scope' : 'all';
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

export function renameColumns(names: Record<string, string>): dashboard.DataTransformerConfig {
  return { id: 'organize', options: { excludeByName: { Time: true }, renameByName: names } };
}

/** Makes a row of each time series, with its name in `column`. */
export function seriesToRows(
  reducer: 'mean' | 'lastNotNull',
  column: string,
): dashboard.DataTransformerConfig[] {
  return [
    { id: 'reduce', options: { mode: 'seriesToRows', reducers: [reducer] } },
    renameColumns({ Field: column, [reducer === 'mean' ? 'Mean' : 'Last *']: 'Value' }),
  ];
}

/** For the query types that the SDK has no builder for. */
export function rawQuery(fields: Record<string, unknown>): Query {
  return { build: () => ({ ...fields, _implementsDataqueryVariant: () => {} }) };
}
