/* The rows of the charts. Their rules are those of charts.c, which ranks for text and JSON. */

/** A smaller move would print as zero. */
const POINTS_CHANGE_MIN = 0.05;
const RATE_CHANGE_MIN = 0.0005;
const PASS_THROUGH_SHARE = 0.98;
const MISSING_LINES_PERCENT_MIN = 5;
const MISSING_LINES_MAX = 3;
/** A factor that puts some rows after all the others, and keeps them in order. */
const GOES_LAST = 2 ** -64;

/** @typedef {(a: number, b: number) => number} Order */
/** @typedef {(index: number) => number} Score */

/** The indexes with the highest scores above 0, without sorting them all.
 * @type {(count: number, score: Score, breakTie: Order, most: number) => number[]} */
function highest(count, score, breakTie, most) {
  /** @type {Order} */
  const order = (a, b) => score(b) - score(a) || breakTie(a, b);
  /** @type {number[]} */
  let kept = [];
  let least = Number.MIN_VALUE;
  for (let index = 0; index < count; index++) {
    if (score(index) < least || kept.push(index) < 4 * most) continue;
    kept = kept.sort(order).slice(0, most);
    least = score(kept[most - 1]);
  }
  return kept.sort(order).slice(0, most);
}

/** @type {(amounts: Amounts) => Score} */
const byWeight = ({ values, width }) => (index) => values[index * width];

/** What only the baseline has comes last.
 * @type {(amounts: Amounts) => Score} */
const byEitherWeight = (amounts) => (index) =>
  amounts.weight(index, NOW) || GOES_LAST * amounts.weight(index, BASELINE);

/** A thread that starts to wait for a lock stops waiting for work. The rise is the news.
 * @type {(sums: Sums, amounts: Amounts, least: number) => Score} */
const byChange = (sums, amounts, least) => (index) => {
  if (!amounts.has(index)) return 0;
  const change = sums.change(amounts.weight(index, NOW), amounts.weight(index, BASELINE));
  if (Math.abs(change) < least) return 0;
  if (change < 0 && sums.scope.isWait && sums.byRate) return -change * GOES_LAST ** 2;
  return Math.abs(change) || GOES_LAST;
};

/** The own and the total amount of each function. One is valid at a time. */
class FunctionSums {
  /** @param {Sums} sums */
  constructor(sums) {
    const count = tree.functions.length;
    this.sums = sums;
    this.self = new Amounts(count, sums.scope.width, "self");
    this.total = new Amounts(count, sums.scope.width, "total");
    /** A weighted majority vote for each function's main callee, as in callee_vote.h. */
    this.callee = new Int32Array(count);
    this.lead = reusedArray("lead", count);
    /** The weight in which each function is there again, by recursion. */
    this.again = reusedArray("again", count);
    this.hasCallers = false;
    /** Of stacks without their outermost callers. */
    this.cutSamples = 0;
    this.addSelves();
    this.addTotals();
  }

  addSelves() {
    const { byStack } = this.sums;
    for (let stack = 0; stack < tree.own.length; stack++) {
      if (!byStack.has(stack)) continue;
      const id = tree.functionOf[tree.own[stack]];
      if (id >= 0) this.self.add(id, byStack, stack);
    }
  }

  addTotals() {
    const { byNode } = this.sums;
    const { functionOf, parent, end } = tree;
    const countedUpTo = new Int32Array(tree.functions.length);
    for (let node = 1; node < tree.count; node++) {
      if (!byNode.has(node)) {
        node = end[node] - 1;
        continue;
      }
      const id = functionOf[node];
      if (id < 0) {
        if (parent[node]) this.cutSamples += samplesOf(byNode.at(node), NOW);
        continue;
      }
      const weight = byNode.weight(node, NOW);
      if (functionOf[parent[node]] >= 0) this.vote(functionOf[parent[node]], id, weight);
      if (node < countedUpTo[id]) {
        this.again[id] += weight;
      } else {
        this.total.add(id, byNode, node);
        countedUpTo[id] = end[node];
      }
    }
  }

  /** @type {(caller: number, callee: number, weight: number) => void} */
  vote(caller, callee, weight) {
    const lead = this.lead[caller] + (this.callee[caller] === callee ? weight : -weight);
    if (lead < 0) this.callee[caller] = callee;
    this.lead[caller] = Math.abs(lead);
    this.hasCallers = true;
  }

  /** Whether its total only repeats that of its one callee.
   * @type {(id: number) => boolean} */
  passesThrough(id) {
    const lead = this.lead[id] - this.self.weight(id, NOW) - 2 * this.again[id];
    if (lead <= 0 || lead < PASS_THROUGH_SHARE * this.total.weight(id, NOW)) return false;
    return lead >= PASS_THROUGH_SHARE * this.total.weight(this.callee[id], NOW);
  }

  /** @type {(matches: Matches) => Amount} */
  selfOf({ names, process }) {
    const sum = new Amounts(1, this.self.width);
    tree.functions.forEach((one, id) => {
      if (names[one.name] && (!process || one.process === process)) sum.add(0, this.self, id);
    });
    return sum.at(0);
  }

  /** A function that only one side has is shown at that side's widths.
   * @type {(id: number, amounts: Amounts) => Entry} */
  entry(id, amounts) {
    const label = report.names[tree.functions[id].name];
    const detail = report.names[tree.functions[id].process];
    const baseline = !this.total.weight(id, NOW) || (view.baseline && this.total.weight(id, BASELINE) > 0);
    const pick = { search: "", function: label, in: detail, baseline };
    return { id, label, detail, amount: amounts.at(id), pick };
  }

