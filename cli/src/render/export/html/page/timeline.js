// The timeline: a track for each CPU, process or thread, and for events. Dragging chooses a time.

import { columns, page } from "./data.js";
import { brushOf, duration, find, isDark, make, moment, swatch } from "./show.js";
import { rowAt } from "./sums.js";

const TRACK_HEIGHT = 24;
/** With fewer samples in a bar, their jitter would look like load. */
const SAMPLES_IN_A_BAR = 6;

/** @param {string} name */
function colourOfState(name) {
    const colours = { kernel: "#e8833a", user: "#3f8fe0", firmware: "#9a7bd8", idle: isDark() ? "#3b4150" : "#d3d7df" };
    return colours[/** @type {keyof typeof colours} */ (name)];
}

/** @param {State} state @param {Change} change */
export function timeline(state, change) {
    const { eventLength, eventStart, eventText, eventTrack, rowLane, rowSlice, rowTally, tallies } = columns;
    const [area, names, axis, pointed] = ["#tracks", "#track-names", "#axis", "#pointed"].map(find);
    const canvas = /** @type {HTMLCanvasElement} */ (find("#tracks canvas"));
    const kinds = /** @type {HTMLSelectElement} */ (find("#track-kind"));
    const [magnify, all] = /** @type {HTMLButtonElement[]} */ (["#magnify", "#whole"].map(find));
    const lastEvent = eventStart.reduce((last, start, at) => Math.max(last, start + eventLength[at]), 0);
    const end = Math.max(lastEvent, (rowSlice.at(-1) ?? 0) * page.step) + Math.max(page.step, page.interval);
    /** The times at the two edges. */
    let [from, to] = [0, end];

    /** @param {number} seconds */
    const xOf = seconds => ((seconds - from) / (to - from)) * area.clientWidth;
    /** @param {MouseEvent} event */
    const timeOf = event => {
        const part = (event.clientX - area.getBoundingClientRect().left) / area.clientWidth;
        return from + Math.max(0, Math.min(1, part)) * (to - from);
    };
    const tracks = () => page.trackKinds[state.trackKind].tracks;

    /** @param {CanvasRenderingContext2D} brush */
    function drawLoad(brush) {
        const least = (page.isCounted ? 1 : SAMPLES_IN_A_BAR) * page.interval;
        const length = Math.max((2 * (to - from)) / area.clientWidth, least, page.step);
        const [bars, states] = [Math.ceil((to - from) / length), page.states.length];
        const weights = new Float64Array(tracks().length * bars * states);
        const places = page.lanes.map(lane => lane.tracks[state.trackKind] * bars * states + lane.state);
        for (let [row, last] = [rowAt(from), rowAt(to)]; row < last; row++) {
            const bar = Math.max(0, Math.min(bars - 1, Math.floor((rowSlice[row] * page.step - from) / length)));
            weights[places[rowLane[row]] + bar * states] += tallies[3 * rowTally[row]];
        }
        const sums = new Float64Array(weights.length / states);
        weights.forEach((weight, at) => (sums[Math.floor(at / states)] += weight));
        const ofAllTracks = new Float64Array(bars);
        sums.forEach((sum, at) => (ofAllTracks[at % bars] += sum));
        const highest = sums.reduce((a, b) => Math.max(a, b), 0);
        tracks().forEach((_, track) => {
            const own = sums.subarray(track * bars, (track + 1) * bars);
            // Time fills a track at one CPU, or at as many as it often uses.
            const oneCpu = page.unit.seconds === null ? highest : length / page.unit.seconds;
            const full = oneCpu * Math.max(1, Math.round(own.toSorted()[Math.floor(0.9 * bars)] / oneCpu));
            own.forEach((sum, bar) => {
                // An emulator's host may hold it back, which is not a lighter load.
                const top = Math.max(sum, page.cpus ? ofAllTracks[bar] / page.cpus : full);
                if (!sum) return;
                const [left, right] = [bar, bar + 1].map(edge => Math.round(xOf(from + edge * length)));
                let bottom = (track + 1) * TRACK_HEIGHT - 1;
                for (let at = 0; at < states; at++) {
                    const height = ((TRACK_HEIGHT - 3) * weights[(track * bars + bar) * states + at]) / top;
                    brush.fillStyle = colourOfState(page.states[at]);
                    brush.fillRect(left, (bottom -= height), right - left, height);
                }
            });
        });
    }

    /** @param {CanvasRenderingContext2D} brush */
    function drawEvents(brush) {
        const drawnTo = page.eventTracks.map(() => -Infinity);
        eventStart.forEach((start, at) => {
            const [left, right, track] = [xOf(start), xOf(start + eventLength[at]), eventTrack[at]];
            if (right < 0 || start > to || Math.abs(right - drawnTo[track]) < 2) return;
            drawnTo[track] = right;
            brush.fillStyle = eventLength[at] ? "#46a883" : "#d6579a";
            const top = (tracks().length + track) * TRACK_HEIGHT + 5;
            brush.fillRect(left, top, Math.max(eventLength[at] ? 1 : 2, right - left - 1), TRACK_HEIGHT - 9);
        });
    }

    function drawAxis() {
        const least = ((to - from) * 90) / area.clientWidth;
        const power = 10 ** Math.floor(Math.log10(least));
        const step = power * ([1, 2, 5].find(digit => digit * power >= least) ?? 10);
        const [scale, unit] = to < 1 ? [1e3, "ms"] : [1, "s"];
        axis.replaceChildren();
        for (let tick = Math.ceil(from / step); tick * step < to; tick++) {
            const count = tick ? moment(tick * step) : "0 instructions";
            const label = make("span", "", page.isCounted ? count : `${Number((tick * step * scale).toPrecision(10))} ${unit}`);
            label.style.left = `${xOf(tick * step)}px`;
            axis.append(label);
        }
    }

    function listTracks() {
        const buttons = tracks().map((name, track) => {
            const button = make("button", "", name);
            button.title = name;
            button.addEventListener("click", () => {
                const chosen = new Set(state.tracks);
                if (!chosen.delete(track)) chosen.add(track);
                change({ tracks: chosen });
            });
            return button;
        });
        names.replaceChildren(...buttons, ...page.eventTracks.map(name => make("div", "faint", name)));
    }

    /** Shows what is chosen. */
    function mark() {
        const [before, after] = ["#before", "#after"].map(find);
        before.hidden = after.hidden = magnify.disabled = !state.range;
        all.disabled = !state.range && !state.tracks.size;
        before.style.width = `${Math.max(0, xOf(state.range?.[0] ?? 0))}px`;
        after.style.width = `${Math.max(0, area.clientWidth - xOf(state.range?.[1] ?? 0))}px`;
        names.querySelectorAll("button").forEach((of, track) => (of.ariaPressed = `${state.tracks.has(track)}`));
    }

    function draw() {
        if (!area.clientWidth) return;
        const brush = brushOf(canvas, area.clientWidth, (tracks().length + page.eventTracks.length) * TRACK_HEIGHT);
        drawLoad(brush);
        drawEvents(brush);
        drawAxis();
        mark();
        find("#states").replaceChildren(...page.states.map(name => make("li", "", swatch(colourOfState(name)), name)));
    }

    /** The index of the event that the pointer is at, or -1. @param {MouseEvent} event */
    function eventUnder(event) {
        const track = Math.floor((event.clientY - area.getBoundingClientRect().top) / TRACK_HEIGHT) - tracks().length;
        const [time, reach] = [timeOf(event), (4 * (to - from)) / area.clientWidth];
        const isThere = (/** @type {number} */ start, /** @type {number} */ at) =>
            eventLength[at] ? start <= time && time < start + eventLength[at] : Math.abs(start - time) < reach;
        return track < 0 ? -1 : eventStart.findIndex((start, at) => eventTrack[at] === track && isThere(start, at));
    }

    function chooseAll() {
        const wasNarrowed = !all.disabled;
        [from, to] = [0, end];
        change({ range: null, tracks: new Set() });
        draw();
        return wasNarrowed;
    }

    function zoomIn() {
        if (state.range && state.range[1] - state.range[0] > page.step) [from, to] = state.range;
        draw();
    }

    /** Where a drag began. @type {number | null} */
    let anchor = null;
    /** @param {MouseEvent} event @returns {[number, number] | null} */
    const dragged = event => {
        const time = timeOf(event);
        if (anchor === null || Math.abs(xOf(time) - xOf(anchor)) < 3) return null;
        return [Math.min(anchor, time), Math.max(anchor, time)];
    };
    area.addEventListener("pointerdown", event => {
        if (event.button) return;
        anchor = timeOf(event);
        area.setPointerCapture(event.pointerId);
    });
    area.addEventListener("pointermove", event => {
        const [range, at] = [dragged(event), eventUnder(event)];
        if (range) change({ range });
        const length = eventLength[at] ? ` of ${duration(eventLength[at])}` : "";
        pointed.textContent =
            at < 0 ? moment(timeOf(event)) : `${duration(eventStart[at])}: ${page.eventTexts[eventText[at]]}${length}`;
    });
    area.addEventListener("pointerup", event => {
        if (anchor === null) return;
        const [range, at] = [dragged(event), eventUnder(event)];
        anchor = null;
        if (range) {
            if (`${range}` !== `${state.range}`) change({ range });
        } else if (eventLength[at]) change({ range: [eventStart[at], eventStart[at] + eventLength[at]] });
        else change({ range: to - from < end ? [from, to] : null });
    });
    area.addEventListener("pointercancel", () => (anchor = null));
    area.addEventListener("pointerleave", () => (pointed.textContent = ""));
    area.addEventListener("keydown", event => {
        const sign = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (!sign) return;
        event.preventDefault();
        const step = (to - from) / 20;
        if (!state.range) return change({ range: sign > 0 ? [from, from + step] : [to - step, to] });
        const [start, stop] = state.range;
        if (event.shiftKey) return change({ range: [start, Math.min(end, Math.max(start + step / 10, stop + sign * step))] });
        const shift = Math.max(-start, Math.min(end - stop, sign * step));
        change({ range: [start + shift, stop + shift] });
    });
    kinds.append(...page.trackKinds.map(({ name }) => new Option(name)));
    kinds.addEventListener("change", () => {
        change({ trackKind: kinds.selectedIndex, tracks: new Set() });
        listTracks();
        draw();
    });
    magnify.addEventListener("click", zoomIn);
    all.addEventListener("click", chooseAll);
    kinds.hidden = page.trackKinds.length < 2;
    find("#timeline").hidden = page.untimed === rowSlice.length;
    listTracks();
    new ResizeObserver(draw).observe(area);
    return { draw, mark, chooseAll, zoomIn };
}
