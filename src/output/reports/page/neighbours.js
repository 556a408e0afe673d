/* The panel below the graph: the functions that a search found, or one function's callers and
 * callees. */

/** Adds up what passes between a function and each of its neighbours. A stack counts once for a
 * neighbour, however often it recurs. */
class NeighbourSums {
  /** @param {FunctionSums} functions @param {string} use */
  constructor(functions, use) {
    const count = tree.functions.length;
    this.functions = functions;
    this.amounts = new Amounts(count, functions.sums.scope.width, use);
    this.countedUpTo = new Int32Array(count);
  }

  /** `node` is the callee's, and they come in preorder.
   * @type {(id: number, node: number) => void} */
  add(id, node) {
    if (node < this.countedUpTo[id]) return;
    this.amounts.add(id, this.functions.sums.byNode, node);
    this.countedUpTo[id] = tree.end[node];
  }

  rank() {
    return this.functions.rank(this.amounts, byEitherWeight(this.amounts));
  }
}

/** @type {(functions: FunctionSums, matches: Matches) => {callers: Entry[], callees: Entry[]}} */
function findNeighbours(functions, matches) {
  const { byNode } = functions.sums;
  const { functionOf, parent } = tree;
  const callers = new NeighbourSums(functions, "callers");
  const callees = new NeighbourSums(functions, "callees");
  /** Where it has no caller: at the start of a stack, and below the mark of a cut. */
  const uncalled = new Amounts(2, byNode.width);
  for (let node = 1; node < tree.count; node++) {
    if (!matches.inside[node] || !byNode.has(node)) continue;
    if (nodeMatches(matches, parent[node]) && functionOf[node] >= 0) callees.add(functionOf[node], node);
    if (!nodeMatches(matches, node)) continue;
    if (functionOf[parent[node]] >= 0) callers.add(functionOf[parent[node]], node);
    else uncalled.add(Number(tree.kind[parent[node]] === KIND.marker), byNode, node);
  }
  const rest = ["[start of the stack]", "[cut]"]
    .map((label, index) => ({ label, amount: uncalled.at(index) }))
    .filter((_, index) => uncalled.has(index));
  return { callers: [...callers.rank(), ...rest], callees: callees.rank() };
}

/** @type {(functions: FunctionSums, matches: Matches) => HTMLElement[]} */
function neighboursPanel(functions, matches) {
  const { sums } = functions;
  const { callers, callees } = findNeighbours(functions, matches);
  const withDetail = !matches.process && hasManyProcesses(sums);
  /** @type {(id: string, title: string, entries: Entry[]) => HTMLElement} */
  const list = (id, title, entries) => {
    const body = entries.length ? entryTable(sums, entries, { withDetail }) : element("p", "muted", "None.");
    return Object.assign(element("div", "", element("h3", "", title), body), { id });
  };
  return [list("callers", "Callers", callers), list("callees", "Callees", callees)];
}

/** @type {(sums: Sums, label: string, amount: Amount) => HTMLElement} */
function amountSummary(sums, label, amount) {
  const rate = sums.hasRate && `${sums.formatRate(amount, NOW)} ${sums.scope.rateUnit}`;
  const figures = joinKnown([rate, sums.formatShare(amount, NOW), formatPlural(samplesOf(amount, NOW), "sample")]);
  const change = sums.compared ? [sums.changeElement(amount), sums.byRate ? " to " : " points to "] : [];
  return element("span", "", element("span", "muted", `${label} `), ...change, figures);
}

/** @type {(functions: FunctionSums, matches: Matches|null) => void} */
function showHighlight(functions, matches) {
  const ofFunction = matches?.reading === "function";
  const weight = byEitherWeight(functions.total);
  const found = matches && !ofFunction
    ? functions.rank(functions.total, (id) => matches.names[tree.functions[id].name] && weight(id))
    : [];
  byId("highlight").hidden = !ofFunction && !found.length;
  if (!matches) return;
  showText("highlight-title", ofFunction ? view.function : "Matching functions (total, with callees)");
  showText("highlight-process", ofFunction && view.in ? `in ${view.in}` : "");
  const { sums } = functions;
  byId("itself").hidden = !ofFunction;
  byId("itself").replaceChildren(amountSummary(sums, "Total", sums.amountOf(matches.stacks)),
                                 amountSummary(sums, "Self", functions.selfOf(matches)));
  const withDetail = hasManyProcesses(sums);
  const parts = ofFunction ? neighboursPanel(functions, matches) : [entryTable(sums, found, { withDetail })];
  byId("highlight-body").replaceChildren(...parts);
}
