// InfluxQL over what either input of influxdb/influxdb.conf stores.
import {
  EACH,
  PERCENTILES,
  ROWS,
  SIGNAL_OFF,
  SOCKETS,
  bounds,
  bySubject,
  health,
  isDerive,
  organize,
  rawQuery,
  seriesToRows,
  shares,
  weightOf,
} from './store';
import type {
  Data,
  Histogram,
  Hosts,
  Query,
  Series,
  Store,
  TimedEvent,
  Transformation,
} from './store';

const STEP = 'time($__interval)';
// Some versions of Grafana escape the dots of a plain $host, as if it were in a pattern.
const THIS_HOST = `"host" = '\${host:raw}'`;

/** The collectd input appends _value to a measurement's name. */
function measurement(plugin: string): string {
  return `/^cpustall_${plugin}(_value)?$/`;
}

function instanceIs({ subject, scope }: Series): string | false {
  if (!scope) {
    return false;
  }
  if (scope === SOCKETS) {
    return '"instance" =~ /^(all|socket-.+)$/';
  }
  if (subject !== EACH && scope !== EACH) {
    return `"instance" = '${subject ? `${subject}-` : ''}${scope}'`;
  }
  const start = subject ? `${subject === EACH ? '[^-]+' : subject}-` : '';
  return `"instance" =~ /^${start}${scope === EACH ? 'cgroup-.+' : scope}$/`;
}

