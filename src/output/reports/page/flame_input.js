/* The pointer and the keyboard on the flame graph. One frame is marked: it has the keyboard's
 * focus, and is described below the graph, where a touch screen can read it too. */

/** Callers that stay in sight above a zoomed frame. */
const CALLERS_IN_SIGHT = 3;

/** @type {FlameGraph} */
let flame;
/** @type {Frame} */
let marked;

/** The view of a frame's callers and callees.
 * @type {(frame: Frame) => Partial<View>|null} */
function neighboursView(frame) {
  const id = tree.functionOf[frame.node];
  if (id < 0) return null;
  const process = view.inverted ? "" : report.names[tree.functions[id].process];
  return { search: "", function: frame.name, in: process, zoom: [] };
}

/** @type {(frame: Frame) => void} */
function markFrame(frame) {
  marked = frame;
  const { left, width } = flame.boxOf(frame);
  const shownWidth = Math.max(NARROWEST_OUTLINED_PX, width - 1);
  const mark = byId("mark");
  mark.style.top = `${frame.depth * ROW_PX}px`;
  mark.style.left = `${Math.min(left, flame.pixels - shownWidth)}px`;
  mark.style.width = `${shownWidth}px`;
  mark.setAttribute("aria-label", `Zoom to ${frame.name}`);
  byId("details").replaceChildren(...flame.describe(frame));
  byId("neighbours").hidden = !neighboursView(frame);
}

/** @type {(frame: Frame|null|undefined) => void} */
function moveMark(frame) {
  if (!frame) return;
  markFrame(frame);
  byId("mark").scrollIntoView({ block: "nearest" });
}

/** @type {(frame: Frame) => Frame[]} */
function visibleChildren(frame) {
  if (frame.depth < flame.focus.depth) return [flame.rows[frame.depth + 1][0].frame];
  return frame.children().filter(({ amount }) => weightOf(amount, flame.side) > 0);
}

/** @type {(frame: Frame) => Frame|undefined} */
function widestChild(frame) {
  return visibleChildren(frame).sort((a, b) => weightOf(b.amount, flame.side) - weightOf(a.amount, flame.side))[0];
}

/** A sibling however narrow, or else the next frame that is drawn in the row.
 * @type {(frame: Frame, step: number) => Frame|undefined} */
function frameBeside(frame, step) {
  const siblings = frame.parent ? visibleChildren(frame.parent) : [frame];
  const { left } = flame.boxOf(frame);
  const beyond = (flame.rows[frame.depth] ?? []).filter((box) =>
    box.frame.parent !== frame.parent && Math.sign(box.left - left) === step);
  return siblings[siblings.indexOf(frame) + step] ?? beyond[step > 0 ? 0 : beyond.length - 1]?.frame;
}

function showNeighbours() {
  const change = neighboursView(marked);
  if (!change) return;
  go(change);
  byId("mark").focus({ preventScroll: true });
  byId("highlight").scrollIntoView({ block: "nearest" });
}

/** @type {Map<string, () => void>} */
const FLAME_KEYS = new Map([
  ["ArrowUp", () => moveMark(marked.parent)],
  ["ArrowDown", () => moveMark(widestChild(marked))],
  ["ArrowLeft", () => moveMark(frameBeside(marked, -1))],
  ["ArrowRight", () => moveMark(frameBeside(marked, 1))],
  ["Enter", () => go({ zoom: marked.path() })],
  [" ", () => go({ zoom: marked.path() })],
  ["Backspace", () => go({ zoom: view.zoom.slice(0, -1) })],
  ["c", showNeighbours],
]);

/** @type {(pointer: MouseEvent) => Frame|undefined} */
function frameUnder({ clientX, clientY }) {
  const { left, top } = byId("frames").getBoundingClientRect();
  return flame.frameAt(clientX - left, clientY - top);
}

/** @type {(pointer: PointerEvent) => void} */
function describeUnder(pointer) {
  const frame = frameUnder(pointer);
  byId("flame").style.cursor = frame ? "pointer" : "";
  if (frame) showTooltip(pointer, flame.describe(frame));
  else hideTooltip();
}

/** @type {(click: MouseEvent) => void} */
function zoomToClick(click) {
  const frame = frameUnder(click);
  if (!frame) return;
  go({ zoom: frame.path() });
  byId("mark").focus({ preventScroll: true });
}

/** Scrolls the graph, and not the page, to a frame. After a zoom, it also makes room for the callees.
 * @type {(frame: Frame, zoomed: boolean) => void} */
function scrollToFrame(frame, zoomed) {
  const area = byId("flame-area");
  const top = frame.depth * ROW_PX;
  const inSight = top >= area.scrollTop && top + ROW_PX <= area.scrollTop + area.clientHeight;
  const inLowerHalf = top > area.scrollTop + area.clientHeight / 2;
  if (!inSight || (zoomed && inLowerHalf)) area.scrollTop = top - CALLERS_IN_SIGHT * ROW_PX;
}

function listenToFlame() {
  byId("flame").onclick = zoomToClick;
  byId("flame").onpointermove = describeUnder;
  byId("flame").onpointerleave = hideTooltip;
  byId("neighbours").onclick = showNeighbours;
  byId("mark").onkeydown = (press) => runKey(FLAME_KEYS, press);
  addEventListener("scroll", hideTooltip, { capture: true, passive: true });
}
