/* Draws the page from the view. Each step is redone only when what it depends on has changed. */

/** Remembers the last result, and the parts of the view that it was made from.
 * @template T */
class Memo {
  constructor() {
    this.key = "";
    /** @type {T|undefined} */
    this.value = undefined;
  }

  /** @param {unknown[]} parts @param {() => T} make @returns {T} */
  get(parts, make) {
    const key = JSON.stringify(parts);
    if (key !== this.key) this.value = make();
    this.key = key;
    return /** @type {T} */ (this.value);
  }
}

const memos = {
  /** @type {Memo<Sums>} */
  unzoomed: new Memo(),
  /** @type {Memo<FrameSource>} */
  source: new Memo(),
  /** @type {Memo<FunctionSums>} */
  zoomed: new Memo(),
  /** @type {Memo<Matches|null>} */
  matches: new Memo(),
  /** @type {Memo<MatchingFrame[]>} */
  matchingFrames: new Memo(),
  /** @type {Memo<void>} */
  menus: new Memo(),
  /** @type {Memo<void>} */
  timeline: new Memo(),
  /** @type {Memo<void>} */
  highlight: new Memo(),
  /** @type {Memo<void>} */
  charts: new Memo(),
};

/** The sums of the zoom, which everything but the graph shows.
 * @type {FunctionSums} */
let shownSums;

/** @type {(recording: Recording) => string} */
function describeRecording({ samples, lost, host, start_ns: start, end_ns: end, max_slowdown: slowdown }) {
  return joinKnown([host, start && end && formatSpan(start, end), formatPlural(samples, "sample"),
                    `${formatCount(lost)} lost`,
                    slowdown && `MaxCpuPercent slowed sampling up to ${Number(slowdown.toFixed(1))} times`]);
}

/** What the command was told to keep.
 * @type {() => string} */
function describeSelection() {
  const parts = Object.entries(report.selection ?? {}).map(([kind, globs]) => `${kind} ${globs.join(" or ")}`);
  if (report.task) parts.push(`task ${report.task}`);
  const rest = report.selection ? "; top-down and latencies are of the whole target" : "";
  return parts.length ? `Stacks are those of ${parts.join(" and ")}${rest}` : "";
}

/** @type {(sums: Sums) => (Node|string)[]} */
function describeRate(sums) {
  const { whole, scope } = sums;
  if (!sums.hasRate) return [];
  if (!sums.byRate) return [`${sums.formatRate(whole, NOW)} ${scope.rateUnit} on average`];
  const ends = `from ${sums.formatRate(whole, BASELINE)} to ${sums.formatRate(whole, NOW)}`;
  return [sums.changeElement(whole), ` ${scope.rateUnit}, ${ends}`];
}

/** @type {(functions: FunctionSums) => void} */
function showTotals({ sums, cutSamples, hasCallers }) {
  const { whole, scope } = sums;
  const spans = scope.spans[NOW];
  const end = Math.max(...spans.map((span) => span.end_ns));
  byId("rate").replaceChildren(...describeRate(sums));
  showText("counts", joinKnown([
    sums.formatCounts(whole, NOW),
    view.range && (spans.length ? formatSpan(spans[0].start_ns, end) : "not measured in this range"),
    view.compare && (sums.compared ? "against the rest of the time" : "none in the rest of the time"),
    view.zoom.length && `through ${fitLabel(view.zoom[view.zoom.length - 1], 300)}`,
    hasCallers && cutSamples && `${formatPercent((100 * cutSamples) / samplesOf(whole, NOW))} with cut stacks`,
    scope.obstacle,
  ]));
  const narrowed = view.range || view.zoom.length || scope.filters.length;
  byId("measurements-note").hidden = !narrowed;
}

function listMatches() {
  const { matches, focus, side } = flame;
  return memos.matchingFrames.get([memos.zoomed.key, memos.matches.key, view.inverted, side], () =>
    (matches ? matchingFrames(shownSums.sums, matches, focus, side) : []));
}

/** @type {(matches: Matches|null) => Frame|undefined} */
function showMatch(matches) {
  const found = view.match ? listMatches()[view.match - 1] : undefined;
  const position = found && `frame ${formatCount(view.match)} of ${formatCount(listMatches().length)}`;
  showText("matched", matches ? joinKnown([describeMatches(shownSums, matches), position]) : "");
  byId("match-steps").hidden = !flame.matches;
  byId("mark").classList.toggle("found", found !== undefined);
  return found && flame.focus.source.root.find(pathTo(found.node, found.start));
}

