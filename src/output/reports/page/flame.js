/* Lays the flame graph out and draws it. Frames with room for a label are elements. The many
 * others are pixels of a canvas that has one line for each row, and that CSS stretches. */

const ROW_PX = 19;
const NARROWEST_PX = 1;
const NARROWEST_OUTLINED_PX = 3;
const NARROWEST_LABELLED_PX = 34;
const LABEL_PADDING_PX = 7;
/** A label that is cut keeps this many letters of its start before it keeps any of its end. */
const LABEL_HEAD_LETTERS = 5;
const LABEL_FONT = "11.5px system-ui, sans-serif";

/** @typedef {{frame: Frame, left: number, width: number}} Box in pixels */

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
ruler.font = LABEL_FONT;
/** @type {Map<string, number>} */
const letterWidths = new Map();

/** @type {(letter: string) => number} */
function letterWidth(letter) {
  const width = letterWidths.get(letter) ?? ruler.measureText(letter).width;
  letterWidths.set(letter, width);
  return width;
}

/** Takes letters from both ends, since either may be what tells the name from its neighbours.
 * @type {(name: string, room: number) => string} */
function fitLabel(name, room) {
  const letters = [...name];
  if (letters.reduce((sum, letter) => sum + letterWidth(letter), 0) <= room) return name;
  let head = 0;
  let tail = letters.length;
  for (let left = room - letterWidth("…"); ;) {
    const fromHead = head < Math.max(LABEL_HEAD_LETTERS, letters.length - tail);
    left -= letterWidth(letters[fromHead ? head : tail - 1]);
    if (left < 0) break;
    if (fromHead) head++;
    else tail--;
  }
  return `${letters.slice(0, head).join("")}…${letters.slice(tail).join("")}`;
}

class FlameGraph {
  /**
   * @param {Frame} focus which fills the width
   * @param {number} side whose weights give the widths
   * @param {Matches|null} matches
   * @param {number} pixels
   */
  constructor(focus, side, matches, pixels) {
    this.focus = focus;
    this.side = side;
    this.matches = matches;
    this.pixels = pixels;
    this.sums = focus.source.sums;
    this.scale = pixels / (weightOf(focus.amount, side) || 1);
    /** By depth, from the left.
     * @type {Box[][]} */
    this.rows = [];
    for (let caller = focus.parent; caller; caller = caller.parent) {
      this.rows[caller.depth] = [{ frame: caller, left: 0, width: pixels }];
    }
    this.place(focus, 0, pixels);
    this.largestChange = this.sums.compared ? this.findLargestChange() : 0;
  }

  /** @type {(frame: Frame, left: number, width: number) => void} */
  place(frame, left, width) {
    this.rows[frame.depth] ??= [];
    this.rows[frame.depth].push({ frame, left, width });
    let childLeft = left;
    for (const child of frame.children()) {
      const childWidth = weightOf(child.amount, this.side) * this.scale;
      if (childWidth >= NARROWEST_PX) this.place(child, childLeft, childWidth);
      childLeft += childWidth;
    }
  }

  /** The deepest colour takes a hundredth of the width at least, so noise stays pale.
   * @type {() => number} */
  findLargestChange() {
    const { sums, focus } = this;
    const sizes = [sums.change(weightOf(focus.amount, NOW), 0), -sums.change(0, weightOf(focus.amount, BASELINE))];
    let largest = Math.max(...sizes) / 100;
    for (const row of this.rows.slice(focus.depth)) {
      for (const { frame } of row) largest = Math.max(largest, Math.abs(sums.changeOf(frame.amount)));
    }
    return largest || 1;
  }

  /** Also for a frame that is too narrow to be drawn.
   * @param {Frame} frame @returns {Box} */
  boxOf(frame) {
    if (!frame.parent || frame.depth <= this.focus.depth) return { frame, left: 0, width: this.pixels };
    let { left } = this.boxOf(frame.parent);
    for (const sibling of frame.parent.children()) {
      if (sibling === frame) break;
      left += weightOf(sibling.amount, this.side) * this.scale;
    }
    return { frame, left, width: weightOf(frame.amount, this.side) * this.scale };
  }

  /** @type {(x: number, y: number) => Frame|undefined} */
  frameAt(x, y) {
    return this.rows[Math.floor(y / ROW_PX)]?.find(({ left, width }) => x >= left && x < left + width)?.frame;
  }

  /** @type {(frame: Frame) => boolean} */
  isMatch(frame) {
    if (!this.matches || !frame.parent) return false;
    // A frame of an inverted graph holds that function's time in every process.
    if (frame.source instanceof InvertedSource) return this.matches.names[tree.name[frame.node]] === 1;
    return nodeMatches(this.matches, frame.node);
  }

