/* The frames of the flame graph. There can be a million, so each finds its children only when they
 * are asked for. */

class Frame {
  /** @param {FrameSource} source @param {Frame|null} parent @param {number} node @param {Amount} amount */
  constructor(source, parent, node, amount) {
    this.source = source;
    this.parent = parent;
    /** In an inverted graph, one of the many nodes that it stands for. */
    this.node = node;
    this.amount = amount;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** In an inverted graph, the head of the list of its stacks. */
    this.firstStack = -1;
    /** @type {Frame[]|null} */
    this.found = null;
  }

  get name() {
    return this.parent ? report.names[tree.name[this.node]] : "all";
  }

  /** @returns {Frame[]} */
  children() {
    this.found ??= this.source.childrenOf(this);
    return this.found;
  }

  /** Names, as in a view's zoom.
   * @returns {string[]} */
  path() {
    return this.parent ? [...this.parent.path(), this.name] : [];
  }

  /** @param {string[]} path @returns {Frame|undefined} */
  find(path) {
    if (!path.length) return this;
    return this.children().find(({ name }) => name === path[0])?.find(path.slice(1));
  }
}

/** A root with nothing below it.
 * @type {(source: FrameSource) => Frame} */
const emptyFrame = (source) => Object.assign(new Frame(source, null, 0, [0, 0, 0, 0]), { found: [] });

/** @typedef {TopDownSource|InvertedSource} FrameSource */

/** Callers above callees, with siblings in order of name. */
class TopDownSource {
  /** @param {Sums} sums */
  constructor(sums) {
    this.sums = sums;
    /** @type {Frame} */
    this.root = new Frame(this, null, 0, sums.whole);
  }

  /** @param {Frame} frame @returns {Frame[]} */
  childrenOf(frame) {
    const { byNode } = this.sums;
    const children = [];
    for (let node = frame.node + 1; node < tree.end[frame.node]; node = tree.end[node]) {
      if (byNode.has(node)) children.push(new Frame(this, frame, node, byNode.at(node)));
    }
    return children;
  }

  /** Marks the stacks that pass through a frame.
   * @type {(frame: Frame) => Uint8Array} */
  stacksOf({ node }) {
    const marked = new Uint8Array(tree.leaf.length);
    for (let stack = 0; stack < marked.length; stack++) {
      marked[stack] = Number(tree.leaf[stack] >= node && tree.leaf[stack] < tree.end[node]);
    }
    return marked;
  }
}

/** Each function's own time at the top and its callers below, with the heaviest sibling first. */
class InvertedSource {
  /** @param {Sums} sums @param {number} side whose weights give the order */
  constructor(sums, side) {
    this.sums = sums;
    this.side = side;
    /** @type {Frame} */
    this.root = new Frame(this, null, 0, sums.whole);
    /** By stack: the next one of the same frame, and the node that comes below that frame. */
    this.nextStack = new Int32Array(tree.own.length);
    this.nextNode = tree.own.slice();
    /** By name: the index + 1 of a child, while one frame's are being found. */
    this.places = new Int32Array(report.names.length);
    for (let stack = tree.own.length - 1; stack >= 0; stack--) {
      if (!sums.byStack.has(stack)) continue;
      this.nextStack[stack] = this.root.firstStack;
      this.root.firstStack = stack;
    }
  }

  /** Deals the frame's stacks out to its children.
   * @param {Frame} frame @returns {Frame[]} */
  childrenOf(frame) {
    const { nextStack, nextNode, places, side } = this;
    const { width, values } = this.sums.byStack;
    /** @type {Frame[]} */
    const children = [];
    for (let stack = frame.firstStack, next; stack >= 0; stack = next) {
      next = nextStack[stack];
      const node = nextNode[stack];
      if (!node) continue;
      places[tree.name[node]] ||= children.push(new Frame(this, frame, node, [0, 0, 0, 0]));
      const child = children[places[tree.name[node]] - 1];
      for (let at = 0; at < width; at++) child.amount[at] += values[stack * width + at];
      nextNode[stack] = tree.parent[node];
      nextStack[stack] = child.firstStack;
      child.firstStack = stack;
    }
    for (const { node } of children) places[tree.name[node]] = 0;
    return children.sort((a, b) =>
      weightOf(b.amount, side) - weightOf(a.amount, side) || tree.name[a.node] - tree.name[b.node]);
  }

  /** Marks the stacks that pass through a frame.
   * @type {(frame: Frame) => Uint8Array} */
  stacksOf(frame) {
    const names = frame.path().map(nameId);
    const marked = new Uint8Array(tree.own.length);
    for (let stack = 0; stack < marked.length; stack++) {
      let level = 0;
      for (let node = tree.own[stack]; node && tree.name[node] === names[level]; node = tree.parent[node]) {
        level++;
      }
      marked[stack] = Number(level === names.length);
    }
    return marked;
  }
}
