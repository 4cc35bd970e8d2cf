// The flame graph. It hangs from its root, so that the root is in view however deep it is.

import { page } from "./data.js";
import { brushOf, colourOfHeat, colourOfPart, error, find, inWords, isDark, make, share, swatch } from "./show.js";
import { bottomUp, topDown, whole } from "./sums.js";

const FRAME_HEIGHT = 19;
/** Rows that are laid out below those in view. */
const ROWS_AHEAD = 12;

/** @typedef {{ box: Box, parent: Placed | null, depth: number, left: number, width: number }} Placed */

/** The functions that lead to a frame. @param {Placed} placed */
function pathTo(placed) {
    const path = [];
    for (let at = placed; at.parent; at = at.parent) path.push(at.box.id);
    return path.toReversed();
}

/** The last word of a path, which says more than its start. @param {string} name */
function endOf(name) {
    let [start, depth] = [0, 0];
    for (const { 0: token, index } of name.matchAll(/->|[<(>)]|::(?![{<])/g)) {
        if (token === "::" && !depth) start = index + 2;
        if (token.length === 1) depth += "<(".includes(token) ? 1 : -1;
    }
    return name.slice(start);
}

/** @param {State} state @param {Change} change */
export function flameGraph(state, change) {
    const [pane, tip, legend] = ["#flame", "#tip", "#legend"].map(find);
    const canvas = /** @type {HTMLCanvasElement} */ (find("#flame canvas"));
    const unzoom = /** @type {HTMLButtonElement} */ (find("#unzoom"));
    const changeOf = new Map(page.changes?.rows.map(row => [row.function, row]));
    /** The paths to the frame that fills the width, and to the one that the keys are at. @type {number[][]} */
    let [zoom, cursor] = [[], []];
    /** @type {Placed[][]} */
    let rows = [];

    function layOut() {
        const box = state.isInverted ? bottomUp() : topDown();
        rows = [[{ box, parent: null, depth: 0, left: 0, width: pane.clientWidth }]];
        const last = Math.max(cursor.length + 1, (pane.scrollTop + pane.clientHeight) / FRAME_HEIGHT + ROWS_AHEAD);
        while (rows.length <= last) {
            const [row, depth] = [/** @type {Placed[]} */ ([]), rows.length];
            for (const parent of rows[depth - 1]) {
                const children = parent.box.children();
                const zoomed = children.find(child => child.id === zoom[depth - 1]);
                if (!zoomed) zoom.length = Math.min(zoom.length, depth - 1);
                let left = parent.left;
                for (const child of zoomed ? [zoomed] : children) {
                    const width = parent.width * (zoomed ? 1 : child.tally[0] / parent.box.tally[0]);
                    if (width >= 0.4) row.push({ box: child, parent, depth, left, width });
                    left += width;
                }
            }
            if (!row.length) break;
            rows.push(row);
        }
        unzoom.disabled = !zoom.length;
        /** @type {HTMLElement} */ (canvas.parentElement).style.height = `${rows.length * FRAME_HEIGHT}px`;
    }

    /** The frame at `cursor`, or as far along that as there is one. */
    function atCursor() {
        let placed = rows[0][0];
        for (const id of cursor) {
            const next = rows[placed.depth + 1]?.find(of => of.parent === placed && of.box.id === id);
            if (!next) break;
            placed = next;
        }
        return placed;
    }

    /** @param {number} id */
    function colourOf(id) {
        if (id < 0) return colourOfPart(null);
        if (state.coloursChange) return colourOfHeat(changeOf.get(id)?.heat ?? 0);
        return colourOfPart(page.functions[id].part, ((id * 7) % 5) * 0.012 - 0.024);
    }

    function paint() {
        const brush = brushOf(canvas, pane.clientWidth, pane.clientHeight);
        const ink = isDark() ? "#f4f5f8" : "#14171d";
        brush.font = `12px ${getComputedStyle(pane).getPropertyValue("--mono")}`;
        brush.strokeStyle = ink;
        const letter = brush.measureText("m").width;
        const first = Math.floor(pane.scrollTop / FRAME_HEIGHT);
        const focused = pane.matches(":focus-visible") ? atCursor() : null;
        for (const placed of rows.slice(first, first + pane.clientHeight / FRAME_HEIGHT + 2).flat()) {
            const { box, depth, left, width } = placed;
            const top = depth * FRAME_HEIGHT - pane.scrollTop;
            const isMissed = state.matches && !state.matches[box.id];
            brush.globalAlpha = isMissed ? 0.25 : depth < zoom.length ? 0.6 : 1;
            brush.fillStyle = colourOf(box.id);
            brush.fillRect(left, top, width > 2 ? width - 1 : width, FRAME_HEIGHT - 1);
            brush.globalAlpha = isMissed ? 0.5 : 1;
            if (placed === focused || (box.id === state.selected && width > 4)) {
                brush.lineWidth = placed === focused ? 3 : 1;
                brush.strokeRect(left + 0.5, top + 0.5, width - 2, FRAME_HEIGHT - 2);
            }
            const [name, room] = [page.functions[box.id]?.name ?? "all", Math.floor((width - 7) / letter)];
            if (room < Math.min(4, name.length)) continue;
            const shown = name.length <= room ? name : endOf(name);
            brush.fillStyle = ink;
            brush.fillText(shown.length <= room ? shown : `${shown.slice(0, room - 1)}…`, left + 4, top + 13, width - 6);
        }
    }

    function listColours() {
        const parts = new Set(rows.flat().map(({ box }) => page.functions[box.id]?.part));
        const entries =
            state.coloursChange && page.changes
                ? page.changes.legend.map((name, at) => [name, colourOfHeat([1, -1, 0][at])])
                : page.parts.flatMap(({ name }, part) => (parts.has(part) ? [[name, colourOfPart(part)]] : []));
        legend.replaceChildren(...entries.map(([name, colour]) => make("li", "", swatch(colour), name)));
    }

    function draw() {
        tip.hidden = true;
        layOut();
        listColours();
        paint();
    }

    /** @param {Placed | undefined} placed @param {number} x @param {number} y */
    function describe(placed, x, y) {
        tip.hidden = !placed || !whole()[0];
        if (!placed) return;
        const { id, tally } = placed.box;
        const [about, changed] = [page.functions[id], changeOf.get(id)];
        const part = page.parts[about?.part ?? -1]?.name;
        tip.replaceChildren(
            make("b", "", about?.label ?? "all"),
            make("div", "", `${share(tally)} ${error(tally)}, ${inWords(tally)}`),
            make("div", "faint", Array.from(new Set([about?.module, part].filter(Boolean))).join(" · ")),
            changed?.heat ? make("div", "", `self: ${changed.cells[0]} → ${changed.cells[1]}`) : "",
        );
        tip.style.left = "0";
        tip.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - tip.offsetWidth - 8))}px`;
        tip.style.top = `${Math.min(y + 16, innerHeight - tip.offsetHeight - 4)}px`;
    }

    /** @param {MouseEvent} event */
    function under({ offsetX, offsetY }) {
        const row = rows[Math.floor((offsetY + pane.scrollTop) / FRAME_HEIGHT)];
        return row?.find(({ left, width }) => left <= offsetX && offsetX < left + width);
    }

    /** @param {Placed} placed */
    function moveTo(placed) {
        cursor = pathTo(placed);
        const top = placed.depth * FRAME_HEIGHT;
        pane.scrollTop = Math.min(top, Math.max(pane.scrollTop, top + FRAME_HEIGHT - pane.clientHeight));
        draw();
        if (page.functions[placed.box.id]?.isRoot === false) change({ selected: placed.box.id });
    }

    /** @param {number[]} path */
    function zoomTo(path) {
        const wasZoomed = zoom.length > 0;
        zoom = path;
        if (!path.length) pane.scrollTop = 0;
        draw();
        return wasZoomed;
    }

    canvas.addEventListener("mousemove", event => describe(under(event), event.clientX, event.clientY));
    canvas.addEventListener("mouseleave", () => (tip.hidden = true));
    canvas.addEventListener("click", event => {
        const placed = under(event);
        if (!placed) return;
        zoom = pathTo(placed);
        moveTo(placed);
    });
    pane.addEventListener("keydown", event => {
        const placed = atCursor();
        const row = rows[placed.depth];
        const targets = {
            ArrowUp: placed.parent,
            ArrowDown: rows[placed.depth + 1]?.find(of => of.parent === placed),
            ArrowLeft: row[row.indexOf(placed) - 1],
            ArrowRight: row[row.indexOf(placed) + 1],
            Enter: placed,
        };
        if (!(event.key in targets)) return;
        event.preventDefault();
        if (event.key === "Enter") zoom = pathTo(placed);
        moveTo(targets[/** @type {keyof typeof targets} */ (event.key)] ?? placed);
        const [{ left, top }, now] = [canvas.getBoundingClientRect(), atCursor()];
        describe(now, left + now.left, top + now.depth * FRAME_HEIGHT - pane.scrollTop + 6);
    });
    pane.addEventListener("scroll", () => {
        layOut();
        paint();
    });
    pane.addEventListener("focus", paint);
    pane.addEventListener("blur", () => {
        tip.hidden = true;
        paint();
    });
    unzoom.addEventListener("click", () => zoomTo([]));
    new ResizeObserver(draw).observe(pane);
    return { draw, paint, zoomOut: () => zoomTo([]) };
}
