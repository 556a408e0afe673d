/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {"process"|"marker"|"user"|"kernel"|"jit"} kind
 * @property {number} depth
 * @property {number} samples
 * @property {number[]} weights now and in the baseline, callees included
 * @property {Frame|undefined} parent
 * @property {Frame[]} children
 */

const KERNEL_BIT = 2, JIT_BIT = 4;
const NARROWEST_PX = 1, NARROWEST_OUTLINED_PX = 3, NARROWEST_LABELLED_PX = 28;
/** For each kind: its first hue, the spread of its hues and its saturation. */
const PALETTE = {
  user: [14, 34, 92], kernel: [192, 24, 62], jit: [95, 45, 48], process: [220, 0, 16], marker: [0, 0, 0],
};

/** @type {(name: number, depth: number, parent: Frame|undefined) => string} */
function frameKind(name, depth, parent) {
  const kinds = report.kinds[name];
  if (depth < 2) return "process";
  if (!kinds) return "marker";
  // Some names, such as memcpy, exist on both sides.
  if (kinds === KERNEL_BIT || (kinds & KERNEL_BIT && parent.kind === "kernel")) return "kernel";
  return kinds === JIT_BIT ? "jit" : "user";
}

/** Callers come first, so the root is at 0. @type {(nodes: number[]) => Frame[]} */
function buildFrames(nodes) {
  const frames = [], path = [];
  for (let at = 0; at < nodes.length; at += 5) {
    const [depth, name, samples, ...weights] = nodes.slice(at, at + 5);
    const parent = path[depth - 1];
    const kind = frameKind(name, depth, parent);
    path[depth] = { name: report.names[name], kind, depth, samples, weights, parent, children: [] };
    parent?.children.push(path[depth]);
    frames.push(path[depth]);
  }
  return frames;
}

/** A function has the same colour wherever it is. @type {(kind: string, name: string) => string} */
function kindColour(kind, name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  const [hue, spread, saturation] = PALETTE[kind];
  const lightness = spread ? 68 + ((hash >>> 8) % 8) : 84;
  return `hsl(${hue + ((hash >>> 16) % (spread + 1))} ${saturation}% ${lightness}%)`;
}

/** @type {(strength: number) => string} from -1, shrank most, to 1, grew most */
function changeColour(strength) {
  const depth = Math.sqrt(Math.abs(strength));
  return `hsl(${strength > 0 ? 4 : 214} ${Math.min(90, 160 * depth)}% ${90 - 26 * depth}%)`;
}

class FlameGraph {
  /** @param {{nodes: number[]}} graph @param {string} unit */
  constructor(graph, unit) {
    this.unit = unit;
    /** @type {Frame[]} */
    this.frames = buildFrames(graph.nodes);
    this.root = this.focus = this.frames[0];
    this.compared = this.root.weights[1] > 0;
    this.largestChange = this.frames.reduce((most, frame) => Math.max(most, Math.abs(this.change(frame))), 1);
    /** Which of a frame's weights gives its width. */
    this.side = 0;
    this.query = "";
    /** @type {WeakMap<Element, Frame>} */
    this.drawn = new WeakMap();
  }

  /** @type {(frame: Frame, side: number) => number} */
  percent(frame, side) {
    return (100 * frame.weights[side]) / (this.root.weights[side] || 1);
  }

  /** In points, so that spans of different lengths compare. @type {(frame: Frame) => number} */
  change(frame) {
    return this.percent(frame, 0) - this.percent(frame, 1);
  }

  /** @type {(frame: Frame) => boolean} */
  matches(frame) {
    return this.query !== "" && frame.depth > 0 && frame.name.toLowerCase().includes(this.query);
  }

  /** A stack counts once, however many of its frames match. @type {(frame: Frame) => number} */
  matchedPercent(frame) {
    if (this.matches(frame)) return this.percent(frame, this.side);
    return frame.children.reduce((sum, child) => sum + this.matchedPercent(child), 0);
  }

  /** @type {(frame: Frame, left: number, width: number, pixels: number) => HTMLElement} */
  box(frame, left, width, pixels) {
    const box = element("div", "frame", pixels >= NARROWEST_LABELLED_PX ? frame.name : "");
    box.classList.toggle("wide", pixels >= NARROWEST_OUTLINED_PX);
    box.classList.toggle("caller", frame.depth < this.focus.depth);
    box.classList.toggle("match", this.matches(frame));
    box.style.top = `calc(${frame.depth} * var(--row))`;
    box.style.left = `${100 * left}%`;
    box.style.width = `${100 * width}%`;
    box.style.background = this.compared ? changeColour(this.change(frame) / this.largestChange)
                                         : kindColour(frame.kind, frame.name);
    this.drawn.set(box, frame);
    return box;
  }

  /** Draws the focus at full width, and returns its box. @type {(area: HTMLElement) => HTMLElement} */
  draw(area) {
    while (this.focus.parent && !this.focus.weights[this.side]) this.focus = this.focus.parent;
    const boxes = document.createDocumentFragment();
    const pixels = area.clientWidth, whole = this.focus.weights[this.side] || 1;
    for (let caller = this.focus.parent; caller; caller = caller.parent) boxes.prepend(this.box(caller, 0, 1, pixels));
    let deepest = 0;
    const place = (frame, left, width) => {
      boxes.append(this.box(frame, left, width, width * pixels));
      deepest = Math.max(deepest, frame.depth);
      for (const child of frame.children) {
        const share = child.weights[this.side] / whole;
        if (share * pixels >= NARROWEST_PX) place(child, left, share);
        left += share;
      }
    };
    place(this.focus, 0, 1);
    area.replaceChildren(boxes);
    area.classList.toggle("searching", this.query !== "");
    area.style.height = `calc(${deepest + 1} * var(--row))`;
    return area.children[this.focus.depth];
  }

  /** @type {(frame: Frame) => HTMLElement[]} */
  describe(frame) {
    const callees = frame.children.reduce((sum, child) => sum + this.percent(child, 0), 0);
    const total = this.percent(frame, 0);
    const lines = [
      element("strong", "", frame.name),
      element("p", "", `${formatPercent(total)} total, ${formatPercent(Math.max(0, total - callees))} self`),
      element("p", "muted", `${formatCount(frame.samples)} samples, ${formatWeight(frame.weights[0], this.unit)}`),
    ];
    if (this.compared) {
      const before = formatPercent(this.percent(frame, 1));
      lines.push(element("p", "", changeElement(this.change(frame)), ` points from ${before} in the baseline`));
    }
    return lines;
  }

  /** @type {() => HTMLElement[]} */
  legend() {
    const present = new Set(this.frames.map((frame) => frame.kind));
    const keys = this.compared
      ? [["grew", changeColour(1)], ["shrank", changeColour(-1)], ["same share", changeColour(0)]]
      : ["user", "kernel", "jit"].filter((kind) => present.has(kind)).map((kind) => [kind, kindColour(kind, kind)]);
    return keys.map(([label, colour]) => {
      const swatch = element("i", "");
      swatch.style.background = colour;
      return element("span", "key", swatch, label);
    });
  }
}
