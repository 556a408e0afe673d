// The kinds of panel and variable that both dashboards are made of.
import type { Builder } from '@grafana/grafana-foundation-sdk/cog';
import * as common from '@grafana/grafana-foundation-sdk/common';
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import * as heatmap from '@grafana/grafana-foundation-sdk/heatmap';
import * as stat from '@grafana/grafana-foundation-sdk/stat';
import * as table from '@grafana/grafana-foundation-sdk/table';
import * as timeseries from '@grafana/grafana-foundation-sdk/timeseries';
import { EACH } from './store';
import type { Choices, Hosts, Query, Ranking, Store } from './store';

export const CYCLES = 'suffix: cycles';
export const CPUS = 'suffix: CPUs';

/** Why a panel may be empty. */
export const NEEDS = {
  counters: 'Counters are off. Run: cpustall doctor',
  pmu: 'Needs a PMU, which most virtual machines lack. Run: cpustall doctor',
  topdown: 'Needs a CPU with top-down counters. Run: cpustall doctor',
  detail: 'Needs a CPU with top-down counters, and scope all or a socket',
  causes: 'Needs ReportFrontendCauses true and an Intel PMU',
  pebs: 'Needs Intel PEBS load latency, and enough sampled loads. Run: cpustall doctor',
  probe: 'The probe is off. Run: cpustall doctor',
  tasks: 'Needs a <Tasks> block and a program run with INTEL_LIBITTNOTIFY64',
  stacks: 'No stacks: they are sent for scope all and for cgroups. Run: cpustall doctor',
  plugin: 'No values from cpustall. Is collectd running, with the shipped writer set-up?',
};

export interface Caption {
  title: string;
  /** How to read the panel, and what to try. */
  description: string;
  unit: string;
  needs: string;
  /** Of 24 columns. */
  width?: number;
}

type AnyPanel =
  | timeseries.PanelBuilder
  | heatmap.PanelBuilder
  | stat.PanelBuilder
  | table.PanelBuilder;

export function uid(view: Hosts, store: Store): string {
  return `cpustall-${view}-${store.type}`;
}

function datasource(store: Store): common.DataSourceRef {
  return { type: store.type, uid: '${datasource}' };
}

/** Lays panels out in the order in which they are added. */
export class Page {
  private readonly builder: dashboard.DashboardBuilder;

  constructor(
    private readonly store: Store,
    private readonly view: Hosts,
    description: string,
  ) {
    const tag = `cpustall-${store.type}`;
    this.builder = new dashboard.DashboardBuilder(`cpustall ${view} (${store.title})`)
      .uid(uid(view, store))
      .description(description)
      .tags(['cpustall', tag])
      .time({ from: 'now-1h', to: 'now' })
      .refresh('1m')
      .tooltip(dashboard.DashboardCursorSync.Crosshair)
      .link(
        new dashboard.DashboardLinkBuilder('cpustall')
          .type(dashboard.DashboardLinkType.Dashboards)
          .tags([tag])
          .keepTime(true)
          .includeVars(true),
      )
      .variables([
        new dashboard.DatasourceVariableBuilder('datasource').label('Data source').type(store.type),
        ...store.settings,
      ]);
  }

  variable(name: string, label: string, choices: Choices, initial?: string): void {
    const variable = new dashboard.QueryVariableBuilder(name)
      .label(label)
      .datasource(datasource(this.store))
      .query(choices.query)
      .regex(choices.regex ?? '')
      .refresh(dashboard.VariableRefresh.OnTimeRangeChanged)
      .sort(dashboard.VariableSort.AlphabeticalAsc);
    this.builder.withVariable(
      initial ? variable.current({ text: initial, value: initial }) : variable,
    );
  }

  /** $source, $task and $event. */
  subjectVariables(): void {
    const sampled = (plugin: string): Choices =>
      this.store.subjects(
        { plugin, type: 'count', subject: EACH, scope: 'all', names: ['samples'] },
        this.view,
      );
    // Only these sources of loads have buckets.
    this.builder.withVariable(
      new dashboard.CustomVariableBuilder('source')
        .label('Loads from')
        .values('dram,remote_dram,all')
        .current({ text: 'dram', value: 'dram' }),
    );
    this.variable('task', 'Task', sampled('task'));
    this.variable('event', 'Event', sampled('stack'), 'cpu');
  }

