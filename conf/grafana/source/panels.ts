// The kinds of panel and variable that both dashboards are made of.
import type { Builder } from '@grafana/grafana-foundation-sdk/cog';
import * as common from '@grafana/grafana-foundation-sdk/common';
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import * as heatmap from '@grafana/grafana-foundation-sdk/heatmap';
import * as stat from '@grafana/grafana-foundation-sdk/stat';
import type * as table from '@grafana/grafana-foundation-sdk/table';
import * as timeseries from '@grafana/grafana-foundation-sdk/timeseries';
import * as units from '@grafana/grafana-foundation-sdk/units';
import { PYROSCOPE, profileQuery } from './pyroscope';
import { EACH, SIGNAL_OFF, queryName } from './store';
import type { Choices, Data, Hosts, Query, Rows, Store, TimedEvent } from './store';
import { colourOver, tablePanel } from './tables';
import type { Figure } from './tables';

export const CYCLES = 'suffix: cycles';
export const CPUS = 'suffix: CPUs';
export const THREADS = 'suffix: threads';

/** Why a panel may be empty. */
export const NEEDS = {
  counters: 'Needs <Counters>. Run: cpustall doctor',
  pmu: 'Needs a PMU, which most virtual machines lack. Run: cpustall doctor',
  topdown: 'Needs a CPU with top-down counters. Run: cpustall doctor',
  detail: 'Needs a CPU with top-down counters. Sent for Service all, not for cgroups',
  flagged: 'No node is flagged, or the CPU has no top-down counters',
  bottleneck: 'Needs Event "bottleneck" in <Stacks>, an Intel server PMU and a flagged node',
  level3: 'Needs an Intel server PMU, and a flagged node or Level 3. Not sent for cgroups',
  causes: 'Needs an Intel PMU, and fetch_latency flagged or ReportFrontendCauses true',
  bandwidth: 'Needs Target "host" and the PMUs of memory controllers, which virtual machines lack',
  misses: 'Needs the PMU of Sapphire Rapids or later, and memory_bound flagged or Level 3',
  pebs: 'Needs Intel PEBS load latency, and enough sampled loads. Run: cpustall doctor',
  probe: 'Needs <Probe>. Run: cpustall doctor',
  tasks: 'Needs a <Tasks> block and a program run with INTEL_LIBITTNOTIFY64',
  stacks: 'No stacks in this range. Run: cpustall doctor',
  pressure: 'Needs <Waits> and a kernel with psi=1. Run: cpustall doctor',
  waits: 'Needs <Waits>. Run: cpustall doctor',
  cgroups: 'To see each service, add to <Plugin cpustall>: Cgroup "system.slice/*.service"',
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
  /** In lines of 38 pixels. */
  height?: number;
}

type AnyPanel =
  | timeseries.PanelBuilder
  | heatmap.PanelBuilder
  | stat.PanelBuilder
  | table.PanelBuilder
  | dashboard.PanelBuilder;

/** A line that is drawn over this long a gap, in milliseconds, outlasts the counters' turns. */
const LONGEST_TURN = 180_000;

export function uid(view: Hosts, store: Store): string {
  return `cpustall-${view}-${store.type}`;
}

function datasource(store: Store): common.DataSourceRef {
  return { type: store.type, uid: '${datasource}' };
}

/** Lays panels out in the order in which they are added. */
export class Page {
  private readonly builder: dashboard.DashboardBuilder;
  /** Takes the panels until the next row begins. */
  private closedRow?: dashboard.RowBuilder;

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

