/* The charts of code. A row is a link to the view that it chooses. */

/** @typedef {{ofChanges?: boolean, withDetail?: boolean, compared?: boolean}} ChartOptions */

/** What each link changes. Its address follows the view, while its chart may stay as it is.
 * @type {WeakMap<Element, Partial<View>>} */
const rowChanges = new WeakMap();

function updateLinks() {
  for (const link of document.querySelectorAll("a.entry")) {
    link.setAttribute("href", addressWith(rowChanges.get(link) ?? {}));
  }
}

/** @type {(link: HTMLElement, change: Partial<View>) => void} */
function followRow(link, change) {
  const belowGraph = !byId("highlight").contains(link);
  go(change);
  // The link is gone with the old charts, so the keyboard goes on from the graph.
  byId(belowGraph ? "mark" : "highlight").focus({ preventScroll: true });
  if (belowGraph) byId(change.function ? "graph" : "totals").scrollIntoView({ block: "start" });
}

/** @type {(entry: Entry, withDetail: boolean) => HTMLElement} */
function entryLabel({ label, detail, pick }, withDetail) {
  const made = element(pick ? "a" : "span", "entry", nameElement(label));
  made.title = detail ? `${label}\n${detail}` : label;
  if (detail && detail !== label && withDetail) made.append(nameElement(detail, "muted"));
  if (!pick) return made;
  rowChanges.set(made, pick);
  made.onclick = (click) => {
    if (hasModifier(click) || click.shiftKey) return;
    click.preventDefault();
    followRow(made, pick);
  };
  return made;
}

/** @type {(sums: Sums, entries: Entry[], options: ChartOptions) => HTMLElement} */
function entryTable(sums, entries, { ofChanges = false, withDetail = false, compared = sums.compared }) {
  /** @type {[string, (amount: Amount) => Node|string][]} */
  const columns = [];
  if (compared) columns.push([sums.byRate ? "change" : "points", (amount) => sums.changeElement(amount)]);
  if (sums.hasRate) columns.push([sums.scope.isWait ? "threads" : "CPUs", (amount) => sums.formatRate(amount, NOW)]);
  columns.push(["share", (amount) => sums.formatShare(amount, NOW)]);
  columns.push(["samples", (amount) => formatCount(samplesOf(amount, NOW))]);
  const lengths = entries.map(({ amount }) => (ofChanges ? sums.changeOf(amount) : weightOf(amount, NOW)));
  const longest = lengths.reduce((most, length) => Math.max(most, Math.abs(length)), 0) || 1;
  const rows = entries.map((entry, index) => {
    const cells = columns.map(([, cell]) => cell(entry.amount));
    const row = tableRow(entryLabel(entry, withDetail), Math.abs(lengths[index]) / longest, cells);
    row.classList.toggle("calm", lengths[index] < 0);
    return row;
  });
  const made = table(columns.map(([heading]) => heading), rows);
  made.className = `entries columns-${columns.length}`;
  return made;
}

/** @type {(sums: Sums) => boolean} */
function hasManyProcesses(sums) {
  const present = report.labels.filter(({ process }, index) => process && sums.byLabels.has(index));
  return present.some(({ process }) => process !== present[0].process);
}

/** @type {(id: string, cards: (HTMLElement|null)[]) => void} */
function showCards(id, cards) {
  byId(id).replaceChildren(...cards.flatMap((made) => made ?? []));
}

/** @type {(functions: FunctionSums) => void} */
function showCharts(functions) {
  const { sums } = functions;
  const withDetail = hasManyProcesses(sums);
  /** @type {(id: string, title: string, entries: Entry[], least: number, options: ChartOptions) => HTMLElement|null} */
  const chart = (id, title, entries, least, options) => {
    if (entries.length < least) return null;
    return card(`chart-${id}`, title, entryTable(sums, entries.slice(0, report.top), options));
  };
  /** @type {(key: Filter, id: string, least: number) => HTMLElement|null} */
  const labelChart = (key, id, least) => {
    const compared = sums.compared && !sums.scope.lacksLabel(BASELINE, key);
    const ofChanges = compared && key === "service" && !sums.scope.lacksLabel(NOW, key);
    const entries = rankLabels(sums, key, ofChanges, Math.max(report.top, least));
    return chart(id, `By ${key}`, entries, least, { compared, ofChanges, withDetail });
  };
  const changes = functions.rankChanges();
  const selves = functions.rankSelves();
  const ofLoads = sums.scope.event.unit === "cycles";
  const missing = explainMissingLines(sums).map((note) => element("p", "note", note));
  showCards("label-charts", [
    labelChart("service", "services", 2),
    labelChart("process", "processes", 2),
    labelChart("thread", "threads", 2),
    labelChart("task", "tasks", 1),
  ]);
  showCards("code-charts", [
    chart("changes", "Largest changes, by function (self)", changes, 1, { withDetail, ofChanges: true }),
    chart("self", ofLoads ? "Functions that wait longest for memory" : "By function (self)", selves, 1, { withDetail }),
    chart("total", "By function (total, with callees)", functions.rankTotals(), 1, { withDetail }),
    functionsOverTime(sums, changes.length ? changes : selves, withDetail),
    chart("lines", "By source line", rankLines(functions), 1, { withDetail: true, compared: false }),
    missing.length ? card("missing-lines", "Without source lines", ...missing) : null,
  ]);
}