  row(title: string): void {
    this.builder.withRow(new dashboard.RowBuilder(title));
  }

  lines(caption: Caption, ...queries: Query[]): void {
    this.add(this.graph(), caption, queries);
  }

  /** For parts of a whole. */
  stacked(caption: Caption, query: Query): void {
    const stacking = new common.StackingConfigBuilder().mode(common.StackingMode.Normal);
    this.add(this.graph().stacking(stacking).fillOpacity(70), caption, [query]);
  }

  heatmap(caption: Caption, query: Query): void {
    const panel = new heatmap.PanelBuilder()
      .calculate(false)
      .maxDataPoints(120)
      .rowsFrame(new heatmap.RowsHeatmapOptionsBuilder().layout(common.HeatmapCellLayout.Le))
      .yAxis(new heatmap.YAxisConfigBuilder().unit(caption.unit));
    this.add(panel, { ...caption, unit: 'short' }, [query]);
  }

  /** For a health value. Without one, it shows `needs`. */
  signal(caption: Caption, query: Query): void {
    const panel = new stat.PanelBuilder()
      .timeFrom('5m')
      .hideTimeOverride(true)
      .graphMode(common.BigValueGraphMode.None)
      .textMode(common.BigValueTextMode.Value)
      .text(new common.VizTextDisplayOptionsBuilder().valueSize(16))
      .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(['lastNotNull']))
      .colorScheme(
        new dashboard.FieldColorBuilder().mode(dashboard.FieldColorModeId.Fixed).fixedColor('text'),
      )
      .mappings([
        {
          type: dashboard.MappingType.ValueToText,
          options: { 0: { text: 'broken', color: 'red' }, 1: { text: 'working', color: 'green' } },
        },
      ]);
    this.add(panel, caption, [query], 3);
  }

  ranking(caption: Caption, ranking: Ranking, end: 'top' | 'bottom' = 'top'): void {
    const hostView =
      `/d/${uid('host', this.store)}?var-host=\${__value.text:percentencode}` +
      '&${datasource:queryparam}&${__url_time_range}';
    const panel = new table.PanelBuilder()
      .transformations(ranking.transformations)
      .sortBy([new common.TableSortByFieldStateBuilder().displayName('Value').desc(end === 'top')])
      .overrideByName('Value', [
        { id: 'custom.width', value: 130 },
        { id: 'decimals', value: 2 },
      ])
      // A hash or a node number is a name, however much it looks like a figure.
      .overrideByFieldType('string', [{ id: 'unit', value: 'string' }])
      .overrideByName('host', [{ id: 'links', value: [{ title: 'Host view', url: hostView }] }]);
    this.add(panel, caption, [ranking.query], 10);
  }

  build(): dashboard.Dashboard {
    const built = this.builder.build();
    // The SDK fills in some defaults that Grafana's schema no longer has, or that hide the link.
    for (const variable of built.templating?.list ?? []) {
      delete variable.auto;
      delete variable.auto_min;
      delete variable.auto_count;
    }
    built.links?.forEach((link) => delete link.placement);
    built.panels?.forEach((panel, index) => {
      panel.id = index + 1;
      if ('options' in panel) {
        delete panel.options?.footer;
      }
    });
    return built;
  }

  private graph(): timeseries.PanelBuilder {
    return new timeseries.PanelBuilder()
      .min(0)
      .legend(
        new common.VizLegendOptionsBuilder()
          .showLegend(true)
          .displayMode(common.LegendDisplayMode.List)
          .placement(common.LegendPlacement.Bottom),
      )
      .tooltip(
        new common.VizTooltipOptionsBuilder()
          .mode(common.TooltipDisplayMode.Multi)
          .sort(common.SortOrder.Descending),
      );
  }

  private add(panel: AnyPanel, caption: Caption, queries: Query[], height = 8): void {
    panel.title(caption.title);
    panel.description(caption.description);
    panel.unit(caption.unit);
    panel.noValue(caption.needs);
    panel.span(caption.width ?? 8);
    panel.height(height);
    panel.datasource(datasource(this.store));
    panel.targets(
      queries.map((query, index) => ({
        build: () => ({ ...query.build(), refId: String.fromCharCode(65 + index) }),
      })),
    );
    this.builder.withPanel(panel as Builder<dashboard.Panel>);
  }
}
