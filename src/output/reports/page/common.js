/** The JSON report of docs/formats.md, with `graphs`, `names`, `kinds`, `top` and `first_event`. */
const report = JSON.parse(document.getElementById("data").textContent);

/** @type {(id: string) => HTMLElement} */
const byId = (id) => document.getElementById(id);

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

/**
 * A member that the data itself holds, even when the key is a name like "constructor".
 * @type {(object: object|undefined, key: string) => any}
 */
const own = (object, key) => Object.getOwnPropertyDescriptor(object ?? {}, key)?.value;

/** @type {(value: number) => string} */
const formatCount = (value) => Math.round(value).toLocaleString("en-US");

/** @type {(percent: number) => string} */
const formatPercent = (percent) => `${percent.toFixed(percent && percent < 0.1 ? 2 : 1)}%`;

/** @type {(ns: number) => string} */
function formatDuration(ns) {
  const [scale, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([least]) => ns >= least) ?? [1, "ns"];
  const value = Math.round(ns) / scale;
  return `${value >= 100 ? formatCount(value) : Number(value.toPrecision(3))} ${unit}`;
}

/** @type {(weight: number, unit: string) => string} */
function formatWeight(weight, unit) {
  if (unit === "nanoseconds") return `${formatDuration(weight)} of CPU`;
  return `${formatCount(weight)} ${unit === "cycles" ? "cycles waited" : "events"}`;
}

/** @type {(points: number) => HTMLElement} */
function changeElement(points) {
  const size = Math.abs(points).toFixed(1);
  if (size === "0.0") return element("span", "muted", size);
  return points > 0 ? element("span", "grew", `+${size}`) : element("span", "shrank", `−${size}`);
}