  /** @type {(amounts: Amounts, score: Score) => Entry[]} */
  rank(amounts, score) {
    const { functions } = tree;
    /** @type {Order} */
    const breakTie = (a, b) => amounts.weight(b, NOW) - amounts.weight(a, NOW) ||
                               functions[a].process - functions[b].process || functions[a].name - functions[b].name;
    return highest(functions.length, score, breakTie, report.top).map((id) => this.entry(id, amounts));
  }

  rankSelves() {
    return this.rank(this.self, byWeight(this.self));
  }

  rankTotals() {
    if (!this.hasCallers) return [];
    return this.rank(this.total, (id) => (this.passesThrough(id) ? 0 : this.total.weight(id, NOW)));
  }

  rankChanges() {
    const { sums, self } = this;
    const least = sums.byRate ? RATE_CHANGE_MIN : POINTS_CHANGE_MIN;
    return sums.compared ? this.rank(self, byChange(sums, self, least)) : [];
  }
}

/** @type {(labels: Labels, key: Filter) => Omit<Entry, "amount">} */
function describeLabels(labels, key) {
  const { names } = report;
  const label = names[key === "service" ? labels.service_name : labels[key]];
  const pick = { [key]: names[labels[key]], zoom: [] };
  if (key !== "thread") return { label, pick };
  return { label, detail: names[labels.process], pick: { ...pick, process: names[labels.process] } };
}

/** With `ofChanges`, those that have vanished are among them.
 * @type {(sums: Sums, key: Filter, ofChanges: boolean, most: number) => Entry[]} */
function rankLabels(sums, key, ofChanges, most) {
  const amounts = new Amounts(report.labels.length, sums.scope.width);
  /** The first labels with each value stand for it.
   * @type {Map<number, number>} */
  const firsts = new Map();
  /** @type {(index: number) => number} */
  const valueAt = (index) => {
    const labels = report.labels[index];
    return labels[key] + (key === "thread" ? labels.process * report.names.length : 0);
  };
  report.labels.forEach((labels, index) => {
    if (!labels[key] || !sums.byLabels.has(index)) return;
    const first = firsts.get(valueAt(index)) ?? index;
    firsts.set(valueAt(index), first);
    amounts.add(first, sums.byLabels, index);
  });
  /** @type {Order} */
  const breakTie = (a, b) => amounts.weight(b, NOW) - amounts.weight(a, NOW) || valueAt(a) - valueAt(b);
  return highest(report.labels.length, ofChanges ? byChange(sums, amounts, 0) : byWeight(amounts), breakTie, most)
    .map((index) => ({ ...describeLabels(report.labels[index], key), amount: amounts.at(index) }));
}

/** As much of the end of a path as tells it from the others, and two parts at least.
 * @type {(path: string, others: string[]) => string} */
function shortPath(path, others) {
  const parts = path.split("/");
  for (let count = 2; count < parts.length; count++) {
    const tail = parts.slice(-count).join("/");
    if (!others.some((other) => other !== path && `/${other}`.endsWith(`/${tail}`))) return tail;
  }
  return path;
}

/** @type {(functions: FunctionSums) => Entry[]} */
function rankLines(functions) {
  const { byStack } = functions.sums;
  const { places, stack_places: placeOf, names } = report;
  if (!places.length) return [];
  const amounts = new Amounts(placeOf.length, byStack.width, "lines");
  // A line is nearly always of one function, so a short chain of stacks stands for each place.
  const firstStack = new Int32Array(places.length + 1).fill(-1);
  const nextStack = new Int32Array(placeOf.length);
  const functionAt = (/** @type {number} */ stack) => tree.functionOf[tree.own[stack]];
  for (let stack = 0; stack < placeOf.length; stack++) {
    const place = placeOf[stack];
    if (!place || !places[place - 1].line || !byStack.weight(stack, NOW)) continue;
    let first = firstStack[place];
    while (first >= 0 && functionAt(first) !== functionAt(stack)) first = nextStack[first];
    if (first < 0) {
      nextStack[stack] = firstStack[place];
      firstStack[place] = stack;
      first = stack;
    }
    amounts.add(first, byStack, stack);
  }
  const stacks = highest(placeOf.length, byWeight(amounts), (a, b) => a - b, report.top);
  const files = stacks.map((stack) => names[places[placeOf[stack] - 1].file]);
  return stacks.map((stack, index) => {
    const { label, pick } = functions.entry(functionAt(stack), functions.self);
    const line = `${shortPath(files[index], files)}:${places[placeOf[stack] - 1].line}`;
    return { label: line, detail: label, amount: amounts.at(stack), pick };
  });
}

/** @type {(sums: Sums) => string[]} */
function explainMissingLines(sums) {
  const { places, stack_places: placeOf, names } = report;
  const weights = new Float64Array(places.length + 1);
  for (let stack = 0; stack < placeOf.length; stack++) {
    weights[placeOf[stack]] += sums.byStack.weight(stack, NOW);
  }
  const percentAt = (/** @type {number} */ index) => sums.percent(weights[index + 1], NOW);
  /** @type {Score} */
  const score = (index) => (places[index].line || percentAt(index) < MISSING_LINES_PERCENT_MIN ? 0 : percentAt(index));
  return highest(places.length, score, (a, b) => a - b, MISSING_LINES_MAX).map((index) =>
    `${formatPercent(percentAt(index))} in ${names[places[index].file]}: ${names[places[index].reason]}.`);
}
