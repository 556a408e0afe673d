/**
 * @typedef {object} Row
 * @property {string} label
 * @property {string} [detail]
 * @property {number} length of its bar, from 0 to 1
 * @property {(Node|string)[]} cells
 */

const CHART_TITLES = {
  changes: "Largest changes, by function (self)",
  self: "By function (self)",
  total: "By function (total, with callees)",
  lines: "By source line",
  processes: "By process",
  tasks: "By task",
};

const LATENCY_KINDS = [
  { key: "memloads", title: "Load latency, in cycles", format: formatCount },
  { key: "memloads_cache", title: "Cache access alone, in cycles", format: formatCount },
  { key: "probe", title: "Memory probe", format: formatDuration },
  { key: "tasks", title: "Task latency", format: formatDuration, limited: true },
  { key: "task_memloads", title: "Load latency by task, in cycles", format: formatCount, limited: true },
];
const AXIS_LABELS_MAX = 6;

/** @type {(id: string, title: string, ...children: Node[]) => HTMLElement} */
function card(id, title, ...children) {
  const made = element("section", "card", element("h2", "", title), ...children);
  made.id = id;
  return made;
}

/** @type {(row: Row) => HTMLElement} */
function tableRow({ label, detail, length, cells }) {
  const name = element("td", "label", label, element("span", "muted", detail ?? ""));
  name.title = detail ? `${label}\n${detail}` : label;
  name.style.setProperty("--length", `${100 * length}%`);
  return element("tr", "", name, ...cells.map((cell) => element("td", "number", cell)));
}

/** @type {(headings: string[], rows: HTMLElement[]) => HTMLElement} */
function table(headings, rows) {
  const head = element("tr", "", element("th", ""), ...headings.map((text) => element("th", "number", text)));
  return element("table", "", head, ...rows);
}

/** @type {(bar: object, manyProcesses: boolean) => {label: string, detail?: string}} */
function barNames(bar, manyProcesses) {
  const process = manyProcesses ? bar.process : "";
  if (bar.file) {
    const detail = process ? `${bar.function} · ${process}` : bar.function;
    return { label: `${bar.file.split("/").pop()}:${bar.line}`, detail };
  }
  if (bar.function) return { label: bar.function, detail: process };
  return { label: bar.task ?? bar.process };
}

/** @type {(key: string, event: object, search: (text: string) => void) => HTMLElement} */
function codeChart(key, event, search) {
  const bars = event[key], compared = "baseline_percent" in bars[0];
  const length = (bar) => (key === "changes" ? Math.abs(bar.percent - bar.baseline_percent) : bar.percent);
  const manyProcesses = event.processes.length > 1 || bars.some((bar) => bar.process !== bars[0].process);
  const rows = bars.map((bar) => {
    const cells = [formatPercent(bar.percent), formatCount(bar.samples)];
    if (compared) cells.push(changeElement(bar.percent - bar.baseline_percent));
    const row = tableRow({ ...barNames(bar, manyProcesses), length: length(bar) / length(bars[0]), cells });
    row.classList.toggle("calm", key === "changes" && bar.percent < bar.baseline_percent);
    if (!bar.task) {
      row.classList.add("searchable");
      row.onclick = () => search(bar.function ?? bar.process);
    }
    return row;
  });
  const waits = key === "self" && event.unit === "cycles";
  const title = waits ? "Functions that wait longest for memory" : CHART_TITLES[key];
  return card(`chart-${key}`, title, table(["share", "samples", ...(compared ? ["change"] : [])], rows));
}

/** @type {(event: object, search: (text: string) => void) => HTMLElement[]} */
function codeCharts(event, search) {
  return Object.keys(CHART_TITLES)
    .filter((key) => event[key]?.length && (key !== "total" || event.has_callers))
    .map((key) => codeChart(key, event, search));
}

