/** What page_data.c writes: the JSON report of docs/formats.md less its `events`, and the stacks. */
interface PageData extends Recording {
  title?: string;
  command_failure?: string;
  task?: string;
  selection?: Record<string, string[]>;
  no_topdown_reason?: string;
  baseline?: Recording;
  /** Rows of each chart. */
  top: number;
  resampled: boolean;
  events: SampledEvent[];
  first_event: number;
  /** No columns when there is no timeline. */
  axis: { start_ns: number; step_ns: number; columns: number };
  /** In order of their starts. `events` has a bit for each event that was measured. */
  spans: { start_ns: number; end_ns: number; gap_ns: number; events: number }[];
  /** Sorted, so that the empty name is the first. Everything below refers to them by index. */
  names: string[];
  /** By name: a bit for each kind of frame that has it. */
  kinds: number[];
  labels: Labels[];
  /** A line of a source file, or a program that has no lines and the reason. */
  places: { file: number; line: number; reason: number }[];
  /** For each stack: how many frames it shares with the one before, how many it adds, and those. */
  paths: number[];
  /** By stack: how far from the leaf the function is whose own time it is. */
  own_levels: number[];
  /** By stack: the index + 1 of that function's place, or 0. */
  stack_places: number[];
  groups: Group[];
}

interface Recording extends Record<LatencyKey, Record<string, Histogram>> {
  host?: string;
  start_ns?: number;
  end_ns?: number;
  gap_ns?: number;
  samples: number;
  lost: number;
  max_slowdown?: number;
  memload_threshold_cycles?: number;
  memload_period?: number;
  reading?: string;
  advice?: string;
  ipc?: number;
  topdown: Record<string, TopdownNode>;
}

interface TopdownNode {
  level: number;
  percent: number;
  measured_percent?: number;
  threshold?: number;
  flagged: boolean;
}

type LatencyKey = "memloads" | "memloads_cache" | "probe" | "tasks" | "task_memloads";

interface Percentiles {
  samples: number;
  p50: number;
  p90: number;
  p99: number;
  max: number;
}

interface Histogram extends Percentiles {
  meaning?: string;
  weight: number;
  buckets: { le: number; weight: number }[];
  scopes: Record<string, Percentiles>;
}

interface SampledEvent {
  name: string;
  unit: "nanoseconds" | "cycles" | "events";
  in_baseline: boolean;
}

/** A service goes by its cgroup, since two may show the same name. */
type Filter = "service" | "process" | "thread" | "task";

interface Labels extends Record<Filter, number> {
  side: number;
  event: number;
  service_name: number;
}

/** The samples of one set of labels in one span. */
interface Group {
  labels: number;
  /** The index + 1 of the span, or 0. */
  span: number;
  /** Each is a stack's index less that of the one before. */
  steps: number[];
  /** Samples and weight, for each step. */
  counts: number[];
}

/** All that the address holds. An empty string chooses nothing. */
interface View extends Record<Filter, string> {
  event: string;
  /** The first column of the timeline that is selected, and the one after the last. */
  range: [number, number] | null;
  /** The time outside the range is the baseline. */
  compare: boolean;
  inverted: boolean;
  /** Widths are the baseline's. */
  baseline: boolean;
  /** Names, from below the root to the frame that fills the width. */
  zoom: string[];
  search: string;
  /** The function whose callers and callees are shown, and its process. */
  function: string;
  in: string;
  /** Which matching frame is marked, from 1. */
  match: number;
}

/** Weight and samples, then the same for the baseline. */
type Amount = number[];

/** The call tree of all stacks, in preorder. Node 0 is the root, and its children are processes. */
interface CallTree {
  count: number;
  parent: Int32Array;
  /** The node after the last of its subtree. */
  end: Int32Array;
  name: Int32Array;
  kind: Uint8Array;
  /** A function is a name within a process; -1 for a node that is none. */
  functionOf: Int32Array;
  functions: { name: number; process: number }[];
  /** By stack: its last node, and the node whose own time it is. */
  leaf: Int32Array;
  own: Int32Array;
  /** By name: whether any node has it. */
  hasName: Uint8Array;
  nameIds: Map<string, number>;
}

/** A row of a chart. */
interface Entry {
  label: string;
  detail?: string;
  amount: Amount;
  /** What a click on it changes. */
  pick?: Partial<View>;
  /** Its index in the call tree's `functions`. */
  id?: number;
}

/** The functions that the view highlights. */
interface Matches {
  /** By name. */
  names: Uint8Array;
  /** The name of the one process that counts, or 0. */
  process: number;
  /** By node: whether it or one of its callers matches. */
  inside: Uint8Array;
  /** By stack. */
  stacks: Uint8Array;
  reading: "function" | "text" | "pattern" | "invalid";
}

/** Not yet in TypeScript's own library. */
declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: "gzip");
}
