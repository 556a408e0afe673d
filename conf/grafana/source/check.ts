// Usage: node check.js FILE... Checks dashboards against Grafana's schema, panel types and units,
// and prints one "FILE: fault" line for each fault.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Dashboard, Panel } from '@grafana/grafana-foundation-sdk/dashboard';
import * as units from '@grafana/grafana-foundation-sdk/units';
import ts from 'typescript';

// JSON holds an enum's value, where the schema's types want its member.
const PLAIN = `type Plain<T> = T extends string ? \`\${T}\` : T extends number ? number
  : T extends object ? { [Key in keyof T]: Plain<T[Key]> } : T;`;

function readJson<T>(file: string): T {
  return JSON.parse(readFileSync(file, 'utf8'));
}

/** The module of @grafana/schema that has the options of a panel type. */
function optionsModule(type: string): string | undefined {
  const { exports } = readJson<{ exports: object }>(
    require.resolve('@grafana/schema/package.json'),
  );
  const entry = Object.keys(exports).find((name) => name.includes(`/composable/${type}/panelcfg/`));
  return entry && join('@grafana/schema', entry);
}

function panelsOf(dashboard: Dashboard): Panel[] {
  return (dashboard.panels ?? []).flatMap((panel) => ('panels' in panel ? panel.panels : [panel]));
}

/** The dashboard as literals, for the compiler to check against the schema's types. */
function asTypeScript(dashboard: Dashboard): string {
  const literal = (type: string, value: unknown): string =>
    `(${JSON.stringify(value)}) satisfies Plain<${type}>;`;
  const lines = [PLAIN, literal(`import('@grafana/schema').Dashboard`, dashboard), 'export {};'];
  for (const panel of panelsOf(dashboard)) {
    const module = optionsModule(panel.type);
    if (module) {
      lines.push(literal(`Partial<import('${module}').Options>`, panel.options));
    }
    if (panel.type === 'timeseries') {
      lines.push(
        literal(`import('${module}').FieldConfig`, panel.fieldConfig?.defaults.custom ?? {}),
      );
    }
  }
  return [...new Set(lines)].join('\n');
}

function schemaFaults(files: string[]): string[] {
  const sourceOf = (file: string): string => join(__dirname, `dashboard-${files.indexOf(file)}.ts`);
  const texts = new Map(files.map((file) => [sourceOf(file), asTypeScript(readJson(file))]));
  const options = { strict: true, module: ts.ModuleKind.Node16, lib: ['lib.es5.d.ts'], types: [] };
  const host = ts.createCompilerHost(options);
  host.jsDocParsingMode = ts.JSDocParsingMode.ParseNone;
  host.readFile = (name) => texts.get(name) ?? ts.sys.readFile(name);
  const program = ts.createProgram([...texts.keys()], options, host);
  return files.flatMap((file) =>
    program
      .getSemanticDiagnostics(program.getSourceFile(sourceOf(file)))
      .map((fault) => `${file}: ${ts.flattenDiagnosticMessageText(fault.messageText, ' ')}`),
  );
}

function isPanelType(type: string): boolean {
  // The flame graph has no options, and so no schema.
  return type === 'flamegraph' || optionsModule(type) !== undefined;
}

function isUnit(unit: string | undefined): boolean {
  return Object.values<unknown>(units).includes(unit) || /^suffix:./.test(unit ?? '');
}

function panelFaults(panel: Panel): string[] {
  const overridden = (panel.fieldConfig?.overrides ?? []).flatMap(({ properties }) =>
    properties.filter(({ id }) => id === 'unit').map(({ value }) => value),
  );
  const used = [panel.fieldConfig?.defaults.unit, ...overridden];
  if (panel.type === 'heatmap') {
    used.push(panel.options.yAxis.unit);
  }
  return [
    ...(isPanelType(panel.type) ? [] : [`unknown panel type ${panel.type}`]),
    ...used.filter((unit) => !isUnit(unit)).map((unit) => `unknown unit ${unit}`),
    ...(panel.description ? [] : ['no description']),
  ];
}

const files = process.argv.slice(2);
const faults = schemaFaults(files);
for (const file of files) {
  for (const panel of panelsOf(readJson(file))) {
    faults.push(...panelFaults(panel).map((fault) => `${file}: ${panel.title}: ${fault}`));
  }
}
faults.forEach((fault) => console.log(fault));
process.exitCode = faults.length ? 1 : 0;
