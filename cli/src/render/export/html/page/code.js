// A function's source beside its assembly. A line and its instructions light up together.

import { page } from "./data.js";
import { amount, error, fillShare, find, inWords, isExact, make, walkRows } from "./show.js";
import { through } from "./sums.js";
import { tableOf } from "./tables.js";

/** @param {State} state */
export function codeView(state) {
    const [note, source, assembly] = ["#code-note", "#source", "#assembly"].map(find);
    /** The function whose rows are there. */
    let built = -1;
    /** The cells with a figure. `isOwn` is for what ran there itself. @type {{ cell: HTMLElement, spots: Spots, isOwn: boolean }[]} */
    let figures = [];

    /** @param {string} kind @param {Spots[]} shares @param {HTMLElement[]} cells */
    function rowWith(kind, shares, cells) {
        const row = make("tr", kind);
        shares.forEach((spots, at) => {
            const cell = row.appendChild(make("td", "share"));
            if (spots.length) figures.push({ cell, spots, isOwn: at === 0 });
        });
        row.append(...cells);
        return row;
    }

    /** @param {HTMLElement} row @param {string | null} file @param {number | null} line */
    function ofLine(row, file, line) {
        row.tabIndex = -1;
        if (line !== null) row.dataset.line = `${file}:${line}`;
        row.addEventListener("focus", () => light(row));
        return row;
    }

    /** @param {HTMLElement} pane @param {Element | null} row */
    function centre(pane, row) {
        if (row) pane.scrollTop += row.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 2;
    }

    /** Lights the rows of `row`'s line, and brings the other side's into view. @param {HTMLElement} row */
    function light(row) {
        for (const pane of [source, assembly]) {
            for (const other of pane.querySelectorAll("tr")) {
                const isSame = row.dataset.line !== undefined && other.dataset.line === row.dataset.line;
                other.classList.toggle("chosen", isSame || other === row);
            }
            if (!pane.contains(row)) centre(pane, pane.querySelector(".chosen:has(.share:not(:empty))") ?? pane.querySelector(".chosen"));
        }
    }

    /** @param {FunctionCode} code */
    function sourceTable({ files, headings, blocks }) {
        const rows = files.flatMap(({ path, lines }, index) => [
            rowWith("heading", [[], []], [make("td", ""), make("td", "text", headings[index])]),
            ...lines.map((of, at) => {
                const shares = blocks.length ? [of.at_most, of.in_calls] : [of.self, of.total];
                const cells = [make("td", "address faint", `${of.line}`), make("td", "text", of.text ?? "")];
                const row = ofLine(rowWith("", shares, cells), path, of.line);
                if (at && lines[at - 1].line + 1 < of.line) row.style.borderTop = "1px dashed var(--rule)";
                return row;
            }),
        ]);
        const titles = blocks.length ? ["at most", "in calls", "line"] : ["self", "total", "line"];
        return tableOf([...titles.map(title => make("th", "", title)), make("th", "text", "source")], rows);
    }

    /** @param {FunctionCode} code */
    function assemblyTable({ instructions, blocks }) {
        const rows = instructions.flatMap((of, at) => {
            const text = make("td", "text", of.text, make("span", "faint", of.inlined ? `  [in ${of.inlined}]` : ""));
            const cells = [make("td", "address faint", of.address), make("td", "address", of.label ? `${of.label}:` : ""), text];
            const row = ofLine(rowWith("", [...(blocks.length ? [[], []] : [of.self]), of.in_calls], cells), of.file, of.line);
            if (of.block === null || instructions[at - 1]?.block === of.block) return [row];
            const title = [make("td", "word", `block ${of.block + 1}`), make("td", ""), make("td", "")];
            return [rowWith("heading", [blocks[of.block].self, blocks[of.block].at_most, []], title), row];
        });
        const titles = ["self", ...(blocks.length ? ["at most"] : []), "in calls", "address", ""];
        return tableOf([...titles.map(title => make("th", "", title)), make("th", "text", "instruction")], rows);
    }

    function draw() {
        const [code, isNew] = [page.code[state.selected], built !== state.selected];
        if (isNew) {
            [built, figures] = [state.selected, []];
            note.textContent = code?.note ?? (page.functions[built].part === null ? "It stands for no code that is known." : page.noCode);
            source.replaceChildren(code?.files.length ? sourceTable(code) : "");
            assembly.replaceChildren(code?.instructions.length ? assemblyTable(code) : "");
        }
        const sums = figures.map(({ spots }) => through(spots));
        const most = sums.reduce((heaviest, [weight]) => Math.max(heaviest, weight), 0);
        figures.forEach(({ cell, isOwn }, at) => {
            const [tally, isCounted] = [sums[at], isOwn && isExact(state)];
            fillShare(cell, tally, most);
            if (isCounted && tally[0]) cell.textContent = amount(tally);
            cell.title = tally[0] ? `${isCounted ? "exactly" : error(tally)}, ${inWords(tally)}` : "";
        });
        for (const pane of isNew ? [source, assembly] : []) {
            const own = Array.from(figures.keys()).filter(at => pane.contains(figures[at].cell));
            centre(pane, figures[own.toSorted((a, b) => sums[b][0] - sums[a][0])[0]]?.cell ?? null);
        }
    }

    for (const pane of [source, assembly]) {
        pane.tabIndex = 0;
        walkRows(pane);
    }
    return { draw };
}
