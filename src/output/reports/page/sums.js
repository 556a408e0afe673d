/* Adds up the samples that a view selects. The graph, the charts and the totals all read these. */

const NOW = 0;
const BASELINE = 1;
const NEITHER = -1;
/** Consecutive snapshots meet to within this. */
const SEAM_NS = 2e9;

/** @type {(amount: Amount, side: number) => number} */
const weightOf = (amount, side) => amount[2 * side];

/** @type {(amount: Amount, side: number) => number} */
const samplesOf = (amount, side) => amount[2 * side + 1];

/** @type {(amounts: Amount[]) => Amount} */
const sumOf = (amounts) => [0, 1, 2, 3].map((at) => amounts.reduce((sum, one) => sum + one[at], 0));

/** @type {Map<string, Float64Array>} */
const buffers = new Map();

/** Zeros, in the memory of the last array that had this use. To clear megabytes is several times
 * quicker than to be given new ones.
 * @type {(use: string, length: number) => Float64Array} */
function reusedArray(use, length) {
  const last = buffers.get(use);
  if (last && last.length >= length) return last.subarray(0, length).fill(0);
  const made = new Float64Array(length);
  buffers.set(use, made);
  return made;
}

/** An Amount for each index, in one array. */
class Amounts {
  /**
   * @param {number} count
   * @param {number} width 2 without a baseline, and 4 with one
   * @param {string} use for a large one, which then lasts until the next of that use is made
   */
  constructor(count, width, use = "") {
    this.width = width;
    this.values = use ? reusedArray(use, count * width) : new Float64Array(count * width);
  }

  /** @type {(index: number, from: Amounts, fromIndex: number) => void} */
  add(index, from, fromIndex) {
    const { width, values } = this;
    const to = index * width;
    const at = fromIndex * width;
    values[to] += from.values[at];
    values[to + 1] += from.values[at + 1];
    if (width === 2) return;
    values[to + 2] += from.values[at + 2];
    values[to + 3] += from.values[at + 3];
  }

  /** @type {(index: number, side: number) => number} */
  weight(index, side) {
    return 2 * side < this.width ? this.values[index * this.width + 2 * side] : 0;
  }

  /** @type {(index: number) => boolean} */
  has(index) {
    const { width, values } = this;
    return values[index * width] > 0 || (width > 2 && values[index * width + 2] > 0);
  }

  /** @type {(index: number) => Amount} */
  at(index) {
    const { width, values } = this;
    const at = index * width;
    return [values[at], values[at + 1], width > 2 ? values[at + 2] : 0, width > 2 ? values[at + 3] : 0];
  }
}

/** 0 when unknown.
 * @type {(recording: Recording|undefined) => number} */
function measuredNs(recording) {
  if (!recording?.start_ns || !recording.end_ns) return 0;
  return Math.max(0, recording.end_ns - recording.start_ns - (recording.gap_ns ?? 0));
}

/** Time that several hosts measured counts once.
 * @type {(spans: PageData["spans"]) => number} */
function coveredNs(spans) {
  let covered = 0;
  let reached = 0;
  for (const { start_ns: start, end_ns: end, gap_ns: gap } of spans) {
    const from = start > reached + SEAM_NS ? start : reached;
    covered += Math.max(0, end - from - gap);
    reached = Math.max(reached, end);
  }
  return covered;
}

/** A snapshot counts whole or not at all.
 * @type {(span: PageData["spans"][0], range: [number, number]) => boolean} */
function isInRange({ start_ns: start, end_ns: end }, range) {
  const [from, to] = range.map(columnStart);
  if (end - start > 2 * report.axis.step_ns) {
    return Math.min(end, to) - Math.max(start, from) >= report.axis.step_ns / 2;
  }
  const middle = (start + end) / 2;
  return middle >= from && middle < to;
}

