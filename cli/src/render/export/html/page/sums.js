// Adds up the chosen samples: by node, by call path, and by function.

import { columns, page } from "./data.js";

const { nodeParent, nodeSpot, rowLane, rowNode, rowSlice, rowTally, spotFunction, tallies } = columns;

/** @returns {Tally} */
const nothing = () => [0, 0, 0];

/** @param {Float64Array} sums @param {number} index @returns {Tally} */
const tallyAt = (sums, index) => [sums[3 * index], sums[3 * index + 1], sums[3 * index + 2]];

/** @param {Float64Array | Tally} to @param {number} at @param {Float64Array} from @param {number} index */
function add(to, at, from, index) {
    to[3 * at] += from[3 * index];
    to[3 * at + 1] += from[3 * index + 1];
    to[3 * at + 2] += from[3 * index + 2];
}

/** The indices that have each key, in order. @param {ArrayLike<number>} keys @param {number} count */
function byKey(keys, count) {
    const starts = new Int32Array(count + 2);
    for (let at = 0; at < keys.length; at++) starts[keys[at] + 2]++;
    for (let key = 2; key < starts.length; key++) starts[key] += starts[key - 1];
    const indices = new Int32Array(keys.length);
    for (let at = 0; at < keys.length; at++) indices[starts[keys[at] + 1]++] = at;
    return (/** @type {number} */ key) => indices.subarray(starts[key], starts[key + 1]);
}

// A path is all nodes that have the same functions from the root. Path 0 is above all roots.
const [pathParent, pathFunction] = [[0], [-1]];
const nodePath = new Int32Array(nodeParent.length);
{
    /** @type {Map<number, number>[]} */
    const known = page.functions.map(() => new Map());
    for (let node = 0; node < nodePath.length; node++) {
        const parent = nodeParent[node] < 0 ? 0 : nodePath[nodeParent[node]];
        const id = spotFunction[nodeSpot[node]];
        let path = known[id].get(parent);
        if (path === undefined) {
            path = pathParent.push(parent) - 1;
            pathFunction.push(id);
            known[id].set(parent, path);
        }
        nodePath[node] = path;
    }
}
const pathCount = pathParent.length;
const childrenOf = byKey(pathParent.with(0, pathCount), pathCount + 1);
const pathsOf = byKey(pathFunction.with(0, page.functions.length), page.functions.length + 1);
const nodesOf = byKey(nodeSpot, spotFunction.length);

/** For each path, whether its function is also among its callers, where it has been counted. */
const recurs = new Uint8Array(pathCount);
{
    const open = new Int32Array(page.functions.length);
    for (const pending = Array.from(childrenOf(0)); pending.length; ) {
        const path = pending.pop() ?? 0;
        if (path < 0) {
            open[pathFunction[-path]]--;
            continue;
        }
        recurs[path] = open[pathFunction[path]]++ ? 1 : 0;
        pending.push(-path);
        for (const child of childrenOf(path)) pending.push(child);
    }
}

const nodeTotal = new Float64Array(3 * nodePath.length);
const [pathOwn, pathTotal] = [0, 1].map(() => new Float64Array(3 * pathCount));
const [functionOwn, functionTotal] = [0, 1].map(() => new Float64Array(3 * page.functions.length));
/** The order of a graph's frames, which narrowing must not shuffle. */
let firstTotals = pathTotal;

/** The first row with a time that is not before `seconds`. @param {number} seconds */
export function rowAt(seconds) {
    let [low, high] = [page.untimed, rowSlice.length];
    while (low < high) {
        const middle = (low + high) >> 1;
        if (rowSlice[middle] < seconds / page.step - 1e-6) low = middle + 1;
        else high = middle;
    }
    return low;
}

/** @param {State} state */
export function addUp({ range, showsIdle, trackKind, tracks }) {
    const isChosen = Uint8Array.from(page.lanes, lane =>
        Number((showsIdle || !lane.isIdle) && (!tracks.size || tracks.has(lane.tracks[trackKind]))),
    );
    for (const sums of [nodeTotal, pathOwn, functionOwn, functionTotal]) sums.fill(0);
    const [first, end] = range ? range.map(rowAt) : [0, page.isCounted ? page.untimed : rowNode.length];
    for (let row = first; row < end; row++) {
        if (isChosen[rowLane[row]]) add(nodeTotal, rowNode[row], tallies, rowTally[row]);
    }
    for (let node = 0; node < nodePath.length; node++) add(pathOwn, nodePath[node], nodeTotal, node);
    for (let node = nodePath.length - 1; node >= 0; node--) {
        if (nodeParent[node] >= 0) add(nodeTotal, nodeParent[node], nodeTotal, node);
    }
    pathTotal.set(pathOwn);
    for (let path = pathCount - 1; path > 0; path--) {
        add(pathTotal, pathParent[path], pathTotal, path);
        add(functionOwn, pathFunction[path], pathOwn, path);
        if (!recurs[path]) add(functionTotal, pathFunction[path], pathTotal, path);
    }
    if (firstTotals === pathTotal) firstTotals = pathTotal.slice();
}

