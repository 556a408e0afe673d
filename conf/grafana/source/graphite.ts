// Graphite functions over the paths of collectd/write-graphite.conf.
import { TextBoxVariableBuilder } from '@grafana/grafana-foundation-sdk/dashboard';
import {
  EACH,
  LINES,
  PERCENTILES,
  ROWS,
  SIGNAL_OFF,
  SOCKETS,
  bounds,
  bySubject,
  health,
  organize,
  queryName,
  rawQuery,
  seriesToRows,
  shares,
  weightOf,
} from './store';
import type { Histogram, Hosts, Query, Rows, Series, Store, TimedEvent } from './store';

// Nodes count from the end, so that the prefix may have any number of them.
const HOST = -5;
const INSTANCE = -3;
const NAME = -1;

function instancePath({ plugin, subject, scope }: Series, hosts: Hosts): string {
  const instance = [subject, scope === EACH ? 'cgroup-*' : scope].filter(Boolean).join('-');
  return `$prefix.${hosts === 'host' ? '$host' : '*'}.cpustall_${plugin}.${instance}`;
}

function path(series: Series, hosts: Hosts): string {
  const names = series.names ?? ['*'];
  const name = names.length === 1 ? names[0] : `{${names.join(',')}}`;
  return `${instancePath(series, hosts)}.${series.type}.${name}`;
}

function bucketsOf({ plugin, subject }: Histogram): Series {
  return plugin === 'probe'
    ? { plugin, type: 'bucket', subject: EACH }
    : { plugin, type: 'bucket', subject, scope: 'all' };
}

function cumulative(histogram: Histogram, names: string[], hosts: Hosts): string {
  const plugin = `${histogram.plugin}_hist`;
  return path({ ...bucketsOf(histogram), plugin, type: 'derive', names }, hosts);
}

function target(expression: string): Query {
  return rawQuery({ target: expression, textEditor: true });
}

function table(
  expression: string,
  reducer: 'mean' | 'lastNotNull',
  column: string,
  title: string,
): Rows {
  return { queries: [target(expression)], transformations: seriesToRows(reducer, column, title) };
}

/** 100 x share x weight. asPercent is the one function that pairs series by a node. */
function weighted(series: Series, hosts: Hosts): string {
  const inverse = `invert(${path(weightOf(series), hosts)})`;
  return `groupByNode(asPercent(${path(series, hosts)}, ${inverse}, ${HOST}), ${NAME}, 'sum')`;
}

/** The intervals in which a function is outside the top count as 0. */
function topFunctions(event: TimedEvent, count: number): string {
  const series = shares('function_self', event, 'host');
  const filled = `transformNull(${weighted(series, 'host')}, 0, ${path(weightOf(series), 'host')})`;
  const top = `maximumAbove(highestAverage(scale(${filled}, 0.0001), ${count}), 0)`;
  return `aliasSub(${top}, '^scale.transformNull.([^,]+),.*', '\\1')`;
}

/** Graphite has no quantile of a histogram. Each bound that has too small a share at or below it
 * moves the answer on to the next bound. That is a multiplication by one of at most two ratios, so
 * it is enough to count such bounds for each ratio. */
function percentile(histogram: Histogram, percent: number): Query {
  const total = `sumSeries(${cumulative(histogram, ['inf'], 'fleet')})`;
  const names = bounds(histogram);
  const ratios = histogram.plugin === 'task' ? [2] : [3 / 2, 4 / 3];
  const logarithms = ratios.map((ratio, turn) => {
    const those = names.filter((_, index) => index % ratios.length === turn);
    const shares = `asPercent(groupByNode(${cumulative(histogram, those, 'fleet')}, ${NAME}, 'sum'), ${total})`;
    const tooSmall = `isNonNull(removeAboveValue(${shares}, ${percent - 1e-6}))`;
    return `scale(sumSeries(${tooSmall}), ${Math.log(ratio).toFixed(15)})`;
  });
  const bound = `scale(exp(sumSeries(${logarithms.join(', ')})), ${Number(names[0])})`;
  const oneIfSampled = `divideSeries(${total}, ${total})`;
  return target(`alias(round(multiplySeries(${bound}, ${oneIfSampled})), 'p${percent}')`);
}

