// What the command writes into the page. `../mod.rs` and `../columns.rs` are the other side.

interface PageDocument {
    /** What a weight of 1 is: so many seconds, a byte, or one of `noun`. */
    unit: { seconds: number | null; isBytes: boolean; noun: string };
    /** Whether the rows without a time are the whole run's counts, which the others are samples of. Times are then in instructions. */
    isCounted: boolean;
    /** How many CPUs run side by side, if each has a sample whenever any has. */
    cpus: number | null;
    /** Whether the whole run's `self` figures are counts, with no error. */
    isExact: boolean;
    showsIdle: boolean;
    functions: PageFunction[];
    parts: { name: string; isLibrary: boolean }[];
    /** Seconds in a slice of the timeline, and between two samples of one CPU. */
    step: number;
    interval: number;
    /** How many rows, the first, have no time. */
    untimed: number;
    states: string[];
    lanes: { state: number; isIdle: boolean; tracks: number[] }[];
    trackKinds: { name: string; tracks: string[] }[];
    eventTracks: string[];
    eventTexts: string[];
    code: Record<number, FunctionCode | undefined>;
    /** Why a function has none. */
    noCode: string;
    changes: Changes | null;
}

interface PageFunction {
    name: string;
    label: string;
    module: string;
    part: number | null;
    /** It is the root of a group, and no code. */
    isRoot: boolean;
    counted: { calls: number | null; totalError: number } | null;
}

/** Indices of spots. Their figure is what the stacks through any of them come to. */
type Spots = number[];

interface FunctionCode {
    note: string;
    files: { path: string; lines: SourceLine[] }[];
    /** The heading of each file. */
    headings: string[];
    instructions: Instruction[];
    blocks: { self: Spots; at_most: Spots }[];
}

interface SourceLine {
    line: number;
    text: string | null;
    self: Spots;
    total: Spots;
    in_calls: Spots;
    at_most: Spots;
}

interface Instruction {
    address: string;
    label: string | null;
    text: string;
    file: string | null;
    line: number | null;
    inlined: string | null;
    block: number | null;
    self: Spots;
    in_calls: Spots;
}

interface Changes {
    titles: string[];
    /** `heat` is the change of its own part, from -1 to 1. A tone is the sign of a real change. */
    rows: { function: number | null; name: string; heat: number; cells: string[]; tones: number[] }[];
    footer: string;
    /** What to say where a time or a track is chosen. */
    narrowed: string;
    legend: [string, string, string];
}

interface Columns {
    spotFunction: Int32Array;
    /** A node is a spot on one path from a root. Parents come first, and a root's is -1. */
    nodeParent: Int32Array;
    nodeSpot: Int32Array;
    /** Three numbers each: weight, samples and variance. */
    tallies: Float64Array;
    /** A row is the samples of one slice, node and lane. */
    rowSlice: Int32Array;
    rowNode: Int32Array;
    rowLane: Int32Array;
    rowTally: Int32Array;
    /** In seconds. */
    eventStart: Float64Array;
    eventLength: Float64Array;
    eventTrack: Int32Array;
    eventText: Int32Array;
}

/** Weight, samples and variance. */
type Tally = [number, number, number];

interface Cost {
    own: Tally;
    total: Tally;
}

/** A frame of the flame graph. */
interface Box {
    /** -1 for the root. */
    id: number;
    tally: Tally;
    children: () => Box[];
}

/** What the user has chosen. */
interface State {
    /** In seconds. */
    range: [number, number] | null;
    trackKind: number;
    tracks: Set<number>;
    showsIdle: boolean;
    isInverted: boolean;
    coloursChange: boolean;
    /** For each function, whether the search finds it. */
    matches: Uint8Array | null;
    selected: number;
    pane: string;
}

/** Changes the state, and draws what depends on it. */
type Change = (change: Partial<State>) => void;