  /** $source, $task, $event and the data source of flame graphs. */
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
    this.builder.withVariable(
      new dashboard.DatasourceVariableBuilder('profiles').label('Pyroscope').type(PYROSCOPE),
    );
  }

  row(title: string): void {
    this.endRow();
    this.builder.withRow(new dashboard.RowBuilder(title));
  }

  /** Grafana runs no query of a collapsed row. */
  collapsedRow(title: string): void {
    this.endRow();
    this.closedRow = new dashboard.RowBuilder(title);
  }

  lines(caption: Caption, ...queries: Query[]): void {
    this.add(this.graph(), caption, queries);
  }

  /** For values that are measured in turns, or seldom sent. */
  points(caption: Caption, ...queries: Query[]): void {
    const panel = this.graph().showPoints(common.VisibilityMode.Always).spanNulls(LONGEST_TURN);
    this.add(panel, caption, queries);
  }

  /** For parts of a whole. */
  stacked(caption: Caption, query: Query): void {
    this.add(this.stack(), caption, [query]);
  }

  /** Names are long, so they stand beside the graph, the largest first. */
  functionLines(caption: Caption, data: Data): void {
    const legend = new common.VizLegendOptionsBuilder()
      .showLegend(true)
      .displayMode(common.LegendDisplayMode.Table)
      .placement(common.LegendPlacement.Right)
      .width(340)
      .calcs(['max'])
      .sortBy('Max')
      .sortDesc(true);
    this.add(
      this.stack().legend(legend).transformations(data.transformations),
      caption,
      data.queries,
    );
  }

  heatmap(caption: Caption, query: Query): void {
    const panel = new heatmap.PanelBuilder()
      .calculate(false)
      .maxDataPoints(120)
      .rowsFrame(new heatmap.RowsHeatmapOptionsBuilder().layout(common.HeatmapCellLayout.Le))
      .cellValues(new heatmap.CellValuesBuilder().unit(units.CountsPerSecond))
      .yAxis(new heatmap.YAxisConfigBuilder().unit(caption.unit));
    this.add(panel, { ...caption, unit: units.CountsPerSecond }, [query]);
  }

  /** The mean of the last five minutes, or of the range that was zoomed in on. */
  tile(caption: Caption, figure: Figure, query: Query): void {
    const panel = this.stat('mean').decimals(figure.decimals).thresholds(colourOver(figure.limit));
    this.add(panel, { width: 3, height: 3, ...caption }, [query]);
  }

  /** For Store.signal. A host that sends nothing shows `needs`. */
  signal(caption: Caption, name: string, off: string): void {
    const states = {
      [SIGNAL_OFF]: { text: off, color: 'text' },
      0: { text: 'broken', color: 'red' },
      1: { text: 'working', color: 'green' },
    };
    const panel = this.stat('lastNotNull')
      .thresholds(colourOver())
      .mappings([{ type: dashboard.MappingType.ValueToText, options: states }]);
    this.add(panel, { height: 3, ...caption }, [this.store.signal(name)]);
  }

  /** Sorted by the first of `figures`. */
  table(
    caption: Omit<Caption, 'unit'>,
    rows: Rows,
    figures: Figure[],
    end: 'top' | 'bottom' = 'top',
  ): void {
    const panel = tablePanel(rows, figures, end, `/d/${uid('host', this.store)}`);
    this.add(panel, { height: 10, ...caption, unit: units.NoUnit }, rows.queries);
  }

  flameGraph(caption: Pick<Caption, 'title' | 'description'>, event: TimedEvent): void {
    const needs = 'Needs Pyroscope, and cpustall push on the host';
    this.add(
      new dashboard.PanelBuilder().type('flamegraph'),
      { ...caption, unit: units.Nanoseconds, needs, width: 24, height: 16 },
      [profileQuery(event, this.view, this.store)],
      { type: PYROSCOPE, uid: '${profiles}' },
    );
  }

  build(): dashboard.Dashboard {
    this.endRow();
    const built = this.builder.build();
    // The SDK fills in some defaults that Grafana's schema no longer has, or that hide the link.
    for (const variable of built.templating?.list ?? []) {
      delete variable.auto;
      delete variable.auto_min;
      delete variable.auto_count;
    }
    built.links?.forEach((link) => delete link.placement);
    const panels = (built.panels ?? []).flatMap((panel) => [
      panel,
      ...('panels' in panel ? panel.panels : []),
    ]);
    panels.forEach((panel, index) => {
      panel.id = index + 1;
      if ('options' in panel) {
        delete panel.options?.footer;
      }
    });
    return built;
  }

  private endRow(): void {
    if (this.closedRow) {
      this.builder.withRow(this.closedRow);
    }
    this.closedRow = undefined;
  }

  private stat(reducer: 'mean' | 'lastNotNull'): stat.PanelBuilder {
    return new stat.PanelBuilder()
      .timeFrom('5m')
      .hideTimeOverride(true)
      .graphMode(common.BigValueGraphMode.None)
      .textMode(common.BigValueTextMode.Value)
      .text(new common.VizTextDisplayOptionsBuilder().valueSize(22))
      .reduceOptions(new common.ReduceDataOptionsBuilder().calcs([reducer]));
  }

  private stack(): timeseries.PanelBuilder {
    const stacking = new common.StackingConfigBuilder().mode(common.StackingMode.Normal);
    return this.graph().stacking(stacking).fillOpacity(70);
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

  private add(
    panel: AnyPanel,
    caption: Caption,
    queries: Query[],
    source = datasource(this.store),
  ): void {
    panel.title(caption.title);
    panel.description(caption.description);
    panel.unit(caption.unit);
    panel.noValue(caption.needs);
    panel.span(caption.width ?? 8);
    panel.height(caption.height ?? 8);
    panel.datasource(source);
    panel.targets(
      queries.map((query, index) => ({
        build: () => ({ ...query.build(), refId: queryName(index) }),
      })),
    );
    (this.closedRow ?? this.builder).withPanel(panel as Builder<dashboard.Panel>);
  }
}
