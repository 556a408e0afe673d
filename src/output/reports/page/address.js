/* The view lives in the address, and the page is drawn from the view alone. */

/** @type {Filter[]} */
const FILTERS = ["service", "process", "thread", "task"];
/** @type {("event"|Filter|"search"|"function"|"in")[]} */
const TEXT_KEYS = ["event", ...FILTERS, "search", "function", "in"];
/** @type {("compare"|"inverted"|"baseline")[]} */
const SWITCH_KEYS = ["compare", "inverted", "baseline"];
const NO_HIGHLIGHT = { search: "", function: "", in: "" };

/** @type {View} */
let view;

/** @type {(column: number) => number} */
const columnStart = (column) => report.axis.start_ns + column * report.axis.step_ns;

/** Either end may be left out.
 * @type {(from: string, to: string) => View["range"]} */
function parseRange(from, to) {
  const { start_ns: start, step_ns: step, columns } = report.axis;
  const [first, end] = [from, to].map((time) => (Date.parse(time) * 1e6 - start) / step);
  if (!columns || (Number.isNaN(first) && Number.isNaN(end))) return null;
  const least = clamp(Math.round(first || 0), 0, columns - 1);
  return [least, Number.isNaN(end) ? columns : clamp(Math.round(end), least + 1, columns)];
}

/** @type {(address: string) => View} */
function parseAddress(address) {
  const parameters = new URLSearchParams(address.slice(1));
  const text = (/** @type {string} */ key) => parameters.get(key) ?? "";
  const event = report.events.find(({ name }) => name === text("event"));
  const range = parseRange(text("from"), text("to"));
  return {
    event: (event ?? report.events[report.first_event]).name,
    service: text("service"),
    process: text("process"),
    thread: text("thread"),
    task: text("task"),
    range,
    compare: range !== null && parameters.has("compare"),
    inverted: parameters.has("inverted"),
    baseline: parameters.has("baseline"),
    zoom: parameters.getAll("zoom"),
    search: text("search"),
    function: text("function"),
    in: text("in"),
    match: parseInt(text("match"), 10) || 0,
  };
}

/** The address of the view after a change.
 * @type {(change: Partial<View>) => string} */
function addressWith(change) {
  const next = { ...view, match: 0, ...change };
  const parameters = new URLSearchParams();
  for (const key of TEXT_KEYS) if (next[key]) parameters.set(key, next[key]);
  if (next.range) {
    parameters.set("from", dateOf(columnStart(next.range[0])).toISOString());
    parameters.set("to", dateOf(columnStart(next.range[1])).toISOString());
  }
  next.compare &&= next.range !== null;
  for (const key of SWITCH_KEYS) if (next[key]) parameters.set(key, "1");
  if (next.match) parameters.set("match", String(next.match));
  for (const name of next.zoom) parameters.append("zoom", name);
  return `#${parameters}`;
}

/** With `replace`, Back skips the view that is left.
 * @type {(change: Partial<View>, replace?: boolean) => void} */
function go(change, replace = false) {
  const address = addressWith(change);
  if (address === addressWith(view)) return;
  if (replace) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  render();
}