export const graphite: Store = {
  type: 'graphite',
  title: 'Graphite',
  notes: {
    percentiles: 'The value is the upper bound of its bucket.',
    fleetProfile: 'Each host counts by its weight, which for cpu is its CPU time.',
  },
  settings: [
    new TextBoxVariableBuilder('prefix')
      .label('Prefix')
      .description('The Prefix of write_graphite, without its last dot')
      .defaultValue('collectd')
      .current({ text: 'collectd', value: 'collectd' }),
  ],
  profileHostLabel: 'graphite_host',

  hosts: () => ({ query: '$prefix.*' }),
  scopes: () => ({
    query: '$prefix.$host.cpustall_{health,metric,pressure,stack,task}.*',
    regex: '/(?:^|-)(cgroup-\\w+|all)$/',
  }),
  parts: () => ({
    query: '$prefix.$host.cpustall_{health,metric,stack,memload}.*',
    regex: '/(?:^|-)($scope|(?:socket|cpu)-\\d+)$/',
  }),
  subjects: (series, hosts) => ({ query: instancePath(series, hosts), regex: '/^(\\w+)-all$/' }),

  lines(series) {
    const nodes = series.subject === EACH || series.scope === SOCKETS ? [INSTANCE, NAME] : [NAME];
    const shown = bySubject(series) ? [INSTANCE] : nodes;
    return target(`aliasByNode(removeEmptySeries(${path(series, 'host')}), ${shown.join(', ')})`);
  },

  nonzero: (series) => target(`aliasByNode(maximumAbove(${path(series, 'host')}, 0), ${NAME})`),

  latest: (series) =>
    target(
      `aliasByNode(consolidateBy(removeEmptySeries(${path(series, 'host')}), 'last'), ${NAME})`,
    ),

  byScope(series) {
    const values = path({ ...series, scope: '{all,cgroup-*}' }, 'host');
    return target(`aliasByNode(removeEmptySeries(${values}), ${INSTANCE})`);
  },

  signal(name) {
    const off = `offset(scale(${path(health('series'), 'host')}, 0), ${SIGNAL_OFF})`;
    return target(`alias(maxSeries(${path(health(name), 'host')}, ${off}), '${name}')`);
  },

  total: (series) => target(`groupByNode(${path(series, 'fleet')}, ${NAME}, 'sum')`),

  // The bins are sent for each interval and their total for each second, which gives the interval.
  buckets(histogram, hosts) {
    const bins = path(bucketsOf(histogram), hosts);
    const seconds = `divideSeries(sumSeries(${bins}), sumSeries(${cumulative(histogram, ['inf'], hosts)}))`;
    const rates = `divideSeries(groupByNode(${bins}, ${NAME}, 'sum'), ${seconds})`;
    return target(`sortByName(aliasSub(${rates}, '^divideSeries.([^,]+),.*', '\\1'))`);
  },

  percentiles: (histogram) => PERCENTILES.map((percent) => percentile(histogram, percent)),

  functionLines: (event) => ({
    queries: [target(topFunctions(event, LINES))],
    transformations: [],
  }),

  functions: (event, title) => table(topFunctions(event, ROWS), 'mean', 'Name', title),

  profile(plugin, hosts, title) {
    const series = shares(plugin, '$event', hosts);
    const whole = `scale(sumSeries(${path(weightOf(series), hosts)}), 100)`;
    const soFar = (values: string): string => `integral(transformNull(${values}))`;
    const overall = `divideSeries(${soFar(weighted(series, hosts))}, ${soFar(whole)})`;
    const named = `aliasSub(${overall}, '^divideSeries.integral.transformNull.([^,]+),.*', '\\1')`;
    const top = `currentAbove(highestCurrent(${named}, ${ROWS}), 0)`;
    return table(top, 'lastNotNull', 'Name', title);
  },

  services: (columns) => ({
    queries: columns.map(({ series }) =>
      target(`aliasByNode(removeEmptySeries(${path(series, 'host')}), ${INSTANCE})`),
    ),
    transformations: [
      ...columns.flatMap(({ title }, index) => [
        {
          id: 'reduce',
          filter: { id: 'byRefId', options: queryName(index) },
          options: { mode: 'seriesToRows', reducers: ['mean'] },
        },
        { id: 'renameByRegex', options: { regex: '^Mean$', renamePattern: title } },
      ]),
      { id: 'joinByField', options: { byField: 'Field', mode: 'outerTabular' } },
      organize({
        Field: 'Service',
        ...Object.fromEntries(columns.map(({ title }) => [title, title])),
      }),
    ],
    link: '${prefix:queryparam}&${host:queryparam}&var-scope=${__value.text}',
  }),

  // A series has one name and no labels, so the name holds both of the link's variables.
  worst({ series, title }, end) {
    const present = `removeEmptySeries(${path(series, 'fleet')})`;
    const chosen = `${end === 'top' ? 'highest' : 'lowest'}Average(${present}, ${ROWS})`;
    const both = `aliasByNode(${chosen}, ${HOST}, ${INSTANCE})`;
    let named = `aliasByNode(${chosen}, ${HOST})`;
    if (series.scope === EACH) {
      named = `aliasSub(${both}, '[.].*cgroup-', '&var-scope=cgroup-')`;
    } else if (series.subject === EACH) {
      named = `aliasSub(${both}, '[.]', '&node=')`;
    }
    return {
      ...table(named, 'mean', series.scope === EACH ? 'Service' : 'Host', title),
      link: '${prefix:queryparam}&var-host=${__value.raw}',
      shown: { pattern: '^(.*)&.*=(.*)$', text: '$1 $2' },
    };
  },
};
