// PromQL over the names and labels that prometheus/prometheus.yml makes.
import { DataqueryBuilder, PromQueryFormat } from '@grafana/grafana-foundation-sdk/prometheus';
import { EACH, PERCENTILES, ROWS, bySubject, profileScope, renameColumns } from './store';
import type { Histogram, Hosts, Ranking, Series, Store } from './store';

function subjectLabel(plugin: string): string {
  const labels: Record<string, string> = { memload: 'source', task: 'task', probe: 'node' };
  return labels[plugin] ?? 'event';
}

function metric(series: Series): string {
  const suffixes: Record<string, string> = {
    gauge: '',
    derive: '_total',
    count: `_${series.names?.[0]}`,
  };
  return `cpustall_${series.plugin}${suffixes[series.type] ?? `_${series.type}`}`;
}

function select(series: Series, hosts: Hosts, name = metric(series)): string {
  const { subject, scope, names } = series;
  const matchers = [
    hosts === 'host' && 'instance="$host"',
    subject && subject !== EACH && `${subjectLabel(series.plugin)}="${subject}"`,
    scope && (scope === EACH ? 'scope=~"cgroup-.+"' : `scope="${scope}"`),
    names && series.type !== 'count' && `type=~"${names.join('|')}"`,
  ];
  return `${name}{${matchers.filter(Boolean).join(', ')}}`;
}

function mergedBuckets({ plugin, subject }: Histogram, hosts: Hosts): string {
  const series = { plugin, subject, type: 'derive', scope: plugin === 'probe' ? undefined : 'all' };
  const name = `cpustall_${plugin}_${plugin === 'memload' ? 'cycles' : 'ns'}_bucket`;
  return `sum by (le) (rate(${select(series, hosts, name)}[$__rate_interval]))`;
}

function range(expression: string, legend: string): DataqueryBuilder {
  return new DataqueryBuilder().expr(expression).legendFormat(legend).range();
}

function table(expression: string): Ranking {
  return {
    query: new DataqueryBuilder().expr(expression).format(PromQueryFormat.Table).instant(),
    transformations: [renameColumns({ instance: 'host' })],
  };
}

export const prometheus: Store = {
  type: 'prometheus',
  title: 'Prometheus',
  notes: {
    percentiles: 'The value is interpolated within its bucket.',
    fleetProfile: 'Each host counts by its weight, which for cpu is its CPU time.',
  },
  settings: [],

  hosts: () => ({ query: 'label_values(cpustall_health{type="series"}, instance)' }),
  scopes: () => ({
    query:
      'label_values({__name__=~"cpustall_(health|metric|events_total|stack_samples|task_samples)", ' +
      'instance="$host"}, scope)',
  }),
  subjects: (series, hosts) => ({
    query: `label_values(${select(series, hosts)}, ${subjectLabel(series.plugin)})`,
  }),

  lines(series) {
    const values = select(series, 'host');
    const subject =
      series.plugin === 'probe' ? 'node {{node}}' : `{{${subjectLabel(series.plugin)}}}`;
    const name = series.subject === EACH ? `${subject} {{type}}` : '{{type}}';
    return range(
      series.type === 'derive' ? `rate(${values}[$__rate_interval])` : values,
      bySubject(series) ? subject : name,
    );
  },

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

  profile(plugin, hosts) {
    const where = { subject: '$event', scope: profileScope(hosts) };
    const shares = select({ ...where, plugin, type: 'percent' }, hosts);
    const weight = select({ ...where, plugin: 'stack', type: 'count', names: ['weight'] }, hosts);
    const summed = (values: string): string => `sum_over_time((${values})[$__range:$__interval])`;
    const weighted = summed(`${shares} * on (job, instance) group_left ${weight}`);
    const labels = `process, ${plugin === 'stack' ? 'stack' : 'function'}, hash`;
    return table(
      `topk(${ROWS}, sum by (${labels}) (${weighted}) / scalar(sum(${summed(weight)})))`,
    );
  },

  worst(series, end) {
    const labels = [
      'instance',
      series.subject === EACH && subjectLabel(series.plugin),
      series.scope === EACH && 'scope',
    ];
    const mean = `avg_over_time(${select(series, 'fleet')}[$__range])`;
    return table(`${end}k(${ROWS}, max by (${labels.filter(Boolean).join(', ')}) (${mean}))`);
  },
};
