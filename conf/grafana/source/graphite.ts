// Graphite functions over the paths of collectd/write-graphite.conf.
import { TextBoxVariableBuilder } from '@grafana/grafana-foundation-sdk/dashboard';
import {
  EACH,
  PERCENTILES,
  ROWS,
  bounds,
  bySubject,
  profileScope,
  rawQuery,
  seriesToRows,
} from './store';
import type { Histogram, Hosts, Query, Ranking, Series, Store } from './store';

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

function target(expression: string): Query {
  return rawQuery({ target: expression, textEditor: true });
}

function table(expression: string, reducer: 'mean' | 'lastNotNull', column: string): Ranking {
  return { query: target(expression), transformations: seriesToRows(reducer, column) };
}

/** Graphite has no quantile of a histogram. Each bound that has too small a share at or below it
 * moves the answer on to the next bound. That is a multiplication by one of at most two ratios, so
 * it is enough to count such bounds for each ratio. */
function percentile(histogram: Histogram, percent: number): Query {
  const cumulative = (names: string[]): string =>
    path(
      { ...bucketsOf(histogram), plugin: `${histogram.plugin}_hist`, type: 'derive', names },
      'fleet',
    );
  const total = `sumSeries(${cumulative(['inf'])})`;
  const names = bounds(histogram);
  const ratios = histogram.plugin === 'task' ? [2] : [3 / 2, 4 / 3];
  const logarithms = ratios.map((ratio, turn) => {
    const those = names.filter((_, index) => index % ratios.length === turn);
    const shares = `asPercent(groupByNode(${cumulative(those)}, ${NAME}, 'sum'), ${total})`;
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

  hosts: () => ({ query: '$prefix.*' }),
  scopes: () => ({
    query: '$prefix.$host.cpustall_{health,metric,events,stack,task}.*',
    regex: '/(?:^|-)((?:socket|cpu)-\\d+|cgroup-\\w+|all)$/',
  }),
  subjects: (series, hosts) => ({ query: instancePath(series, hosts), regex: '/^(\\w+)-all$/' }),

  lines(series) {
    const nodes = series.subject === EACH ? [INSTANCE, NAME] : [NAME];
    const shown = bySubject(series) ? [INSTANCE] : nodes;
    return target(`aliasByNode(removeEmptySeries(${path(series, 'host')}), ${shown.join(', ')})`);
  },

  total: (series) => target(`groupByNode(${path(series, 'fleet')}, ${NAME}, 'sum')`),

  buckets: (histogram, hosts) =>
    target(`sortByName(groupByNode(${path(bucketsOf(histogram), hosts)}, ${NAME}, 'sum'))`),

  percentiles: (histogram) => PERCENTILES.map((percent) => percentile(histogram, percent)),

  // asPercent is the one function that pairs series by a node, so it multiplies here: share x weight.
  profile(plugin, hosts) {
    const where = { subject: '$event', scope: profileScope(hosts) };
    const shares = path({ ...where, plugin, type: 'percent' }, hosts);
    const weight = path({ ...where, plugin: 'stack', type: 'count', names: ['weight'] }, hosts);
    const weighted = `groupByNode(asPercent(${shares}, invert(${weight}), ${HOST}), ${NAME}, 'sum')`;
    const soFar = (values: string): string => `integral(transformNull(${values}))`;
    const overall = `divideSeries(${soFar(weighted)}, ${soFar(`scale(sumSeries(${weight}), 100)`)})`;
    const named = `aliasSub(${overall}, '^divideSeries.integral.transformNull.([^,]+),.*', '\\1')`;
    return table(`currentAbove(highestCurrent(${named}, ${ROWS}), 0)`, 'lastNotNull', 'name');
  },

  worst(series, end) {
    const many = series.subject === EACH || series.scope === EACH;
    const present = `removeEmptySeries(${path(series, 'fleet')})`;
    const chosen = `${end === 'top' ? 'highest' : 'lowest'}Average(${present}, ${ROWS})`;
    const nodes = many ? [HOST, INSTANCE] : [HOST];
    return table(`aliasByNode(${chosen}, ${nodes.join(', ')})`, 'mean', many ? 'name' : 'host');
  },
};
