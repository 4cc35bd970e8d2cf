// Prints the milliseconds until the given page is drawn, and the median of those until it has
// followed a drag that takes in most of the run.

const { pathToFileURL } = require("node:url");

require("../../tests/readers/browser.js")({ width: 1400, height: 900 }, async page => {
    await page.addInitScript(() => {
        const drawn = () => new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
        globalThis.drags = [];
        addEventListener("pointermove", () => {
            const start = performance.now();
            globalThis.drags.push(drawn().then(end => end - start));
        }, true);
        globalThis.opened = (async () => {
            while (!document.querySelector("main tbody tr")) await drawn();
            return drawn();
        })();
    });
    await page.goto(pathToFileURL(process.argv[2]).href);
    const open = await page.evaluate(() => globalThis.opened);
    const { x, y, width } = await page.locator("#tracks").boundingBox();
    await page.mouse.move(x + 2, y + 5);
    await page.mouse.down();
    for (let step = 0; step < 20; step++) {
        await page.mouse.move(x + width * (0.8 + step / 100), y + 5);
        await page.evaluate(() => Promise.all(globalThis.drags));
    }
    const drags = await page.evaluate(() => Promise.all(globalThis.drags));
    console.log(JSON.stringify([open, drags.toSorted((a, b) => a - b)[10]]));
});