/** The groups that the event, the filters and the range choose, and the side of each. */
class Scope {
  /** @param {View} chosen */
  constructor(chosen) {
    const { range, compare } = chosen;
    this.eventIndex = report.events.findIndex(({ name }) => name === chosen.event);
    this.event = report.events[this.eventIndex];
    this.isWait = this.event.name === "wait";
    this.rateUnit = this.isWait ? "threads waiting" : "CPUs";
    this.filters = FILTERS.filter((key) => chosen[key]).map((key) => ({ key, id: nameId(chosen[key]) }));
    this.againstRest = compare;
    /** Why the baseline cannot be compared with, if it cannot. */
    this.obstacle = compare ? "" : this.findObstacle();
    this.hasBaseline = compare || (report.baseline !== undefined && !this.obstacle);
    this.width = this.hasBaseline ? 4 : 2;
    const outside = compare ? BASELINE : NEITHER;
    const sides = report.spans.map((span) => (!range || isInRange(span, range) ? NOW : outside));
    /** By a group's span. */
    this.spanSides = [range ? NEITHER : NOW, ...sides];
    /** By side: the spans in which the event was measured. */
    this.spans = [NOW, BASELINE].map((side) =>
      report.spans.filter((span, index) => sides[index] === side && this.isMeasuredIn(span)));
    /** By side; 0 where weights have no rate. */
    this.ns = [range ? coveredNs(this.spans[NOW]) : measuredNs(report),
               compare ? coveredNs(this.spans[BASELINE]) : measuredNs(report.baseline)];
    if (this.event.unit !== "nanoseconds") this.ns = [0, 0];
    const kept = report.labels.map((labels) => this.keeps(labels, ""));
    this.groups = report.groups.filter(({ labels }) => kept[labels]);
  }

  /** @type {(span: PageData["spans"][0]) => boolean} */
  isMeasuredIn(span) {
    return ((span.events >>> this.eventIndex) & 1) === 1;
  }

  /** @type {(labels: Labels, ignored: Filter|"") => boolean} */
  keeps(labels, ignored) {
    return labels.event === this.eventIndex &&
           this.filters.every(({ key, id }) => key === ignored || labels[key] === id);
  }

  /** Older snapshots and perf.data files have no cgroups, which is not the same as idle services.
   * @type {(side: number, key: Filter) => boolean} */
  lacksLabel(side, key) {
    if (this.againstRest || key === "task") return false;
    const all = report.labels.filter((labels) => labels.side === side && labels.process);
    return all.length > 0 && all.every((labels) => !labels[key]);
  }

  /** @type {() => string} */
  findObstacle() {
    if (!report.baseline) return "";
    if (!this.event.in_baseline) return "none in the baseline";
    const lacking = this.filters.find(({ key }) => this.lacksLabel(BASELINE, key));
    return lacking ? `the baseline does not record the ${lacking.key}` : "";
  }

  /** @type {(group: Group) => number} */
  sideOf(group) {
    if (report.labels[group.labels].side === NOW) return this.spanSides[group.span];
    return this.hasBaseline && !this.againstRest ? BASELINE : NEITHER;
  }
}

class Sums {
  /**
   * @param {Scope} scope
   * @param {Uint8Array} kept by stack
   * @param {"unzoomed"|"zoomed"} use one of each is valid at a time
   */
  constructor(scope, kept, use) {
    this.scope = scope;
    this.kept = kept;
    this.byStack = new Amounts(kept.length, scope.width, `${use} stacks`);
    this.byLabels = new Amounts(report.labels.length, scope.width);
    /** Callees included. */
    this.byNode = new Amounts(tree.count, scope.width, `${use} nodes`);
    for (const group of scope.groups) this.addGroup(group);
    this.addNodes();
    this.whole = this.byNode.at(0);
    this.hasRate = scope.ns[NOW] > 0;
    /** Shares move whenever anything else does, so they serve only where rates are unknown. */
    this.byRate = scope.hasBaseline && this.hasRate && scope.ns[BASELINE] > 0;
    this.compared = this.byRate || weightOf(this.whole, BASELINE) > 0;
  }

