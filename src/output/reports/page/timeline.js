/* The timeline, on which a range is selected, and the rows of functions over time. */

const TIMELINE_FUNCTIONS_MAX = 8;
const AXIS_TIMES = 5;
/** Of the room that a column has. The least height tells a small rate from none. */
const COLUMN_WIDTH = 0.92;
const COLUMN_HEIGHT_MIN = 0.04;

/** The column at which the range was begun, and the one that moves. */
const rangeEnds = { anchor: 0, head: 0 };

/** The mean weight a nanosecond in each column, and NaN where the event was not measured. The spans
 * of several hosts overlap: their weights add up, and their time counts once.
 * @type {(scope: Scope, weights: Float64Array) => number[]} */
function plot(scope, weights) {
  return Array.from({ length: report.axis.columns }, (_, column) => {
    const start = columnStart(column);
    const end = columnStart(column + 1);
    let reached = start;
    let weight = 0;
    let measured = 0;
    report.spans.forEach((span, index) => {
      const from = Math.max(span.start_ns, start);
      const to = Math.min(span.end_ns, end);
      // Times this large are rounded to some hundred nanoseconds.
      if (to - from < 1e4 || !scope.isMeasuredIn(span)) return;
      weight += (weights[index] * (to - from)) / (span.end_ns - span.start_ns);
      measured += Math.max(0, to - Math.max(from, reached));
      reached = Math.max(reached, to);
    });
    return weight / measured;
  });
}

/** @type {(rates: number[]) => number} */
const peakOf = (rates) => Math.max(0, ...rates.filter(Boolean));

/** @type {(scope: Scope) => string} */
function plotUnit({ event, rateUnit }) {
  return event.unit === "nanoseconds" ? rateUnit : `${event.unit} a second`;
}

/** @type {(scope: Scope, rate: number) => string} */
function formatPlotted({ event }, rate) {
  return event.unit === "nanoseconds" ? formatRate(rate) : formatCount(rate * 1e9);
}

/** Columns from 0 to 1 high, cut out of one element. Hundreds of elements would be slow to draw.
 * @type {(className: string, heights: number[]) => HTMLElement} */
function columnLayer(className, heights) {
  const width = 100 / heights.length;
  const corners = heights.flatMap((height, column) => {
    if (!height) return [];
    const top = `${100 * (1 - Math.max(height, COLUMN_HEIGHT_MIN))}%`;
    const left = `${column * width}%`;
    const right = `${(column + COLUMN_WIDTH) * width}%`;
    return [`${left} 100%`, `${left} ${top}`, `${right} ${top}`, `${right} 100%`];
  });
  const layer = element("div", className);
  layer.style.clipPath = `polygon(${["0 100%", ...corners].join()})`;
  return layer;
}

/** @type {(area: Element, pointer: MouseEvent) => number} */
function columnUnder(area, { clientX }) {
  const { left, width } = area.getBoundingClientRect();
  const { columns } = report.axis;
  return clamp(Math.floor((columns * (clientX - left)) / width), 0, columns - 1);
}

/** `matched` is the part of each rate that is highlighted.
 * @type {(scope: Scope, rates: number[], matched: number[]|null) => HTMLElement} */
function rateColumns(scope, rates, matched) {
  const peak = peakOf(rates);
  const [first, end] = view.range ?? [0, rates.length];
  const heights = rates.map((rate) => rate / peak);
  const made = element("div", "rates",
                       columnLayer("unmeasured", rates.map((rate) => Number(Number.isNaN(rate)))),
                       columnLayer("outside", view.range ? heights : []),
                       columnLayer("inside", heights.map((height, at) => (at >= first && at < end ? height : 0))),
                       columnLayer("matched", (matched ?? []).map((rate) => rate / peak)));
  made.onpointerleave = hideTooltip;
  made.onpointermove = (pointer) => {
    const column = columnUnder(made, pointer);
    const rate = rates[column];
    const figure = Number.isNaN(rate) ? "not measured" : `${formatPlotted(scope, rate)} ${plotUnit(scope)}`;
    const part = matched?.[column] ? `, ${formatPlotted(scope, matched[column])} matched` : "";
    showTooltip(pointer, [`${formatTime(columnStart(column))} UTC: ${figure}${part}`]);
  };
  return made;
}

/** @type {(count: number) => HTMLElement[]} */
function axisTimes(count) {
  const { columns, step_ns: step } = report.axis;
  const [from, to] = columns * step > 86400e9 ? [5, 16] : [11, 19];
  return Array.from({ length: count }, (_, index) =>
    element("span", "", formatTime(columnStart((columns * index) / (count - 1))).slice(from, to)));
}

/** @type {(range: View["range"]) => void} */
function showBrush(range) {
  const brush = byId("brush");
  brush.hidden = !range;
  if (!range) return;
  brush.style.left = `${(100 * range[0]) / report.axis.columns}%`;
  brush.style.width = `${(100 * (range[1] - range[0])) / report.axis.columns}%`;
}

