// How a table's columns look, and where its cells lead.
import * as common from '@grafana/grafana-foundation-sdk/common';
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import * as table from '@grafana/grafana-foundation-sdk/table';
import * as units from '@grafana/grafana-foundation-sdk/units';
import type { Rows } from './store';

export interface Figure {
  title: string;
  unit: string;
  decimals: number;
  /** It is red from here up. */
  limit?: number;
}

type Property = dashboard.DynamicConfigValue;

/** In pixels. The other columns of names share what is left. */
const WIDTHS = { Process: 150, Hash: 95, Node: 110 };
const HOST_BESIDE_A_SERVICE = 220;

export function colourOver(limit?: number): dashboard.ThresholdsConfigBuilder {
  const over = limit === undefined ? [] : [{ value: limit, color: 'red' }];
  return new dashboard.ThresholdsConfigBuilder()
    .mode(dashboard.ThresholdsMode.Absolute)
    .steps([{ value: null, color: 'text' }, ...over]);
}

function figureProperties({ title, unit, decimals, limit }: Figure): Property[] {
  const properties: Property[] = [
    { id: 'unit', value: unit },
    { id: 'decimals', value: decimals },
    { id: 'custom.width', value: Math.max(100, 40 + 7 * title.length) },
  ];
  if (limit !== undefined) {
    properties.push(
      { id: 'thresholds', value: colourOver(limit).build() },
      { id: 'custom.cellOptions', value: { type: common.TableCellDisplayMode.ColorText } },
    );
  }
  return properties;
}

function linkProperties({ link, shown }: Rows, hostView: string): Property[] {
  const url = `${hostView}?\${datasource:queryparam}&\${__url_time_range}&${link}`;
  const properties: Property[] = [{ id: 'links', value: [{ title: 'Host view', url }] }];
  if (shown) {
    const options = { pattern: shown.pattern, result: { text: shown.text } };
    properties.push({
      id: 'mappings',
      value: [{ type: dashboard.MappingType.RegexToText, options }],
    });
  }
  return properties;
}

export function tablePanel(
  rows: Rows,
  figures: Figure[],
  end: 'top' | 'bottom',
  hostView: string,
): table.PanelBuilder {
  const order = new common.TableSortByFieldStateBuilder().displayName(figures[0].title);
  const panel = new table.PanelBuilder()
    .transformations(rows.transformations)
    .sortBy([order.desc(end === 'top')])
    // An empty cell would show the sentence that is meant for an empty panel.
    .overrideByRegexp('.*', [{ id: 'noValue', value: '-' }])
    // A hash or a node number is a name, however much it looks like a figure.
    .overrideByFieldType('string', [{ id: 'unit', value: units.String }]);
  for (const figure of figures) {
    panel.overrideByName(figure.title, figureProperties(figure));
  }
  for (const [name, width] of Object.entries(WIDTHS)) {
    panel.overrideByName(name, [{ id: 'custom.width', value: width }]);
  }
  if (rows.findings) {
    const texts = Object.entries(rows.findings).map(([name, text]) => [name, { text }]);
    const mapping = { type: dashboard.MappingType.ValueToText, options: Object.fromEntries(texts) };
    panel.overrideByName('Finding', [{ id: 'mappings', value: [mapping] }]);
  }
  if (rows.link?.includes('var-scope')) {
    panel.overrideByName('Host', [{ id: 'custom.width', value: HOST_BESIDE_A_SERVICE }]);
  }
  if (rows.link) {
    panel.overrideByRegexp('Host|Service', linkProperties(rows, hostView));
    // Grafana 12.2 renamed this setting.
    panel.overrideByName('Scope', [
      { id: 'custom.hidden', value: true },
      { id: 'custom.hideFrom.viz', value: true },
    ]);
  } else {
    panel.overrideByRegexp('Function|Stack|Name', [
      { id: 'custom.wrapText', value: true },
      { id: 'custom.inspect', value: true },
    ]);
  }
  return panel;
}