/** @type {() => HTMLElement} */
function topdownCard() {
  const rows = Object.entries(report.topdown).map(([name, { level, percent, threshold, flagged }]) => {
    const before = own(report.baseline?.topdown, name);
    const cells = [formatPercent(percent), threshold ? `${threshold}%` : ""];
    if (report.baseline) cells.push(before ? changeElement(percent - before.percent) : "");
    const label = " ".repeat(5 * (level - 1)) + name;
    const row = tableRow({ label, detail: level === 3 ? "of cycles" : "", length: percent / 100, cells });
    row.classList.toggle("calm", !flagged);
    return row;
  });
  const ipc = report.ipc === undefined ? "" : ` ${report.ipc.toFixed(2)} instructions a cycle.`;
  const note = rows.length ? `Shares of pipeline slots; orange is flagged by Intel's thresholds.${ipc}` : `Not measured.${ipc}`;
  const headings = ["share", "threshold", ...(report.baseline ? ["change"] : [])];
  const made = card("topdown", "Top-down", element("p", "muted", note), rows.length ? table(headings, rows) : "");
  made.style.setProperty("--slots", rows.length ? 2 : 1);
  return made;
}

/** @type {(histogram: object, bounds: number[], format: (value: number) => string) => HTMLElement} */
function bucketChart(histogram, bounds, format) {
  const weights = new Map(histogram.buckets.map(({ le, weight }) => [le, weight]));
  const heaviest = Math.max(...weights.values());
  // Bounds alternate between 2^k and 1.5 x 2^k; an even step labels the round ones.
  const step = 2 * Math.ceil(bounds.length / AXIS_LABELS_MAX / 2);
  const firstLabelled = Number.isInteger(Math.log2(bounds[0])) ? 0 : 1;
  return element("div", "buckets", ...bounds.map((bound, index) => {
    const weight = weights.get(bound) ?? 0;
    const labelled = index % step === firstLabelled && index < bounds.length - 1;
    const column = element("div", "bucket", labelled ? element("span", "", format(bound)) : "");
    column.style.setProperty("--length", weight ? `max(1px, ${(100 * weight) / heaviest}%)` : "0");
    column.title = `up to ${format(bound)}: ${formatPercent((100 * weight) / histogram.weight)}`;
    return column;
  }));
}

/** Every bound in use, and a margin, so that the charts of a kind share an axis.
 * @type {(histograms: object[]) => number[]} */
function commonBounds(histograms) {
  const used = histograms.flatMap(({ buckets }) => buckets.map(({ le }) => le));
  const least = Math.min(...used) / 2, greatest = Math.max(...used) * 2, bounds = [];
  for (let power = 1; power <= greatest; power *= 2) bounds.push(power, 1.5 * power);
  return bounds.filter((bound) => Number.isInteger(bound) && bound >= least && bound <= greatest);
}

/** @type {(kind: object, name: string, bounds: number[]) => HTMLElement} */
function histogramFigure({ key, format }, name, bounds) {
  const histogram = own(report[key], name), before = own(report.baseline?.[key], name);
  const scopes = Object.entries(histogram.scopes)
    .filter(([scope, part]) => !scope.startsWith("cpu-") && part.samples !== histogram.samples);
  const rows = [[before || scopes.length ? "all" : "", histogram], ...(before ? [["baseline", before]] : []), ...scopes]
    .map(([label, part]) => tableRow({ label, length: 0, cells: [part.p50, part.p90, part.p99, part.max].map(format) }));
  const heading = element("h3", "", name);
  heading.title = name;
  return element("div", "histogram", heading, element("p", "muted", `${formatCount(histogram.samples)} samples`),
                 bucketChart(histogram, bounds, format), table(["p50", "p90", "p99", "max"], rows));
}

/** @type {() => string} */
function loadBias() {
  const { memload_threshold_cycles: threshold, memload_period: period } = report;
  return `Only slow loads are sampled${threshold ? `: those over ${threshold} cycles` : ""}` +
         `${period ? `, one in ${formatCount(period)}` : ""}.`;
}

/** @type {(kind: object) => HTMLElement} */
function latencyCard(kind) {
  const all = Object.keys(report[kind.key]), names = kind.limited ? all.slice(0, report.top) : all;
  const bounds = commonBounds(names.map((name) => own(report[kind.key], name)));
  const notes = [kind.key === "memloads" ? loadBias() : "",
                 names.length < all.length ? `The ${names.length} of ${all.length} with the most time.` : ""];
  const figures = names.map((name) => histogramFigure(kind, name, bounds));
  const made = card(`latency-${kind.key}`, kind.title, element("p", "muted", ...notes),
                    element("div", "histograms", ...figures));
  made.style.setProperty("--slots", figures.length);
  return made;
}

/** @type {() => HTMLElement[]} */
function measurementCards() {
  return [topdownCard(), ...LATENCY_KINDS.filter(({ key }) => Object.keys(report[key]).length).map(latencyCard)];
}