/** @type {(sums: Sums, matches: Matches|null) => void} */
function showTimeline(sums, matches) {
  const { scope } = sums;
  byId("timeline").hidden = !report.axis.columns;
  if (!report.axis.columns) return;
  const rates = plot(scope, sums.overTime(1, sums.kept)[0]);
  const matched = matches ? plot(scope, sums.overTime(1, matches.stacks)[0]) : null;
  byId("columns").replaceChildren(rateColumns(scope, rates, matched));
  byId("axis").replaceChildren(...axisTimes(AXIS_TIMES));
  showText("timeline-title", `Over time, in ${plotUnit(scope)}`);
  showText("timeline-note", joinKnown([`peak ${formatPlotted(scope, peakOf(rates))}`,
                                       `${formatDuration(report.axis.step_ns)} a column`,
                                       !view.range && "drag to select a range"]));
  byId("range-controls").hidden = !view.range;
  inputById("compare").checked = view.compare;
  showBrush(view.range);
}

/** @type {(sums: Sums, entries: Entry[], withProcess: boolean) => HTMLElement|null} */
function functionsOverTime(sums, entries, withProcess) {
  // The baseline of --diff has no timeline.
  const timed = entries.filter(({ amount }) => view.compare || weightOf(amount, NOW) > 0);
  const shown = timed.slice(0, TIMELINE_FUNCTIONS_MAX);
  if (!report.axis.columns || !shown.length) return null;
  const byFunction = new Uint8Array(tree.functions.length + 1);
  shown.forEach(({ id = -1 }, index) => byFunction.set([index + 1], id + 1));
  const byStack = new Uint8Array(tree.own.length);
  for (let stack = 0; stack < byStack.length; stack++) {
    byStack[stack] = byFunction[tree.functionOf[tree.own[stack]] + 1];
  }
  const rows = sums.overTime(shown.length, byStack).map((weights, index) => {
    const rates = plot(sums.scope, weights);
    const row = tableRow(entryLabel(shown[index], withProcess), 0, [formatPlotted(sums.scope, peakOf(rates))]);
    row.append(element("td", "", rateColumns(sums.scope, rates, null)));
    return row;
  });
  const head = element("tr", "", element("th", "names", "each row is scaled to its own peak"),
                       element("th", "number", "peak"), element("th", "", element("div", "axis", ...axisTimes(2))));
  return card("chart-time", `Over time, by function (self), in ${plotUnit(sums.scope)}`,
              element("table", "", head, ...rows));
}

/** @type {() => [number, number]} */
function rangeBetweenEnds() {
  const { anchor, head } = rangeEnds;
  return [Math.min(anchor, head), Math.max(anchor, head) + 1];
}

/** @type {(pointer: PointerEvent) => void} */
function dragRange(pointer) {
  const area = byId("ranges");
  const begins = pointer.type === "pointerdown" && pointer.button === 0;
  if (begins) area.setPointerCapture(pointer.pointerId);
  else if (!area.hasPointerCapture(pointer.pointerId)) return;
  rangeEnds.head = columnUnder(area, pointer);
  if (begins) rangeEnds.anchor = rangeEnds.head;
  showBrush(rangeBetweenEnds());
  if (pointer.type === "pointerup") go({ range: rangeBetweenEnds() });
}

/** An arrow moves the range, and with Shift one end of it.
 * @type {(step: number, extend: boolean) => void} */
function stepRange(step, extend) {
  const last = report.axis.columns - 1;
  if (!view.range) {
    rangeEnds.anchor = step > 0 ? 0 : last;
    rangeEnds.head = rangeEnds.anchor;
    go({ range: rangeBetweenEnds() });
    return;
  }
  const [first, end] = view.range;
  if (String(view.range) !== String(rangeBetweenEnds())) Object.assign(rangeEnds, { anchor: first, head: end - 1 });
  if (!extend && (first + step < 0 || end - 1 + step > last)) return;
  if (!extend) rangeEnds.anchor += step;
  rangeEnds.head = clamp(rangeEnds.head + step, 0, last);
  go({ range: rangeBetweenEnds() }, true);
}

function listenToTimeline() {
  const area = byId("ranges");
  area.onpointerdown = dragRange;
  area.onpointermove = dragRange;
  area.onpointerup = dragRange;
  area.onpointercancel = () => showBrush(view.range);
  area.onkeydown = (press) => runKey(new Map([
    ["ArrowLeft", () => stepRange(-1, press.shiftKey)],
    ["ArrowRight", () => stepRange(1, press.shiftKey)],
  ]), press);
  byId("compare").onchange = () => go({ compare: inputById("compare").checked, baseline: false });
  byId("whole-time").onclick = () => {
    go({ range: null });
    area.focus();
  };
}
