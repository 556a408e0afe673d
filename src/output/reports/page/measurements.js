/* Top-down and the latency histograms. They are of the whole recording, whatever the view. */

/** @typedef {{key: LatencyKey, title: string, format: (value: number) => string, limited?: boolean}} LatencyKind */

/** @type {LatencyKind[]} */
const LATENCY_KINDS = [
  { key: "memloads", title: "Load latency, in cycles", format: formatCount },
  { key: "memloads_cache", title: "Cache access alone, in cycles", format: formatCount },
  { key: "probe", title: "Memory probe", format: formatDuration },
  { key: "tasks", title: "Task latency", format: formatDuration, limited: true },
  { key: "task_memloads", title: "Load latency by task, in cycles", format: formatCount, limited: true },
];
const AXIS_LABELS_MAX = 6;
const MEASURED_THROUGHOUT_PERCENT = 90;

/** @type {(node: TopdownNode) => string} */
function topdownDetail({ level, measured_percent: measured = 100 }) {
  const inPart = level > 1 && measured < MEASURED_THROUGHOUT_PERCENT;
  return joinKnown([level === 3 && "of cycles", inPart && `in ${Number(measured.toPrecision(2))}% of the work`]);
}

/** @type {() => HTMLElement} */
function topdownCard() {
  const rows = Object.entries(report.topdown).map(([name, node]) => {
    const { level, percent, threshold, flagged } = node;
    const before = member(report.baseline?.topdown, name);
    /** @type {(Node|string)[]} */
    const cells = [formatPercent(percent), threshold ? `${threshold}%` : ""];
    if (report.baseline) cells.push(before ? changeElement(percent - before.percent) : "");
    const label = element("span", "entry", nameElement(name), nameElement(topdownDetail(node), "muted"));
    label.style.paddingLeft = `${level - 1}em`;
    const row = tableRow(label, percent / 100, cells);
    row.classList.toggle("calm", !flagged);
    return row;
  });
  const ipc = report.ipc === undefined ? "" : ` ${report.ipc.toFixed(2)} instructions a cycle.`;
  const note = rows.length ? "Shares of pipeline slots; orange is flagged by Intel's thresholds."
                           : `Not measured: ${report.no_topdown_reason}.`;
  const headings = ["share", "threshold", ...(report.baseline ? ["change"] : [])];
  const made = card("topdown", "Top-down", element("p", "muted note", note + ipc));
  if (rows.length) made.append(table(headings, rows));
  made.style.setProperty("--slots", rows.length ? "2" : "1");
  return made;
}

/** @type {(histogram: Histogram, bounds: number[], format: LatencyKind["format"]) => HTMLElement} */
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
 * @type {(histograms: Histogram[]) => number[]} */
function commonBounds(histograms) {
  const used = histograms.flatMap(({ buckets }) => buckets.map(({ le }) => le));
  const least = Math.min(...used) / 2;
  const greatest = Math.max(...used) * 2;
  const bounds = [];
  for (let power = 1; power <= greatest; power *= 2) bounds.push(power, 1.5 * power);
  return bounds.filter((bound) => Number.isInteger(bound) && bound >= least && bound <= greatest);
}

/** @type {(kind: LatencyKind, name: string, histogram: Histogram, bounds: number[]) => HTMLElement} */
function histogramFigure({ key, format }, name, histogram, bounds) {
  const before = member(report.baseline?.[key], name);
  const parts = Object.entries(histogram.scopes)
    .filter(([scope, part]) => !scope.startsWith("cpu-") && part.samples !== histogram.samples);
  if (before) parts.unshift(["baseline", before]);
  parts.unshift([parts.length ? "all" : "", histogram]);
  const rows = parts.map(([label, part]) => {
    const shown = Object.assign(element("span", "entry", nameElement(label)), { title: label });
    return tableRow(shown, 0, [part.p50, part.p90, part.p99, part.max].map(format));
  });
  const note = joinKnown([histogram.meaning, formatPlural(histogram.samples, "sample")]);
  return element("div", "histogram", element("h3", "", name), element("p", "muted", note),
                 bucketChart(histogram, bounds, format), table(["p50", "p90", "p99", "max"], rows));
}

/** @type {() => string} */
function loadBias() {
  const { memload_threshold_cycles: threshold, memload_period: period } = report;
  return `Only slow loads are sampled${threshold ? `: those over ${threshold} cycles` : ""}` +
         `${period ? `, one in ${formatCount(period)}` : ""}.`;
}

/** @type {(kind: LatencyKind) => HTMLElement} */
function latencyCard(kind) {
  const all = Object.entries(report[kind.key]);
  const shown = kind.limited ? all.slice(0, report.top) : all;
  const bounds = commonBounds(shown.map(([, histogram]) => histogram));
  const notes = [kind.key === "memloads" ? loadBias() : "",
                 shown.length < all.length ? `The ${shown.length} of ${all.length} with the most time.` : ""];
  const figures = shown.map(([name, histogram]) => histogramFigure(kind, name, histogram, bounds));
  const made = card(`latency-${kind.key}`, kind.title, element("p", "muted", ...notes),
                    element("div", "histograms", ...figures));
  made.style.setProperty("--slots", String(figures.length));
  return made;
}

/** @type {() => HTMLElement[]} */
function measurementCards() {
  return [topdownCard(), ...LATENCY_KINDS.filter(({ key }) => Object.keys(report[key]).length).map(latencyCard)];
}
