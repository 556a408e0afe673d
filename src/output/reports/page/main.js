/** @type {FlameGraph|undefined} */
let flame;

/** @type {(recording: object) => string} */
function describeSpan({ samples, lost, host, start_ns: start, end_ns: end }) {
  const time = (ns) => new Date(ns / 1e6).toISOString().slice(0, 19).replace("T", " ");
  const parts = [host, start && end && `${time(start)} to ${time(end)} UTC`,
                 `${formatCount(samples)} samples`, `${formatCount(lost)} lost`];
  return parts.filter(Boolean).join(" · ");
}

/** @type {(id: string, text: string|undefined) => void} */
function showText(id, text) {
  byId(id).textContent = text ?? "";
  byId(id).hidden = !text;
}

/** @type {(graph: object, event: object) => string} */
function describeGraph(graph, event) {
  const { samples, weights } = flame.root;
  const cut = event.has_callers && event.cut_samples && graph.task === (report.task ?? "");
  return [`${formatCount(samples)} samples`, formatWeight(weights[0], event.unit),
          cut && `${formatPercent((100 * event.cut_samples) / event.samples)} with cut stacks`,
          graph.least_share && `frames under ${(100 * graph.least_share).toPrecision(2)}% left out`,
          report.baseline && !flame.compared && "none in the baseline",
          "click a frame to zoom"].filter(Boolean).join(" · ");
}

/** Returns the box of the frame in focus. @type {() => HTMLElement} */
function redraw() {
  flame.side = flame.compared ? Number(byId("side").value) : 0;
  flame.query = byId("search").value.toLowerCase();
  const focused = flame.draw(byId("flame"));
  byId("reset").disabled = flame.focus === flame.root;
  byId("tooltip").hidden = true;
  showText("matched", flame.query && `${formatPercent(flame.matchedPercent(flame.root))} matched`);
  return focused;
}

/** @type {(frame: Frame) => void} */
function zoom(frame) {
  flame.focus = frame;
  redraw().scrollIntoView({ block: "nearest" });
}

/** @type {(text: string) => void} */
function search(text) {
  byId("search").value = text;
  zoom(flame.root);
}

/** @type {(id: string, labels: Map<object, string>) => void} */
function offerGraphs(id, labels) {
  byId(id).replaceChildren(...[...labels].map(([graph, label]) => new Option(label, report.graphs.indexOf(graph))));
}

/** @type {() => void} */
function showTask() {
  const graph = report.graphs[byId("task").value], event = own(report.events, graph.event);
  flame = new FlameGraph(graph, event.unit);
  byId("scope-note").hidden = graph.task === (report.task ?? "");
  byId("side-choice").hidden = !flame.compared;
  byId("legend").replaceChildren(...flame.legend());
  showText("event-summary", describeGraph(graph, event));
  redraw();
}

/** Stays on the same task where the new event has it. @type {() => void} */
function showEvent() {
  const name = report.graphs[byId("event").value].event;
  const task = report.graphs[byId("task").value]?.task;
  const graphs = report.graphs.filter((graph) => graph.event === name);
  offerGraphs("task", new Map(graphs.map((graph) => [graph, graph.task || "all samples"])));
  byId("task").selectedIndex = Math.max(0, graphs.findIndex((graph) => graph.task === task));
  byId("task-choice").hidden = graphs.length === 1 && !report.task;
  byId("charts").replaceChildren(...codeCharts(own(report.events, name), search));
  showTask();
}

/** @type {(pointer: MouseEvent) => void} */
function showTooltip({ target, clientX, clientY }) {
  const frame = flame.drawn.get(target), tooltip = byId("tooltip");
  tooltip.hidden = !frame;
  if (!frame) return;
  tooltip.replaceChildren(...flame.describe(frame));
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - width - 24))}px`;
  tooltip.style.top = `${clientY + height + 24 > innerHeight ? Math.max(0, clientY - height - 10) : clientY + 18}px`;
}

/** @type {(press: KeyboardEvent) => void} */
function handleKey(press) {
  if (press.key === "Escape") {
    search("");
  } else if (press.key === "/" && press.target !== byId("search")) {
    press.preventDefault();
    byId("search").select();
  }
}

/** @type {() => void} */
function startProfile() {
  const wholes = report.graphs.filter((graph) => graph.task === (report.task ?? ""));
  offerGraphs("event", new Map(wholes.map((graph) => [graph, graph.event])));
  byId("event").selectedIndex = wholes.findIndex((graph) => graph.event === report.first_event);
  byId("event").onchange = showEvent;
  byId("task").onchange = showTask;
  byId("side").onchange = byId("search").oninput = window.onresize = () => void redraw();
  byId("reset").onclick = () => zoom(flame.root);
  byId("flame").onclick = ({ target }) => zoom(flame.drawn.get(target) ?? flame.focus);
  byId("flame").onmousemove = showTooltip;
  byId("flame").onmouseleave = () => (byId("tooltip").hidden = true);
  document.onkeydown = handleKey;
  byId("profile").hidden = false;
  showEvent();
}

if (report.title) document.title = `cpustall: ${report.title}`;
showText("title", report.title ?? "report");
showText("span", describeSpan(report));
showText("baseline-span", report.baseline && `Baseline: ${describeSpan(report.baseline)}`);
showText("reading", report.reading);
byId("measurements").append(...measurementCards());
if (report.graphs.length) startProfile();
