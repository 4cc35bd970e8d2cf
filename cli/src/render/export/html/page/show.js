// Figures, colours and elements, as every view shows them. Text only ever goes in as text.

import { page } from "./data.js";
import { whole } from "./sums.js";

/** @param {string} selector */
export const find = selector => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    element.append(...children);
    return element;
}

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 });

/** @param {number} number */
export const thousands = number => grouped.format(number);

/** @param {number} number */
const threeDigits = number => (number >= 100 ? thousands(number) : number.toFixed(number >= 10 ? 1 : 2));

/** @param {number} seconds */
export function duration(seconds) {
    const power = Math.min(3, Math.max(0, Math.ceil(-Math.log10(seconds || 1) / 3)));
    return `${seconds ? threeDigits(seconds * 1000 ** power) : 0} ${["s", "ms", "µs", "ns"][power]}`;
}

/** A place on the timeline. @param {number} time */
export const moment = time => (page.isCounted ? rounded.format(Math.round(time)) : duration(time));

/** In the profile's unit. @param {Tally} tally */
export function amount([weight]) {
    if (page.unit.seconds !== null) return duration(weight * page.unit.seconds);
    if (!page.unit.isBytes) return thousands(weight);
    const power = Math.min(4, Math.floor(Math.log2(Math.max(1, weight)) / 10));
    return power ? `${threeDigits(weight / 1024 ** power)} ${"KMGT"[power - 1]}iB` : `${Math.round(weight)} B`;
}

/** @param {Tally} tally */
export const percent = ([weight]) => (weight ? (100 * weight) / whole()[0] : 0);

/** @param {Tally} tally */
export const share = tally => `${percent(tally).toFixed(1)}%`;

/** The half width of a 95% interval, as `Tally::standard_error` has it. @param {Tally} tally */
export function error([weight, , variance]) {
    const [all, , allVariance] = whole();
    const typical = allVariance / all;
    const [total, added] = [all + 4 * typical, 2 * typical ** 2];
    const part = (weight + 2 * typical) / total;
    const sum = (1 - part) ** 2 * (variance + added) + part ** 2 * (Math.max(0, allVariance - variance) + added);
    return `±${(Math.ceil((1960 * Math.sqrt(sum)) / total) / 10 || 0).toFixed(1)}`;
}

/** With its unit and its samples. @param {Tally} tally */
export function inWords(tally) {
    const samples = `${thousands(tally[1])} sample${tally[1] === 1 ? "" : "s"}`;
    if (page.unit.seconds !== null || page.unit.isBytes) return `${amount(tally)}, ${samples}`;
    return page.unit.noun === "samples" ? samples : `${amount(tally)} ${page.unit.noun}, ${samples}`;
}

/** Whether `self` figures are counts. Only the whole run was counted. @param {State} state */
export const isExact = state => page.isExact && !state.range && !state.tracks.size && state.showsIdle === page.showsIdle;

/** A cell whose bar is `tally`'s part of `most`. @param {HTMLElement} cell @param {Tally} tally @param {number} most */
export function fillShare(cell, tally, most) {
    cell.textContent = tally[0] ? share(tally) : "";
    cell.style.setProperty("--part", `${(100 * tally[0]) / most || 0}%`);
    return cell;
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export function isDark() {
    const chosen = document.documentElement.style.colorScheme;
    return chosen ? chosen === "dark" : prefersDark.matches;
}

/** Neighbours in this order lie far apart. */
const HUES = [55, 245, 150, 345, 100, 295, 195, 25, 125, 270, 320, 220];

/** `shade` sets neighbours apart. @param {number | null} part */
export function colourOfPart(part, shade = 0) {
    const lightness = (isDark() ? 0.53 : 0.83) + shade;
    if (part === null) return `oklch(${lightness + (isDark() ? -0.14 : 0.06)} 0.005 260)`;
    return `oklch(${lightness} ${page.parts[part].isLibrary ? 0.045 : 0.115} ${HUES[part % HUES.length]})`;
}

/** From blue at -1 to red at 1. @param {number} heat */
export function colourOfHeat(heat) {
    if (!heat) return colourOfPart(null);
    const strength = Math.sqrt(Math.abs(heat));
    const lightness = isDark() ? 0.42 + 0.1 * strength : 0.88 - 0.14 * strength;
    return `oklch(${lightness} ${0.05 + 0.11 * strength} ${heat > 0 ? 25 : 255})`;
}

/** @param {string} colour */
export function swatch(colour) {
    const element = make("i", "");
    element.style.background = colour;
    return element;
}

/** Gives a canvas this size on the page, and clears it. @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function brushOf(canvas, width, height) {
    [canvas.width, canvas.height] = [width, height].map(length => Math.round(length * devicePixelRatio));
    [canvas.style.width, canvas.style.height] = [`${width}px`, `${height}px`];
    const brush = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    brush.scale(devicePixelRatio, devicePixelRatio);
    return brush;
}

/** Lets the arrow keys go through the rows of the tables in `pane`. @param {HTMLElement} pane */
export function walkRows(pane) {
    pane.addEventListener("keydown", event => {
        const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 }[event.key];
        if (!step) return;
        /** @type {HTMLElement[]} */
        const rows = Array.from(pane.querySelectorAll("tr[tabindex]"));
        const at = rows.findIndex(row => row === document.activeElement);
        rows[Math.max(0, Math.min(rows.length - 1, at + step))]?.focus();
        event.preventDefault();
    });
}