function conditions(series: Series, hosts: Hosts): string {
  return [
    hosts === 'host' && THIS_HOST,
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

function table(query: string): Query {
  return rawQuery({ rawQuery: true, resultFormat: 'table', query });
}

function scopesOfHost(plugins: string): string {
  return `SHOW TAG VALUES FROM ${measurement(plugins)} WITH KEY = "instance" WHERE ${THIS_HOST}`;
}

/** Grafana takes the means, because InfluxDB 1.6 repeats a subquery's filled steps under one. */
function highestMeans(title: string): Transformation[] {
  return [
    ...seriesToRows('mean', 'Name', title),
    { id: 'sortBy', options: { sort: [{ field: title, desc: true }] } },
    { id: 'limit', options: { limitField: ROWS } },
  ];
}

function sumOfHosts(series: Series, hosts: Hosts, fill: 'null' | '0'): Query {
  return timeSeries(
    `SELECT sum("each") FROM (SELECT mean("value") AS "each" ${from(series, hosts)} ` +
      `GROUP BY ${STEP}, "host", "type_instance" fill(none)) WHERE $timeFilter ` +
      `GROUP BY ${STEP}, "type_instance" fill(${fill})`,
    '$tag_type_instance',
  );
}

/** InfluxQL has no arithmetic across tags, so Grafana multiplies each share by the weight. */
function functionLines(event: TimedEvent): Data {
  const series = shares('function_self', event, 'host');
  const weight = `SELECT mean("value") / 100 ${from(weightOf(series), 'host')} GROUP BY ${STEP}`;
  const binary = {
    left: { matcher: { id: 'byType', options: 'number' } },
    operator: '*',
    right: { matcher: { id: 'byName', options: 'weight' } },
  };
  return {
    queries: [sumOfHosts(series, 'host', '0'), timeSeries(weight, 'weight')],
    transformations: [
      { id: 'calculateField', options: { mode: 'binary', binary, replaceFields: true } },
      { id: 'filterFieldsByName', options: { exclude: { pattern: '/^weight( .*)?$/' } } },
    ],
  };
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
  profileHostLabel: 'host',

  hosts: () => ({ query: `SHOW TAG VALUES FROM ${measurement('health')} WITH KEY = "host"` }),
  scopes: () => ({
    query: scopesOfHost('(health|metric|pressure|stack|task)'),
    regex: '/(?:^|-)(cgroup-\\w+|all)$/',
  }),
  parts: () => ({
    query: scopesOfHost('(health|metric|stack|memload)'),
    regex: '/(?:^|-)($scope|(?:socket|cpu)-\\d+)$/',
  }),
  subjects: (series, hosts) => ({
    query:
      `SHOW TAG VALUES FROM ${measurement(series.plugin)} WITH KEY = "instance" ` +
      `WHERE ${conditions(series, hosts)}`,
    regex: '/^(\\w+)-all$/',
  }),

  lines(series) {
    const value = isDerive(series) ? 'non_negative_derivative(max("value"), 1s)' : 'mean("value")';
    const name =
      series.subject === EACH || series.scope === SOCKETS
        ? '$tag_instance $tag_type_instance'
        : '$tag_type_instance';
    return timeSeries(
      `SELECT ${value} ${from(series, 'host')} GROUP BY ${STEP}, "instance", "type_instance"`,
      bySubject(series) ? '$tag_instance' : name,
    );
  },

  nonzero: (series) =>
    timeSeries(
      `SELECT "rate" FROM (SELECT non_negative_derivative(max("value"), 1s) AS "rate" ` +
        `${from(series, 'host')} GROUP BY ${STEP}, "type_instance") ` +
        `WHERE "rate" > 0 AND $timeFilter GROUP BY "type_instance"`,
      '$tag_type_instance',
    ),

  latest: (series) =>
    timeSeries(
      `SELECT last("value") ${from(series, 'host')} GROUP BY "type_instance"`,
      '$tag_type_instance',
    ),

  byScope: (series) =>
    timeSeries(
      `SELECT mean("value") ${from(series, 'host')} AND "instance" =~ /^(all|cgroup-.+)$/ ` +
        `GROUP BY ${STEP}, "instance"`,
      '$tag_instance',
    ),

  signal(name) {
    const latest = (value: string, of: string): string =>
      `(SELECT ${value} AS "state" ${from(health(of), 'host')} GROUP BY ${STEP} fill(none))`;
    const off = latest(`${SIGNAL_OFF} + 0 * last("value")`, 'series');
    return timeSeries(
      `SELECT max("state") FROM ${latest('last("value")', name)}, ${off} ` +
        `WHERE $timeFilter GROUP BY ${STEP}`,
      name,
    );
  },

  total: (series) => sumOfHosts(series, 'fleet', 'null'),

  buckets: (histogram, hosts) =>
    timeSeries(
      `SELECT sum("value") * 1000 / $__interval_ms ${from(bins(histogram), hosts)} ` +
        `GROUP BY ${STEP}, "type_instance"`,
      '$tag_type_instance',
    ),

  percentiles: (histogram) => [percentiles(histogram)],

  functionLines,

  functions(event, title) {
    const { queries, transformations } = functionLines(event);
    return { queries, transformations: [...transformations, ...highestMeans(title)] };
  },

  // The steps in which a name is outside the top count as 0, or a brief entry would loom large.
  profile: (plugin, hosts, title) => ({
    queries: [sumOfHosts(shares(plugin, '$event', hosts), hosts, '0')],
    transformations: highestMeans(title),
  }),

  services: (columns) => ({
    queries: columns.map(({ series, title }) =>
      table(`SELECT mean("value") AS "${title}" ${from(series, 'host')} GROUP BY "instance"`),
    ),
    transformations: [{ id: 'merge', options: {} }, organize({ instance: 'Service' })],
    link: '${host:queryparam}&var-scope=${__data.fields.Service}',
  }),

  worst({ series, title }, end) {
    const ofCgroups = series.scope === EACH;
    const tags = series.subject === EACH || ofCgroups ? '"host", "instance"' : '"host"';
    const means = `SELECT mean("value") AS "each" ${from(series, 'fleet')} GROUP BY ${tags}`;
    const scope = ofCgroups ? '&var-scope=${__data.fields.Service}' : '';
    return {
      queries: [
        table(
          `SELECT ${end}("each", ${tags}, ${ROWS}) AS "Value" FROM (${means}) WHERE $timeFilter`,
        ),
      ],
      transformations: [
        organize({ host: 'Host', instance: ofCgroups ? 'Service' : 'Node', Value: title }),
      ],
      link: `var-host=\${__data.fields.Host:percentencode}${scope}`,
      shown: { pattern: '^\\w+-(cgroup-\\w+)$', text: '$1' },
    };
  },
};
