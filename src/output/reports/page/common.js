/* Making elements, and writing figures. */

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Strings become text nodes, never markup. Every name reaches the page this way.
 * @type {(tag: string, className: string, ...children: (Node|string)[]) => HTMLElement}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @type {(id: string, title: string, ...children: (Node|string)[]) => HTMLElement} */
function card(id, title, ...children) {
  const made = element("section", "card", element("h2", "", title), ...children);
  made.id = id;
  return made;
}

/** @type {(id: string, text: string|undefined) => void} */
function showText(id, text) {
  byId(id).textContent = text ?? "";
  byId(id).hidden = !text;
}

/**
 * A member that the data itself holds, even when the key is a name like "constructor".
 * @template T
 * @param {Record<string, T>|undefined} object
 * @param {string} key
 * @returns {T|undefined}
 */
function member(object, key) {
  return Object.getOwnPropertyDescriptor(object ?? {}, key)?.value;
}

/** @type {(parts: unknown[]) => string} */
const joinKnown = (parts) => parts.filter(Boolean).join(" · ");

/** @type {(value: number, least: number, most: number) => number} */
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

const COUNT_FORMAT = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @type {(value: number) => string} */
const formatCount = (value) => COUNT_FORMAT.format(value);

/** @type {(count: number, noun: string) => string} */
const formatPlural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(percent: number) => string} */
function formatPercent(percent) {
  if (percent && percent < 0.005) return "<0.01%";
  return `${percent.toFixed(percent && percent < 0.1 ? 2 : 1)}%`;
}

/** @type {[number, string][]} */
const DURATION_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]];

/** @type {(ns: number) => string} */
function formatDuration(ns) {
  const [scale, unit] = DURATION_UNITS.find(([least]) => ns >= least) ?? [1, "ns"];
  const value = Math.round(ns) / scale;
  return `${value >= 100 ? formatCount(value) : Number(value.toPrecision(3))} ${unit}`;
}

/** @type {(ns: number) => Date} */
const dateOf = (ns) => new Date(Math.round(ns / 1e6));

/** @type {(ns: number) => string} */
const formatTime = (ns) => dateOf(ns).toISOString().slice(0, 19).replace("T", " ");

/** @type {(start: number, end: number) => string} */
function formatSpan(start, end) {
  const [from, to] = [start, end].map(formatTime);
  const sameDay = from.slice(0, 10) === to.slice(0, 10);
  return `${from} to ${sameDay ? to.slice(11) : to} UTC`;
}

/** @type {(rate: number) => string} */
const formatRate = (rate) => rate.toFixed(3);

/** @type {(change: number, decimals?: number) => HTMLElement} */
function changeElement(change, decimals = 1) {
  const size = Math.abs(change).toFixed(decimals);
  if (Number(size) === 0) return element("span", "muted", size);
  return change > 0 ? element("span", "grew", `+${size}`) : element("span", "shrank", `−${size}`);
}

/** So many fit in a row even on a phone. */
const SHORT_NAME_LETTERS = 26;
const NAME_TAIL_LETTERS = 16;

/** A Java method is told from its neighbours by the end of its name, so a name that is too long
 * loses its middle.
 * @type {(name: string, className?: string) => HTMLElement} */
function nameElement(name, className = "") {
  if (name.length <= SHORT_NAME_LETTERS) return element("span", `name short ${className}`, name);
  const letters = [...name];
  const cut = letters.length - Math.min(NAME_TAIL_LETTERS, letters.length >> 1);
  const head = element("span", "head", letters.slice(0, cut).join(""));
  const tail = element("span", "tail", element("bdi", "", letters.slice(cut).join("")));
  return element("span", `name ${className}`, head, tail);
}

/** @type {(headings: string[], rows: HTMLElement[]) => HTMLElement} */
function table(headings, rows) {
  const cells = headings.map((text) => element("th", `number ${text}`, text));
  return element("table", "", element("tr", "", element("th", ""), ...cells), ...rows);
}

/** `length` is that of its bar, from 0 to 1.
 * @type {(label: Node|string, length: number, cells: (Node|string)[]) => HTMLElement} */
function tableRow(label, length, cells) {
  const first = element("td", "label", label);
  first.style.setProperty("--length", `${100 * length}%`);
  return element("tr", "", first, ...cells.map((cell) => element("td", "number", cell)));
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** Not for a finger, which would cover it.
 * @type {(pointer: PointerEvent, content: (Node|string)[]) => void} */
function showTooltip({ pointerType, clientX: x, clientY: y }, content) {
  const tooltip = byId("tooltip");
  tooltip.hidden = pointerType === "touch";
  tooltip.replaceChildren(...content);
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${Math.max(0, Math.min(x + 14, innerWidth - width - 24))}px`;
  tooltip.style.top = `${y + height + 24 > innerHeight ? Math.max(0, y - height - 10) : y + 18}px`;
}
