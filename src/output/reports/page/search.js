/* What a search or a chosen function matches. */

/** @type {string[]|undefined} */
let lowerCaseNames;

/** @type {(test: (id: number) => boolean) => Uint8Array} */
function markNames(test) {
  const found = new Uint8Array(report.names.length);
  for (let id = 0; id < found.length; id++) if (tree.hasName[id] && test(id)) found[id] = 1;
  return found;
}

/** Names are full of brackets, dots and stars. So a query is plain text if any name contains it, and
 * only otherwise a regular expression.
 * @type {(query: string) => Pick<Matches, "names"|"reading">} */
function searchNames(query) {
  lowerCaseNames ??= report.names.map((name) => name.toLowerCase());
  const lowerCase = lowerCaseNames;
  const text = query.toLowerCase();
  const names = markNames((id) => lowerCase[id].includes(text));
  if (names.includes(1) || !/[\\^$.|?*+()[\]{}]/.test(query)) return { names, reading: "text" };
  try {
    const pattern = new RegExp(query, "i");
    return { names: markNames((id) => pattern.test(report.names[id])), reading: "pattern" };
  } catch (error) {
    if (error instanceof SyntaxError) return { names, reading: "invalid" };
    throw error;
  }
}

/** @type {(matches: Omit<Matches, "inside"|"stacks">, node: number) => boolean} */
function nodeMatches({ names, process, reading }, node) {
  if (!names[tree.name[node]]) return false;
  if (reading !== "function") return true;
  const id = tree.functionOf[node];
  return id >= 0 && (!process || tree.functions[id].process === process);
}

/** @type {(chosen: View) => Matches|null} */
function findMatches(chosen) {
  const query = chosen.search.trim();
  if (!query && !chosen.function) return null;
  const wanted = nameId(chosen.function);
  /** @type {Omit<Matches, "inside"|"stacks">} */
  const matches = query
    ? { ...searchNames(query), process: 0 }
    : { names: markNames((id) => id === wanted), reading: "function", process: nameId(chosen.in) };
  const { names } = matches;
  const nameOf = tree.name;
  const inside = new Uint8Array(tree.count);
  for (let node = 1; node < tree.count; node++) {
    if (!names[nameOf[node]] || !nodeMatches(matches, node)) continue;
    inside.fill(1, node, tree.end[node]);
    node = tree.end[node] - 1;
  }
  const stacks = new Uint8Array(tree.leaf.length);
  for (let stack = 0; stack < stacks.length; stack++) stacks[stack] = inside[tree.leaf[stack]];
  return { ...matches, inside, stacks };
}

/** The names from just below the root of the graph down to a node. In an inverted graph, that is
 * from `start`, the node of a stack's own time.
 * @type {(node: number, start: number|undefined) => string[]} */
function pathTo(node, start) {
  const names = [];
  const last = start === undefined ? 0 : tree.parent[node];
  for (let at = start ?? node; at !== last; at = tree.parent[at]) names.push(report.names[tree.name[at]]);
  return start === undefined ? names.reverse() : names;
}

/** @typedef {{node: number, start?: number, weight: number}} MatchingFrame */

/** @type {(sums: Sums, matches: Matches, focus: Frame, side: number) => MatchingFrame[]} */
function matchingTopDown({ byNode }, matches, focus, side) {
  const found = [];
  for (let node = focus.node; node < tree.end[focus.node];) {
    const weight = byNode.weight(node, side);
    const matched = weight > 0 && nodeMatches(matches, node);
    if (matched) found.push({ node, weight });
    node = matched || !weight ? tree.end[node] : node + 1;
  }
  return found;
}

/** @type {(sums: Sums, matches: Matches, focus: Frame, side: number) => MatchingFrame[]} */
function matchingInverted({ byStack }, matches, focus, side) {
  /** By a hash of the path.
   * @type {Map<number, MatchingFrame>} */
  const found = new Map();
  for (let stack = 0; stack < tree.own.length; stack++) {
    const weight = byStack.weight(stack, side);
    if (!weight || !matches.stacks[stack]) continue;
    let hash = 0;
    for (let node = tree.own[stack], depth = 1; node; node = tree.parent[node], depth++) {
      hash = Math.imul(hash ^ (hash >>> 15), 0x9e3779b1) + tree.name[node];
      if (depth < focus.depth || !nodeMatches(matches, node)) continue;
      const frame = found.get(hash) ?? { node, start: tree.own[stack], weight: 0 };
      frame.weight += weight;
      found.set(hash, frame);
      break;
    }
  }
  return [...found.values()];
}

/** The matching frames within the zoom that have none above them, the widest first.
 * @type {(sums: Sums, matches: Matches, focus: Frame, side: number) => MatchingFrame[]} */
function matchingFrames(sums, matches, focus, side) {
  const find = focus.source instanceof InvertedSource ? matchingInverted : matchingTopDown;
  return find(sums, matches, focus, side).sort((a, b) => b.weight - a.weight);
}

/** @type {(functions: FunctionSums, matches: Matches) => string} */
function describeMatches(functions, matches) {
  const { sums } = functions;
  if (matches.reading === "invalid") return "No name has this text, and it is not a valid pattern";
  if (!matches.names.includes(1)) {
    const absent = { function: "is that", text: "has this text", pattern: "has this text or fits this pattern" };
    return `No name ${absent[matches.reading]}`;
  }
  const amount = sums.amountOf(matches.stacks);
  const how = matches.reading === "pattern" ? " as a pattern" : "";
  const before = sums.compared ? `, ${sums.formatShare(amount, BASELINE)} in the baseline` : "";
  const own = matches.reading === "function" ? ` (${sums.formatShare(functions.selfOf(matches), NOW)} self)` : "";
  return `${sums.formatShare(amount, NOW)}${view.zoom.length ? " of the zoom" : ""} matched${how}${own}${before}`;
}