/** @type {(focus: Frame, side: number, matches: Matches|null, pixels: number) => void} */
function showGraph(focus, side, matches, pixels) {
  const moved = marked?.source !== focus.source || flame.focus !== focus;
  const anyMatch = matches && weightOf(shownSums.sums.amountOf(matches.stacks), side) > 0;
  const matchesBefore = flame?.matches;
  flame = new FlameGraph(focus, side, anyMatch ? matches : null, pixels);
  flame.draw(byId("frames"), /** @type {HTMLCanvasElement} */ (byId("slivers")));
  byId("legend").replaceChildren(...flame.legend());
  markFrame(showMatch(matches) ?? (moved ? focus : marked));
  const newMatch = flame.matches === matchesBefore || view.match ? undefined : flame.widestMatch();
  if (newMatch || moved || view.match) scrollToFrame(newMatch ?? marked, moved);
  hideTooltip();
}

/** @type {(focus: Frame|undefined, side: number) => string} */
function explainEmptyGraph(focus, side) {
  if (!focus) return "This view has no samples in the frame that is zoomed to.";
  if (weightOf(focus.amount, side)) return "";
  if (weightOf(focus.amount, 1 - side)) return `Only ${side ? "now" : "the baseline"} has samples here; change Widths.`;
  return "This view has no samples.";
}

function render() {
  // Asked after any change to the page, this would cost a layout.
  const pixels = byId("flame").clientWidth;
  view = parseAddress(location.hash);
  const filters = [view.event, ...FILTERS.map((key) => view[key])];
  const scopeKey = [...filters, view.range, view.compare];
  const noStacks = () => new Uint8Array(tree.leaf.length);
  const unzoomed = memos.unzoomed.get(scopeKey, () => new Sums(new Scope(view), noStacks().fill(1), "unzoomed"));
  const side = view.baseline && unzoomed.compared ? BASELINE : NOW;
  const source = memos.source.get([scopeKey, view.inverted, side], () =>
    (view.inverted ? new InvertedSource(unzoomed, side) : new TopDownSource(unzoomed)));
  const focus = source.root.find(view.zoom);
  shownSums = memos.zoomed.get([scopeKey, view.zoom, view.zoom.length && view.inverted], () => {
    if (focus === source.root) return new FunctionSums(unzoomed);
    return new FunctionSums(new Sums(unzoomed.scope, focus ? source.stacksOf(focus) : noStacks(), "zoomed"));
  });
  const matches = memos.matches.get([view.search, view.function, view.in], () => findMatches(view));
  memos.menus.get(filters, () => FILTERS.forEach((key) => offerFilter(unzoomed.scope, key)));
  showControls(unzoomed.compared);
  showText("empty", explainEmptyGraph(focus, side));
  showTotals(shownSums);
  memos.timeline.get([memos.zoomed.key, memos.matches.key], () => showTimeline(shownSums.sums, matches));
  memos.highlight.get([memos.zoomed.key, memos.matches.key, side], () => showHighlight(shownSums, matches));
  memos.charts.get([memos.zoomed.key, side], () => showCharts(shownSums));
  updateLinks();
  showGraph(focus ?? emptyFrame(source), side, matches, pixels);
}

function startProfile() {
  byId("profile").hidden = false;
  byId("resampled").hidden = !report.resampled;
  listenToControls();
  listenToTimeline();
  listenToFlame();
  addEventListener("popstate", render);
  addEventListener("resize", () => byId("flame").clientWidth !== flame.pixels && render());
  render();
}

async function openReport() {
  await loadData();
  if (report.title) document.title = `cpustall: ${report.title}`;
  showText("title", report.title ?? "report");
  showText("failure", report.command_failure);
  showText("span", describeRecording(report));
  showText("baseline-span", report.baseline && `Baseline: ${describeRecording(report.baseline)}`);
  showText("selection", describeSelection());
  showText("reading", report.reading);
  showText("advice", report.advice);
  byId("measurements").append(...measurementCards());
  if (report.events.length) startProfile();
  byId("loading").remove();
}

openReport().catch((error) => {
  showText("loading", `This report cannot be shown: ${error}. The file may be cut short, or the browser too old.`);
  throw error;
});