export const whole = () => tallyAt(pathTotal, 0);

/** @param {number} id @returns {Cost} */
export const costOf = id => ({ own: tallyAt(functionOwn, id), total: tallyAt(functionTotal, id) });

/** @param {number} id */
export const ownWeight = id => functionOwn[3 * id];

/** @param {number} id */
export const totalWeight = id => functionTotal[3 * id];

/** The call tree from its roots. @returns {Box} */
export function topDown(path = 0) {
    const children = () =>
        Array.from(childrenOf(path).filter(child => pathTotal[3 * child] > 0))
            .toSorted((a, b) => firstTotals[3 * b] - firstTotals[3 * a])
            .map(child => topDown(child));
    return { id: pathFunction[path], tally: tallyAt(pathTotal, path), children };
}

/** The call tree from its leaves. @returns {Box} */
export function bottomUp() {
    /** `pairs` has a leaf and one of its callers in turn. @param {number[]} pairs @returns {Box[]} */
    const split = pairs => {
        /** @type {Map<number, Box & { above: number[] }>} */
        const boxes = new Map();
        for (let at = 0; at < pairs.length; at += 2) {
            const [leaf, path] = [pairs[at], pairs[at + 1]];
            let box = boxes.get(pathFunction[path]);
            if (!box) {
                /** @type {number[]} */
                const above = [];
                box = { id: pathFunction[path], tally: nothing(), above, children: () => split(above) };
                boxes.set(box.id, box);
            }
            add(box.tally, 0, pathOwn, leaf);
            if (pathParent[path]) box.above.push(leaf, pathParent[path]);
        }
        return Array.from(boxes.values()).toSorted((a, b) => b.tally[0] - a.tally[0]);
    };
    /** @type {number[]} */
    const leaves = [];
    for (let path = 1; path < pathCount; path++) if (pathOwn[3 * path] > 0) leaves.push(path, path);
    return { id: -1, tally: whole(), children: () => split(leaves) };
}

/** What each caller and each callee of a function has. A stack counts once for each. @param {number} id */
export function callsOf(id) {
    /** @type {Map<number, Cost>[]} */
    const [callers, callees] = [new Map(), new Map()];
    /** @param {Map<number, Cost>} costs @param {number} other @param {number} path */
    const count = (costs, other, path) => {
        if (other < 0 || !pathTotal[3 * path]) return;
        const cost = costs.get(other) ?? { own: nothing(), total: nothing() };
        costs.set(other, cost);
        add(cost.own, 0, pathOwn, path);
        const caller = pathFunction[pathParent[path]];
        for (let above = recurs[path] ? pathParent[path] : 0; above; above = pathParent[above]) {
            const isSame = pathFunction[above] === pathFunction[path];
            if (isSame && pathFunction[pathParent[above]] === caller) return;
        }
        add(cost.total, 0, pathTotal, path);
    };
    for (const path of pathsOf(id)) {
        count(callers, pathFunction[pathParent[path]], path);
        for (const child of childrenOf(path)) count(callees, pathFunction[child], child);
    }
    return { callers, callees };
}

/** What the stacks with any function that `matches` come to. @param {Uint8Array} matches */
export function matching(matches) {
    const [sum, isBelowOne] = [nothing(), new Uint8Array(pathCount)];
    for (let path = 1; path < pathCount; path++) {
        isBelowOne[path] = isBelowOne[pathParent[path]] | matches[pathFunction[path]];
        if (isBelowOne[path] && !isBelowOne[pathParent[path]]) add(sum, 0, pathTotal, path);
    }
    return sum;
}

/** What the stacks through any of `spots` come to. @param {Spots} spots */
export function through(spots) {
    const [sum, wanted] = [nothing(), new Set(spots)];
    for (const spot of wanted) {
        for (const node of nodesOf(spot)) {
            let above = recurs[nodePath[node]] ? nodeParent[node] : -1;
            while (above >= 0 && !wanted.has(nodeSpot[above])) above = nodeParent[above];
            if (above < 0) add(sum, 0, nodeTotal, node);
        }
    }
    return sum;
}
