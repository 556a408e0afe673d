// PromQL over the names and labels that prometheus/prometheus.yml makes, and the series
// that cpustall-rules.yml records.
import { DataqueryBuilder, PromQueryFormat } from '@grafana/grafana-foundation-sdk/prometheus';
import {
  EACH,
  LINES,
  PERCENTILES,
  ROWS,
  SIGNAL_OFF,
  SOCKETS,
  bySubject,
  health,
  isDerive,
  organize,
  queryName,
  shares,
} from './store';
import type { Histogram, Hosts, Rows, Series, Store } from './store';

const SCOPE_PATTERNS: Record<string, string> = { [EACH]: 'cgroup-.+', [SOCKETS]: 'all|socket-.+' };
const ALL_AND_CGROUPS = 'scope=~"all|cgroup-.+"';

function subjectLabel(plugin: string): string {
  const labels: Record<string, string> = { memload: 'source', task: 'task', probe: 'node' };
  return labels[plugin] ?? 'event';
}

function metric(series: Series): string {
  const suffixes: Record<string, string> = {
    gauge: '',
    derive: '_total',
    total_bytes: '_bytes_total',
    count: `_${series.names?.[0]}`,
  };
  return `cpustall_${series.plugin}${suffixes[series.type] ?? `_${series.type}`}`;
}

function select(series: Series, hosts: Hosts, name = metric(series), more = ''): string {
  const { subject, scope, names } = series;
  const matchers = [
    hosts === 'host' && 'instance="$host"',
    subject && subject !== EACH && `${subjectLabel(series.plugin)}="${subject}"`,
    scope && (scope in SCOPE_PATTERNS ? `scope=~"${SCOPE_PATTERNS[scope]}"` : `scope="${scope}"`),
    names && series.type !== 'count' && `type=~"${names.join('|')}"`,
    more,
  ];
  return `${name}{${matchers.filter(Boolean).join(', ')}}`;
}

function mergedBuckets({ plugin, subject }: Histogram, hosts: Hosts): string {
  const series = { plugin, subject, type: 'derive', scope: plugin === 'probe' ? undefined : 'all' };
  const name = `cpustall_${plugin}_${plugin === 'memload' ? 'cycles' : 'ns'}_bucket`;
  return `sum by (le) (rate(${select(series, hosts, name)}[$__rate_interval]))`;
}

function legend(series: Series): string {
  // A count's type instance is a part of its metric's name.
  const name = series.type === 'count' ? `${series.names}` : '{{type}}';
  if (series.subject !== EACH) {
    return series.scope === SOCKETS ? `{{scope}} ${name}` : name;
  }
  const subject =
    series.plugin === 'probe' ? 'node {{node}}' : `{{${subjectLabel(series.plugin)}}}`;
  return bySubject(series) ? subject : `${subject} ${name}`;
}

function range(expression: string, legend: string): DataqueryBuilder {
  return new DataqueryBuilder().expr(expression).legendFormat(legend).range();
}

/** Adds the label path. A scope whose path is unknown has its own name there. */
function withPath(values: string, hosts: Hosts): string {
  const host = hosts === 'host' ? '{instance="$host"}' : '';
  const paths = `group by (instance, scope, path) (last_over_time(cpustall:cgroup:info${host}[$__range] @ end()))`;
  return (
    `(${values}) * on (instance, scope) group_left (path) ${paths} ` +
    `or on (instance, scope) label_replace(${values}, "path", "$1", "scope", "(.*)")`
  );
}

function mean(series: Series, hosts: Hosts, labels: string): string {
  return `max by (${labels}) (avg_over_time(${select(series, hosts)}[$__range]))`;
}

/** Every interval's share times weight, and that weight, for one event and scope. */
function recorded(series: Series, hosts: Hosts): { parts: string; whole: string } {
  return {
    parts: select(series, hosts, `cpustall:${series.plugin}:rate`),
    whole: select(series, hosts, 'cpustall:weight:rate'),
  };
}

/** The intervals in which a function is outside the top count as 0. */
function functionMeans(series: Series, labels: string, window: string): string {
  const { parts, whole } = recorded(series, 'host');
  return (
    `sum by (${labels}) (sum_over_time(${parts}[${window}])) ` +
    `/ scalar(sum(count_over_time(${whole}[${window}])))`
  );
}

function table(expressions: string[], columns: Record<string, string>): Rows {
  return {
    queries: expressions.map((expression) =>
      new DataqueryBuilder().expr(expression).format(PromQueryFormat.Table).instant(),
    ),
    transformations: [{ id: 'merge', options: {} }, organize(columns)],
  };
}

function codeTable(expression: string, kind: 'function' | 'stack', title: string): Rows {
  return table([`topk(${ROWS}, ${expression})`], {
    process: 'Process',
    [kind]: kind === 'stack' ? 'Stack' : 'Function',
    Value: title,
    hash: 'Hash',
  });
}

