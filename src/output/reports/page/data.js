/* Unpacks the data, and builds the call tree that every view is a sum over. */

/** @type {PageData} */
let report;
/** @type {CallTree} */
let tree;

const KIND = { process: 0, marker: 1, user: 2, kernel: 3, jit: 4 };
const KERNEL_BIT = 2;
const JIT_BIT = 4;

/** @type {() => Promise<PageData>} */
function unpackData() {
  const text = atob(byId("data").textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const packed = /** @type {ReadableStream<Uint8Array>} */ (new Response(bytes).body);
  return new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @type {(name: number, callerKind: number) => number} */
function frameKind(name, callerKind) {
  const kinds = report.kinds[name];
  if (!kinds) return KIND.marker;
  // Some names, such as memcpy, exist on both sides.
  if (kinds === KERNEL_BIT || (kinds & KERNEL_BIT && callerKind === KIND.kernel)) {
    return KIND.kernel;
  }
  return kinds === JIT_BIT ? KIND.jit : KIND.user;
}

/** @type {() => CallTree} */
function emptyTree() {
  const { paths, names, own_levels: levels } = report;
  const count = 1 + paths.length - 2 * levels.length;
  return {
    count,
    parent: new Int32Array(count),
    end: new Int32Array(count),
    name: new Int32Array(count),
    kind: new Uint8Array(count),
    functionOf: new Int32Array(count).fill(-1),
    functions: [],
    leaf: new Int32Array(levels.length),
    own: new Int32Array(levels.length),
    hasName: new Uint8Array(names.length),
    nameIds: new Map(names.map((name, id) => [name, id])),
  };
}

/** @type {(made: CallTree) => void} */
function addNodes(made) {
  const { paths, own_levels: levels } = report;
  const path = [0];
  let node = 1;
  for (let stack = 0, at = 0; at < paths.length; stack++) {
    let depth = paths[at++];
    for (let added = paths[at++]; added; added--) {
      made.parent[node] = path[depth];
      made.name[node] = paths[at++];
      path[++depth] = node++;
    }
    made.leaf[stack] = path[depth];
    made.own[stack] = path[depth - levels[stack]];
  }
  for (node = made.count - 1; node >= 0; node--) {
    made.end[node] ||= node + 1;
    made.end[made.parent[node]] ||= made.end[node];
  }
}

/** @type {(made: CallTree) => void} */
function addFunctions(made) {
  const latest = new Int32Array(report.names.length).fill(-1);
  let process = 0;
  for (let node = 1; node < made.count; node++) {
    const name = made.name[node];
    made.hasName[name] = 1;
    if (!made.parent[node]) {
      process = name;
      continue;
    }
    made.kind[node] = frameKind(name, made.kind[made.parent[node]]);
    if (made.kind[node] === KIND.marker) continue;
    if (latest[name] < 0 || made.functions[latest[name]].process !== process) {
      latest[name] = made.functions.push({ name, process }) - 1;
    }
    made.functionOf[node] = latest[name];
  }
}

async function loadData() {
  report = await unpackData();
  tree = emptyTree();
  addNodes(tree);
  addFunctions(tree);
  report.paths = [];
}

/** -1 for a name that the page does not have.
 * @type {(name: string) => number} */
const nameId = (name) => tree.nameIds.get(name) ?? -1;