  /** @type {(group: Group) => void} */
  addGroup(group) {
    const side = this.scope.sideOf(group);
    if (side === NEITHER) return;
    const { steps, counts } = group;
    const { width, values } = this.byStack;
    const { kept } = this;
    let weight = 0;
    let samples = 0;
    for (let row = 0, stack = 0; row < steps.length; row++) {
      stack += steps[row];
      if (!kept[stack]) continue;
      values[stack * width + 2 * side] += counts[2 * row + 1];
      values[stack * width + 2 * side + 1] += counts[2 * row];
      weight += counts[2 * row + 1];
      samples += counts[2 * row];
    }
    this.byLabels.values[group.labels * width + 2 * side] += weight;
    this.byLabels.values[group.labels * width + 2 * side + 1] += samples;
  }

  addNodes() {
    const { byStack, byNode } = this;
    const { leaf, parent } = tree;
    for (let stack = 0; stack < leaf.length; stack++) {
      if (byStack.has(stack)) byNode.add(leaf[stack], byStack, stack);
    }
    const { width, values } = byNode;
    for (let at = 0; at < width; at += 2) {
      for (let node = tree.count - 1; node > 0; node--) {
        const weight = values[node * width + at];
        if (!weight) continue;
        values[parent[node] * width + at] += weight;
        values[parent[node] * width + at + 1] += values[node * width + at + 1];
      }
    }
  }

  /** @type {(weight: number, side: number) => number} */
  percent(weight, side) {
    return (100 * weight) / (weightOf(this.whole, side) || 1);
  }

  /** As a rate or else in points, so that spans of different lengths compare.
   * @type {(now: number, before: number) => number} */
  change(now, before) {
    const { ns } = this.scope;
    if (this.byRate) return now / ns[NOW] - before / ns[BASELINE];
    return this.percent(now, NOW) - this.percent(before, BASELINE);
  }

  /** @type {(amount: Amount) => number} */
  changeOf(amount) {
    return this.change(weightOf(amount, NOW), weightOf(amount, BASELINE));
  }

  /** @type {(amount: Amount) => HTMLElement} */
  changeElement(amount) {
    return changeElement(this.changeOf(amount), this.byRate ? 3 : 1);
  }

  /** @type {(amount: Amount, side: number) => string} */
  formatShare(amount, side) {
    return formatPercent(this.percent(weightOf(amount, side), side));
  }

  /** @type {(amount: Amount, side: number) => string} */
  formatRate(amount, side) {
    return formatRate(weightOf(amount, side) / this.scope.ns[side]);
  }

  /** @type {(amount: Amount, side: number) => string} */
  formatCounts(amount, side) {
    const { event, isWait } = this.scope;
    const weight = weightOf(amount, side);
    const worded = {
      nanoseconds: `${formatDuration(weight)} of ${isWait ? "waiting" : "CPU"}`,
      cycles: `${formatPlural(weight, "cycle")} waited`,
      events: formatPlural(weight, "event"),
    };
    return joinKnown([formatPlural(samplesOf(amount, side), "sample"), worded[event.unit]]);
  }

  /** Of the stacks that are marked.
   * @type {(marked: Uint8Array) => Amount} */
  amountOf(marked) {
    const sum = new Amounts(1, this.scope.width);
    for (let stack = 0; stack < marked.length; stack++) {
      if (marked[stack]) sum.add(0, this.byStack, stack);
    }
    return sum.at(0);
  }

  /** Weights by span, in or out of the range, for each of `count` series.
   * @param {number} count
   * @param {Uint8Array} seriesOf by stack: its series from 1, or 0 for none
   * @returns {Float64Array[]} */
  overTime(count, seriesOf) {
    const spans = report.spans.length;
    const weights = new Float64Array((count + 1) * spans);
    const { kept } = this;
    for (const { span, steps, counts } of this.scope.groups) {
      for (let row = 0, stack = 0; span && row < steps.length; row++) {
        stack += steps[row];
        if (kept[stack]) weights[seriesOf[stack] * spans + span - 1] += counts[2 * row + 1];
      }
    }
    return Array.from({ length: count }, (_, index) => weights.subarray((index + 1) * spans, (index + 2) * spans));
  }
}