export const prometheus: Store = {
  type: 'prometheus',
  title: 'Prometheus',
  notes: {
    percentiles: 'The value is interpolated within its bucket.',
    fleetProfile: 'Each host counts by its weight, which for cpu is its CPU time.',
  },
  settings: [],
  profileHostLabel: 'host',

  hosts: () => ({ query: 'label_values(cpustall_health{type="series"}, instance)' }),
  scopes() {
    const names =
      '__name__=~"cpustall_(health|metric|pressure_percent|stack_samples|task_samples)"';
    const seen = `last_over_time({${names}, instance="$host", ${ALL_AND_CGROUPS}}[$__range])`;
    return {
      query: `query_result(${withPath(`group by (instance, scope) (${seen})`, 'host')})`,
      regex: '/path="(?<text>[^"]*)".*scope="(?<value>[^"]*)"/',
    };
  },
  parts: () => ({
    query:
      'label_values({__name__=~"cpustall_(health|metric|stack_samples|memload_samples)", ' +
      'instance="$host", scope=~"$scope|socket-.+|cpu-.+"}, scope)',
  }),
  subjects: (series, hosts) => ({
    query: `label_values(${select(series, hosts)}, ${subjectLabel(series.plugin)})`,
  }),

  lines(series) {
    const values = select(series, 'host');
    return range(isDerive(series) ? `rate(${values}[$__rate_interval])` : values, legend(series));
  },

  nonzero(series) {
    const values = select(series, 'host');
    const rising = `increase(${values}[$__range] @ end()) > 0`;
    return range(`rate(${values}[$__rate_interval]) and ${rising}`, '{{type}}');
  },

  latest: (series) =>
    new DataqueryBuilder()
      .expr(`max by (type) (last_over_time(${select(series, 'host')}[$__range]))`)
      .legendFormat('{{type}}')
      .instant(),

  byScope(series) {
    const values = select(series, 'host', metric(series), ALL_AND_CGROUPS);
    return range(withPath(values, 'host'), '{{path}}');
  },

  signal: (name) =>
    range(
      `max(${select(health(name), 'host')}) or ${SIGNAL_OFF} * group(${select(health('series'), 'host')})`,
      name,
    ),

  total: (series) => range(`sum by (type) (${select(series, 'fleet')})`, '{{type}}'),

  buckets: (histogram, hosts) =>
    range(mergedBuckets(histogram, hosts), '{{le}}').format(PromQueryFormat.Heatmap),

  percentiles: (histogram) =>
    PERCENTILES.map((percent) =>
      range(
        `histogram_quantile(${percent / 100}, ${mergedBuckets(histogram, 'fleet')})`,
        `p${percent}`,
      ),
    ),

  functionLines(event) {
    const series = shares('function_self', event, 'host');
    const overall = `sum_over_time(${recorded(series, 'host').parts}[$__range] @ end())`;
    const top = `topk(${LINES}, sum by (process, function) (${overall}) > 0)`;
    const means = functionMeans(series, 'process, function', '$__interval');
    return {
      queries: [range(`${means} and ${top}`, '{{process}} {{function}}')],
      transformations: [],
    };
  },

  functions(event, title) {
    const series = shares('function_self', event, 'host');
    const means = functionMeans(series, 'process, function, hash', '$__range');
    return codeTable(`${means} > 0`, 'function', title);
  },

  profile(plugin, hosts, title) {
    const { parts, whole } = recorded(shares(plugin, '$event', hosts), hosts);
    const kind = plugin === 'stack' ? 'stack' : 'function';
    const sums = `sum by (process, ${kind}, hash) (sum_over_time(${parts}[$__range]) > 0)`;
    return codeTable(`100 * ${sums} / scalar(sum(sum_over_time(${whole}[$__range])))`, kind, title);
  },

  services(columns) {
    const means = columns.map(
      ({ series }) =>
        `max by (scope, path) (${withPath(mean(series, 'host', 'instance, scope'), 'host')})`,
    );
    const titles = columns.map(({ title }, index) => [`Value #${queryName(index)}`, title]);
    return {
      ...table(means, { path: 'Service', scope: 'Scope', ...Object.fromEntries(titles) }),
      link: '${host:queryparam}&var-scope=${__data.fields.Scope}',
    };
  },

  worst({ series, title }, end) {
    const host = 'var-host=${__data.fields.Host:percentencode}';
    const worst = (means: string): string => `${end}k(${ROWS}, ${means})`;
    if (series.scope === EACH) {
      const columns = { instance: 'Host', path: 'Service', scope: 'Scope', Value: title };
      return {
        ...table([worst(withPath(mean(series, 'fleet', 'instance, scope'), 'fleet'))], columns),
        link: `${host}&var-scope=\${__data.fields.Scope}`,
      };
    }
    const labels = series.subject === EACH ? 'instance, node' : 'instance';
    return {
      ...table([worst(mean(series, 'fleet', labels))], {
        instance: 'Host',
        node: 'Node',
        Value: title,
      }),
      link: host,
    };
  },
};
