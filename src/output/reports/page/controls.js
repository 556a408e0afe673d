/* The menus, the search box, the buttons and the keys that work anywhere. */

const NO_FILTERS = { service: "", process: "", thread: "", task: "" };

/** @type {(input: KeyboardEvent|MouseEvent) => boolean} */
const hasModifier = ({ altKey, ctrlKey, metaKey }) => altKey || ctrlKey || metaKey;

/** @type {(actions: Map<string, () => void>, press: KeyboardEvent) => void} */
function runKey(actions, press) {
  const action = actions.get(press.key);
  if (!action || hasModifier(press)) return;
  press.preventDefault();
  action();
}

/** Offers what the other filters leave, in order of name.
 * @type {(scope: Scope, key: Filter) => void} */
function offerFilter(scope, key) {
  /** From a value to its label.
   * @type {Map<string, string>} */
  const choices = new Map();
  for (const labels of report.labels) {
    if (!labels[key] || !scope.keeps(labels, key)) continue;
    choices.set(report.names[labels[key]], describeLabels(labels, key).label);
  }
  if (view[key] && !choices.has(view[key])) choices.set(view[key], view[key]);
  /** @type {Map<string, number>} */
  const uses = new Map();
  for (const label of choices.values()) uses.set(label, (uses.get(label) ?? 0) + 1);
  const options = [...choices]
    .map(([value, label]) => new Option(uses.get(label) === 1 ? label : value, value))
    .sort((a, b) => (a.text < b.text ? -1 : 1));
  byId(key).replaceChildren(new Option("all", ""));
  for (const option of options) byId(key).append(option);
  inputById(key).value = view[key];
  const ofEvent = report.labels.filter(({ event, process }) => event === scope.eventIndex && process);
  byId(`${key}-choice`).hidden = !view[key] && ofEvent.every((labels) => labels[key] === ofEvent[0][key]);
}

/** @type {(compared: boolean) => void} */
function showControls(compared) {
  inputById("event").value = view.event;
  if (inputById("search").value !== view.search) inputById("search").value = view.search;
  inputById("inverted").checked = view.inverted;
  inputById("side").value = view.baseline ? "baseline" : "now";
  byId("side-choice").hidden = !compared;
  byId("clear").hidden = !FILTERS.some((key) => view[key]);
  inputById("reset").disabled = !view.zoom.length;
}

/** @type {(step: number) => void} */
function stepMatch(step) {
  const count = listMatches().length;
  if (!count) return;
  const from = view.match || (step > 0 ? 0 : 1);
  go({ match: 1 + ((from - 1 + step + count) % count) }, true);
  byId("mark").scrollIntoView({ block: "nearest" });
}

function invert() {
  go({ inverted: !view.inverted, zoom: [] });
}

/** Each press undoes one more kind of choice. */
function clearOneChoice() {
  if (view.search || view.function) go(NO_HIGHLIGHT);
  else if (view.zoom.length) go({ zoom: [] });
  else if (view.range) go({ range: null });
  else go(NO_FILTERS);
}

/** @type {(step: number) => void} */
function stepMatchByKey(step) {
  stepMatch(step);
  byId("mark").focus();
}

const PAGE_KEYS = new Map([
  ["Escape", clearOneChoice],
  ["/", () => inputById("search").select()],
  ["i", invert],
  ["n", () => stepMatchByKey(1)],
  ["N", () => stepMatchByKey(-1)],
  ["?", () => byId("help").querySelector("summary")?.click()],
]);

function leaveSearch() {
  go(NO_HIGHLIGHT);
  byId("mark").focus({ preventScroll: true });
}

/** @type {(press: KeyboardEvent) => void} */
function handleKey(press) {
  if (press.target === byId("search")) {
    runKey(new Map([["Escape", leaveSearch], ["Enter", () => stepMatch(press.shiftKey ? -1 : 1)]]), press);
  } else if (!(press.target instanceof HTMLSelectElement) || press.key === "Escape") {
    runKey(PAGE_KEYS, press);
  }
}

function listenToControls() {
  byId("event").replaceChildren(...report.events.map(({ name }) => new Option(name, name)));
  byId("event").onchange = () => go({ event: inputById("event").value, zoom: [] });
  for (const key of FILTERS) byId(key).onchange = () => go({ [key]: inputById(key).value, zoom: [] });
  byId("clear").onclick = () => {
    go({ ...NO_FILTERS, zoom: [] });
    byId("mark").focus({ preventScroll: true });
  };
  // A word is one step of history, however many letters it has.
  byId("search").oninput = () => go({ ...NO_HIGHLIGHT, search: inputById("search").value }, view.search !== "");
  byId("previous").onclick = () => stepMatch(-1);
  byId("next").onclick = () => stepMatch(1);
  byId("inverted").onchange = invert;
  byId("side").onchange = () => go({ baseline: inputById("side").value === "baseline" });
  byId("reset").onclick = () => {
    go({ zoom: [] });
    byId("mark").focus({ preventScroll: true });
  };
  byId("close").onclick = leaveSearch;
  document.onkeydown = handleKey;
}
