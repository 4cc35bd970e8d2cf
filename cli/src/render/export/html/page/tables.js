// The table of functions, a function's callers and callees, and what changed.

import { page } from "./data.js";
import { amount, colourOfPart, error, fillShare, find, isExact, make, swatch, thousands, walkRows } from "./show.js";
import { callsOf, costOf, ownWeight, totalWeight, whole } from "./sums.js";

const FIRST_ROWS = 60;

/** @param {number} id */
function nameCell(id) {
    const { name, label, part } = page.functions[id];
    const cell = make("td", "name", swatch(colourOfPart(part)), name);
    cell.title = label;
    return cell;
}

/** @param {Tally} tally */
function shareCells(tally, noise = error(tally)) {
    const cells = tally[0] ? [noise, amount(tally)] : ["", ""];
    return [fillShare(make("td", "share"), tally, whole()[0]), make("td", "faint", cells[0]), make("td", "", cells[1])];
}

/** @param {HTMLElement[]} headings @param {HTMLElement[]} rows */
export function tableOf(headings, rows) {
    const body = make("tbody", "");
    for (const row of rows) body.append(row);
    return make("table", "", make("thead", "", make("tr", "", ...headings)), body);
}

/** @param {State} state @param {Change} change */
export function tables(state, change) {
    const [table, calls, changes] = ["#table", "#calls", "#changes div"].map(find);
    const hasModules = new Set(page.functions.map(of => of.module).filter(Boolean)).size > 1;
    /** @type {Record<string, (a: number, b: number) => number>} */
    const orders = {
        self: (a, b) => ownWeight(b) - ownWeight(a) || totalWeight(b) - totalWeight(a),
        total: (a, b) => totalWeight(b) - totalWeight(a) || ownWeight(b) - ownWeight(a),
        calls: (a, b) => (page.functions[b].counted?.calls ?? 0) - (page.functions[a].counted?.calls ?? 0),
        function: (a, b) => (page.functions[a].name.toLowerCase() < page.functions[b].name.toLowerCase() ? -1 : 1),
        module: (a, b) => page.functions[a].module.localeCompare(page.functions[b].module) || orders.self(a, b),
    };
    let [order, isReversed, most] = ["self", false, FIRST_ROWS];

    /** A click selects its function, and Enter or a double click opens that. @param {number} id @param {HTMLElement[]} cells */
    function rowOf(id, cells) {
        const row = make("tr", id === state.selected ? "chosen" : "", ...cells);
        [row.tabIndex, row.dataset.id] = [-1, `${id}`];
        const open = () => change({ selected: id, pane: "code" });
        row.addEventListener("click", () => change({ selected: id }));
        row.addEventListener("dblclick", open);
        row.addEventListener("keydown", ({ key }) => {
            if (key !== "Enter") return;
            if (!calls.contains(row)) return open();
            change({ selected: id });
            calls.focus();
        });
        return row;
    }

    /** @param {string} title */
    function heading(title) {
        const cell = make("th", { function: "name", module: "word" }[title] ?? "");
        if (!(title in orders)) return Object.assign(cell, { textContent: title });
        const button = cell.appendChild(make("button", "", title));
        button.name = title;
        if (title === order) cell.ariaSort = isReversed === Boolean(cell.className) ? "descending" : "ascending";
        button.addEventListener("click", () => {
            [order, isReversed] = [title, title === order && !isReversed];
            drawFunctions();
            find(`#table [name="${title}"]`).focus();
        });
        return cell;
    }

    function drawFunctions() {
        const isListed = (/** @type {number} */ id) => totalWeight(id) > 0 && !page.functions[id].isRoot;
        const ids = Array.from(page.functions.keys()).filter(id => isListed(id) && state.matches?.[id] !== 0);
        const sorted = ids.toSorted((a, b) => (isReversed ? orders[order](b, a) : orders[order](a, b)));
        const showsCalls = isExact(state);
        const rows = sorted.slice(0, most).map(id => {
            const [{ own, total }, about] = [costOf(id), page.functions[id]];
            const counted = isExact(state) ? about.counted : null;
            const row = rowOf(id, [
                ...shareCells(own, counted ? "" : undefined),
                ...shareCells(total, counted ? `±${counted.totalError.toFixed(1)}` : undefined),
                ...(showsCalls ? [make("td", "", counted?.calls ? thousands(counted.calls) : "")] : []),
                nameCell(id),
                ...(hasModules ? [make("td", "word faint", about.module)] : []),
            ]);
            row.addEventListener("focus", () => change({ selected: id }));
            return row;
        });
        const { noun } = page.unit;
        const titles = ["self", "", noun, "total", "", noun, ...(showsCalls ? ["calls"] : []), "function"];
        table.replaceChildren(tableOf([...titles, ...(hasModules ? ["module"] : [])].map(heading), rows));
        if (ids.length <= most) return;
        const more = table.appendChild(make("button", "", `${thousands(ids.length - most)} more`));
        more.addEventListener("click", () => {
            const next = most;
            most *= 4;
            drawFunctions();
            find(`#table tbody tr:nth-child(${next + 1})`).focus();
        });
    }

    function drawCalls() {
        const { callers, callees } = callsOf(state.selected);
        /** @param {string} title @param {Map<number, Cost>} costs */
        const part = (title, costs) => {
            const sorted = Array.from(costs).toSorted((a, b) => b[1].total[0] - a[1].total[0]);
            const rows = sorted.slice(0, most).map(([id, { total }]) => rowOf(id, [...shareCells(total), nameCell(id)]));
            const rest = costs.size > most ? ` (${most} of ${thousands(costs.size)})` : "";
            const titles = ["total", "", page.unit.noun].map(text => make("th", "", text));
            return rows.length ? [make("div", "", tableOf([...titles, make("th", "name", title + rest)], rows))] : [];
        };
        const { name } = page.functions[state.selected];
        calls.replaceChildren(...part(`callers of ${name}`, callers), ...part(`called by ${name}`, callees));
    }

    function drawChanges() {
        if (!page.changes) return;
        const isNarrowed = state.range !== null || state.tracks.size > 0;
        const isListed = (/** @type {number | null} */ id) =>
            id === null ? !isNarrowed && !state.matches : state.matches?.[id] !== 0 && (!isNarrowed || totalWeight(id) > 0);
        const rows = page.changes.rows.filter(row => isListed(row.function)).map(({ function: id, name, cells, tones }) => {
            const numbers = cells.map((text, at) => make("td", ["shrank", "", "grew"][tones[at] + 1], text));
            if (id === null) return make("tr", "", ...numbers, make("td", "name", name));
            const part = isNarrowed ? [fillShare(make("td", "share"), costOf(id).total, whole()[0])] : [];
            return rowOf(id, [...numbers, ...part, nameCell(id)]);
        });
        const titles = [...page.changes.titles, ...(isNarrowed ? ["of the chosen"] : [])].map(title => make("th", "", title));
        changes.replaceChildren(
            isNarrowed ? make("p", "faint", page.changes.narrowed) : "",
            rows.length ? tableOf([...titles, make("th", "name", "function")], rows) : "",
            make("p", "faint", page.changes.footer),
        );
    }

    function markSelected() {
        for (const row of document.querySelectorAll("#table tr, #changes tr")) {
            row.classList.toggle("chosen", /** @type {HTMLElement} */ (row).dataset.id === `${state.selected}`);
        }
    }

    for (const pane of [table, calls, changes]) {
        pane.tabIndex = 0;
        walkRows(pane);
    }
    return { drawFunctions, drawCalls, drawChanges, markSelected };
}