  /** @type {() => Frame|undefined} */
  widestMatch() {
    const boxes = this.rows.slice(this.focus.depth).flatMap((row) => row.filter(({ frame }) => this.isMatch(frame)));
    return boxes.sort((a, b) => b.width - a.width)[0]?.frame;
  }

  /** @type {(frame: Frame) => number} */
  colourOf(frame) {
    if (this.isMatch(frame)) return MATCH_COLOUR;
    if (frame.depth < this.focus.depth) return DIMMED_COLOUR;
    const colour = this.sums.compared
      ? changeColour(this.sums.changeOf(frame.amount) / this.largestChange)
      : kindColour(tree.kind[frame.node], frame.name);
    // Halfway to grey, which leaves the label as readable as before.
    return this.matches ? ((colour & 0xfefefe) + (DIMMED_COLOUR & 0xfefefe)) >>> 1 : colour;
  }

  /** @type {(box: Box) => HTMLElement} */
  labelledBox({ frame, left, width }) {
    const made = element("div", this.isMatch(frame) ? "frame match" : "frame");
    made.textContent = fitLabel(frame.name, width - LABEL_PADDING_PX);
    made.style.cssText = `top:${frame.depth * ROW_PX}px;left:${left}px;width:${width - 1}px;` +
                         `background:${cssColour(this.colourOf(frame))}`;
    return made;
  }

  /** @type {(image: ImageData, box: Box) => void} */
  paintBox(image, { frame, left, width }) {
    const ratio = image.width / this.pixels;
    const end = Math.round(ratio * (left + width - (width >= NARROWEST_OUTLINED_PX ? 1 : 0)));
    const colour = this.colourOf(frame);
    for (let x = Math.round(ratio * left); x < end; x++) {
      const at = 4 * (frame.depth * image.width + x);
      image.data[at] = colour >> 16;
      image.data[at + 1] = (colour >> 8) & 255;
      image.data[at + 2] = colour & 255;
      image.data[at + 3] = 255;
    }
  }

  /** @type {(labels: HTMLElement, canvas: HTMLCanvasElement) => void} */
  draw(labels, canvas) {
    const image = new ImageData(Math.max(1, Math.round(this.pixels * devicePixelRatio)), this.rows.length);
    const boxes = document.createDocumentFragment();
    for (const row of this.rows) {
      for (const box of row) {
        if (box.width >= NARROWEST_LABELLED_PX) boxes.append(this.labelledBox(box));
        else this.paintBox(image, box);
      }
    }
    canvas.width = image.width;
    canvas.height = image.height;
    canvas.getContext("2d")?.putImageData(image, 0, 0);
    labels.replaceChildren(boxes);
    labels.style.height = `${this.rows.length * ROW_PX}px`;
  }

  /** @type {(frame: Frame, side: number) => string} */
  describeSide({ amount, depth }, side) {
    const { sums, focus } = this;
    const ofZoom = (100 * weightOf(amount, side)) / weightOf(focus.amount, side);
    return joinKnown([
      sums.scope.ns[side] && `${sums.formatRate(amount, side)} ${sums.scope.rateUnit}`,
      `${sums.formatShare(amount, side)} of all`,
      focus.parent && depth > focus.depth && ofZoom && `${formatPercent(ofZoom)} of the zoom`,
      sums.formatCounts(amount, side),
    ]);
  }

  /** @type {(frame: Frame) => HTMLElement[]} */
  describe(frame) {
    const { sums, side } = this;
    const lines = [element("strong", "", frame.name)];
    if (sums.compared) {
      const unit = sums.byRate ? sums.scope.rateUnit : "points";
      return [...lines,
              element("p", "", sums.changeElement(frame.amount), ` ${unit}`),
              element("p", "", `Now: ${this.describeSide(frame, NOW)}`),
              element("p", "", `Baseline: ${this.describeSide(frame, BASELINE)}`)];
    }
    const callees = sumOf(frame.children().map(({ amount }) => amount));
    const own = sums.percent(weightOf(frame.amount, side) - weightOf(callees, side), side);
    const hasOwn = own > 0 && frame.source instanceof TopDownSource && !sums.scope.isWait;
    const text = joinKnown([this.describeSide(frame, side), hasOwn && `${formatPercent(own)} self`]);
    return [...lines, element("p", "", text)];
  }

  /** @type {() => HTMLElement[]} */
  legend() {
    if (this.sums.compared) {
      return legend([["grew", changeColour(1)], ["shrank", changeColour(-1)], ["same", changeColour(0)]]);
    }
    const present = new Set();
    for (const row of this.rows) for (const { frame } of row) present.add(tree.kind[frame.node]);
    const kinds = Object.entries(KIND).filter(([, kind]) => kind >= KIND.user && present.has(kind));
    return legend(kinds.map(([label, kind]) => [label, kindColour(kind, label)]));
  }
}
