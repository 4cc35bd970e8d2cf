// What the user has chosen, and the controls and keys that change it.

import { codeView } from "./code.js";
import { page } from "./data.js";
import { flameGraph } from "./flame.js";
import { error, find, inWords, isDark, moment, share } from "./show.js";
import { addUp, matching, ownWeight, whole } from "./sums.js";
import { tables } from "./tables.js";
import { timeline } from "./timeline.js";

/** For each function, whether `term` is in its name, or matches it. @param {string} term */
function search(term) {
    const names = page.functions.map(({ name, label }) => [name, label]);
    const asTyped = Uint8Array.from(names, both => Number(both.some(name => name.includes(term))));
    try {
        const pattern = new RegExp(term, term === term.toLowerCase() ? "i" : "");
        return asTyped.includes(1) ? asTyped : Uint8Array.from(names, both => Number(both.some(name => pattern.test(name))));
    } catch {
        return asTyped;
    }
}

function start() {
    const inputs = /** @type {HTMLInputElement[]} */ (["#idle", "#invert", "#by-change", "#search"].map(find));
    const [idle, invert, byChange, term] = inputs;
    /** @type {State} */
    const state = {
        range: null,
        trackKind: 0,
        tracks: new Set(),
        showsIdle: page.showsIdle,
        isInverted: false,
        coloursChange: page.changes !== null,
        matches: null,
        selected: 0,
        pane: page.changes ? "changes" : "functions",
    };
    find("main").hidden = false;
    const [flame, times, lists, code] = [flameGraph(state, change), timeline(state, change), tables(state, change), codeView(state)];

    /** @type {Change} */
    function change(changed) {
        Object.assign(state, changed);
        const has = (/** @type {(keyof State)[]} */ ...keys) => keys.some(key => key in changed);
        const isNarrowed = has("range", "tracks", "showsIdle");
        if (isNarrowed) addUp(state);
        const when = state.range ? `${state.range.map(moment).join(" to ")}: ` : "";
        find("#chosen").textContent = when + inWords(whole()) + (page.isCounted && state.range ? " (estimated)" : "");
        const found = state.matches && matching(state.matches);
        find("#matched").textContent = found ? `${share(found)} ${error(found)} match` : "";
        find("#selected").textContent = find("#selected").title = page.functions[state.selected].label;
        [idle.checked, invert.checked, byChange.checked] = [state.showsIdle, state.isInverted, state.coloursChange];
        for (const tab of document.querySelectorAll("#tabs button")) {
            const pane = /** @type {HTMLElement} */ (tab).dataset.pane;
            tab.ariaPressed = `${pane === state.pane}`;
            find(`#${pane}`).hidden = pane !== state.pane;
        }

        if (has("isInverted")) flame.zoomOut();
        else if (isNarrowed || has("coloursChange")) flame.draw();
        else flame.paint();
        times.mark();
        if (state.pane === "functions" && (isNarrowed || has("matches", "pane"))) lists.drawFunctions();
        if (state.pane === "functions") lists.drawCalls();
        if (state.pane === "code") code.draw();
        if (state.pane === "changes" && (isNarrowed || has("matches", "pane"))) lists.drawChanges();
        lists.markSelected();
    }

    /** @param {string} pane */
    function goTo(pane) {
        if (pane === "changes" && !page.changes) return;
        change({ pane });
        find(`#${pane} > div`).focus();
    }

    function redraw() {
        change({ pane: state.pane, coloursChange: state.coloursChange });
        times.draw();
    }

    function switchTheme() {
        document.documentElement.style.colorScheme = isDark() ? "light" : "dark";
        redraw();
    }

    function undo() {
        if (!term.value) return flame.zoomOut() || times.chooseAll();
        term.value = "";
        return change({ matches: null });
    }

    /** @type {Record<string, (() => unknown) | undefined>} */
    const keys = {
        "/": () => term.select(),
        "?": () => find("#keys").togglePopover(),
        1: () => goTo("functions"),
        2: () => goTo("code"),
        3: () => goTo("changes"),
        a: times.chooseAll,
        g: () => find("#flame").focus(),
        i: () => change({ isInverted: !state.isInverted }),
        l: () => find("#tracks").focus(),
        t: switchTheme,
        z: times.zoomIn,
        Escape: undo,
    };
    addEventListener("keydown", event => {
        const isTyping = event.target === term;
        if (isTyping && ["Enter", "Escape"].includes(event.key)) find("#flame").focus();
        if (event.ctrlKey || event.metaKey || event.altKey || (isTyping && event.key !== "Escape")) return;
        if (!keys[event.key] || (event.key === "Escape" && find("#keys").matches(":popover-open"))) return;
        event.preventDefault();
        keys[event.key]?.();
    });
    idle.addEventListener("change", () => change({ showsIdle: idle.checked }));
    invert.addEventListener("change", () => change({ isInverted: invert.checked }));
    byChange.addEventListener("change", () => change({ coloursChange: byChange.checked }));
    term.addEventListener("input", () => change({ matches: term.value ? search(term.value) : null }));
    find("#theme").addEventListener("click", switchTheme);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
    find("#tabs").addEventListener("click", ({ target }) => {
        if (target instanceof HTMLButtonElement) change({ pane: target.dataset.pane });
    });
    find("#idle-choice").hidden = !page.lanes.some(lane => lane.isIdle);
    find("#change-choice").hidden = find('[data-pane="changes"]').hidden = !page.changes;

    addUp(state);
    const byHeat = Array.from(page.functions.keys()).toSorted((a, b) => ownWeight(b) - ownWeight(a));
    const hottest = byHeat.find(id => ownWeight(id) && page.code[id]) ?? byHeat[0];
    change({ ...state, selected: page.changes?.rows[0]?.function ?? hottest });
}

start();
