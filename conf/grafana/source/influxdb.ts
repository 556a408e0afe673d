// InfluxQL over what either input of influxdb/influxdb.conf stores.
import {
  EACH,
  PERCENTILES,
  ROWS,
  bounds,
  bySubject,
  profileScope,
  rawQuery,
  renameColumns,
  seriesToRows,
} from './store';
import type { Histogram, Hosts, Query, Series, Store } from './store';

const STEP = 'time($__interval)';

/** The collectd input appends _value to a measurement's name. */
function measurement(plugin: string): string {
  return `/^cpustall_${plugin}(_value)?$/`;
}

function instanceIs({ subject, scope }: Series): string | false {
  if (!scope) {
    return false;
  }
  if (subject !== EACH && scope !== EACH) {
    return `"instance" = '${subject ? `${subject}-` : ''}${scope}'`;
  }
  const start = subject ? `${subject === EACH ? '[^-]+' : subject}-` : '';
  return `"instance" =~ /^${start}${scope === EACH ? 'cgroup-.+' : scope}$/`;
}

function conditions(series: Series, hosts: Hosts): string {
  return [
    hosts === 'host' && `"host" = '$host'`,
    instanceIs(series),
    `"type" = '${series.type}'`,
    series.names && `"type_instance" =~ /^(${series.names.join('|')})$/`,
  ]
    .filter(Boolean)
    .join(' AND ');
}

function from(series: Series, hosts: Hosts): string {
  return `FROM ${measurement(series.plugin)} WHERE ${conditions(series, hosts)} AND $timeFilter`;
}

function bins({ plugin, subject }: Histogram): Series {
  return { plugin, subject, type: 'bucket', scope: plugin === 'probe' ? undefined : 'all' };
}

function timeSeries(query: string, alias: string): Query {
  return rawQuery({ rawQuery: true, resultFormat: 'time_series', query, alias });
}

function sumOfHosts(series: Series, hosts: Hosts, fill: 'null' | '0'): Query {
  return timeSeries(
    `SELECT sum("each") FROM (SELECT mean("value") AS "each" ${from(series, hosts)} ` +
      `GROUP BY ${STEP}, "host", "type_instance" fill(none)) WHERE $timeFilter ` +
      `GROUP BY ${STEP}, "type_instance" fill(${fill})`,
    '$tag_type_instance',
  );
}

/** InfluxQL has no quantile of a histogram and no arithmetic across tags. So each bin becomes a
 * column, and a percentile is the first bound plus the step to the next from every bound that has
 * too small a share at or below it. ceil() of a difference of shares is that test, as 1 or 0. */
function percentiles(histogram: Histogram): Query {
  const names = [...bounds(histogram), 'inf'];
  const limits = bounds(histogram).map(Number);
  limits.push(2 * limits[limits.length - 1]);
  const columns = names.map((_, index) => `b${index}`);
  const upTo = (index: number): string => columns.slice(0, index + 1).join('+');

  const pivot = names.map(
    (name, index) =>
      `(SELECT sum("value") AS b${index} ${from({ ...bins(histogram), names: [name] }, 'fleet')} ` +
      `GROUP BY ${STEP} fill(0))`,
  );
  const joined =
    `SELECT ${columns.map((column) => `sum(${column}) AS ${column}`).join(', ')} ` +
    `FROM ${pivot.join(', ')} WHERE $timeFilter GROUP BY ${STEP} fill(0)`;
  const cumulative = `SELECT ${columns.map((_, index) => `${upTo(index)} AS c${index}`).join(', ')} FROM (${joined})`;
  const total = `c${names.length - 1}`;
  const results = PERCENTILES.map((percent) => {
    const steps = limits
      .slice(1)
      .map((limit, index) => `${limit - limits[index]}*ceil(${percent / 100}-c${index}/${total})`);
    return `${limits[0]}+${steps.join('+')} AS p${percent}`;
  });
  return timeSeries(
    `SELECT ${results.join(', ')} FROM (${cumulative}) WHERE ${total} > 0 AND $timeFilter`,
    '$col',
  );
}

export const influxdb: Store = {
  type: 'influxdb',
  title: 'InfluxDB',
  notes: {
    percentiles: 'The value is the upper bound of its bucket.',
    fleetProfile:
      'InfluxQL cannot weigh hosts by their load, so this adds up their shares: 100% is all of ' +
      'one host, busy or idle.',
  },
  settings: [],

  hosts: () => ({ query: `SHOW TAG VALUES FROM ${measurement('health')} WITH KEY = "host"` }),
  scopes: () => ({
    query:
      `SHOW TAG VALUES FROM ${measurement('(health|metric|events|stack|task)')} WITH KEY = "instance" ` +
      `WHERE "host" = '$host'`,
    regex: '/(?:^|-)((?:socket|cpu)-\\d+|cgroup-\\w+|all)$/',
  }),
  subjects: (series, hosts) => ({
    query:
      `SHOW TAG VALUES FROM ${measurement(series.plugin)} WITH KEY = "instance" ` +
      `WHERE ${conditions(series, hosts)}`,
    regex: '/^(\\w+)-all$/',
  }),

  lines(series) {
    const value =
      series.type === 'derive' ? 'non_negative_derivative(max("value"), 1s)' : 'mean("value")';
    const name =
      series.subject === EACH ? '$tag_instance $tag_type_instance' : '$tag_type_instance';
    return timeSeries(
      `SELECT ${value} ${from(series, 'host')} GROUP BY ${STEP}, "instance", "type_instance"`,
      bySubject(series) ? '$tag_instance' : name,
    );
  },

  total: (series) => sumOfHosts(series, 'fleet', 'null'),

  buckets: (histogram, hosts) =>
    timeSeries(
      `SELECT sum("value") ${from(bins(histogram), hosts)} GROUP BY ${STEP}, "type_instance"`,
      '$tag_type_instance',
    ),

  percentiles: (histogram) => [percentiles(histogram)],

  // The steps in which a name is outside the top count as 0, or a brief entry would loom large.
  // Grafana takes the mean, because InfluxDB 1.6 repeats a subquery's filled steps under one.
  profile(plugin, hosts) {
    const series = { plugin, type: 'percent', subject: '$event', scope: profileScope(hosts) };
    return {
      query: sumOfHosts(series, hosts, '0'),
      transformations: [
        ...seriesToRows('mean', 'name'),
        { id: 'sortBy', options: { sort: [{ field: 'Value', desc: true }] } },
        { id: 'limit', options: { limitField: ROWS } },
      ],
    };
  },

  worst(series, end) {
    const tags = series.subject === EACH || series.scope === EACH ? '"host", "instance"' : '"host"';
    const means = `SELECT mean("value") AS "each" ${from(series, 'fleet')} GROUP BY ${tags}`;
    const query = `SELECT ${end}("each", ${tags}, ${ROWS}) AS "Value" FROM (${means}) WHERE $timeFilter`;
    return {
      query: rawQuery({ rawQuery: true, resultFormat: 'table', query }),
      transformations: [renameColumns({})],
    };
  },
};
