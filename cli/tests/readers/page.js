// Uses the page as a person does. Its arguments are the folder that `main.rs` filled, and a name
// that is full of markup.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");

const [folder, markup] = process.argv.slice(2);

require("./browser.js")({ width: 1200, height: 900 }, async page => {
    const problems = [];
    page.on("pageerror", error => problems.push(error.message));
    page.on("console", message => problems.push(message.text()));
    page.on("dialog", dialog => problems.push(`a name ran: ${dialog.message()}`));
    page.on("request", request => /^(file|blob):/.test(request.url()) || problems.push(request.url()));

    const open = async name => {
        await page.goto(pathToFileURL(join(folder, name)).href);
        await page.waitForSelector("main tbody tr");
    };
    const text = selector => page.locator(selector).textContent();
    const texts = selector => page.locator(selector).allTextContents();
    const rows = selector =>
        page.locator(`${selector} tbody tr`).evaluateAll(all => all.map(row => [...row.cells].map(cell => cell.textContent).filter(Boolean).join(" ")));
    /** Puts the pointer on the graph, and gives the frame's name and share. */
    const point = async (part, depth) => {
        const { x, y, width } = await page.locator("#flame canvas").boundingBox();
        await page.mouse.move(x + part * width, y + 19 * depth + 9);
        return `${await text("#tip b")} ${(await texts("#tip div"))[0].split(" ")[0]}`;
    };
    const click = () => page.mouse.down().then(() => page.mouse.up());
    const press = async (...keys) => {
        for (const key of keys) await page.keyboard.press(key);
    };
    /** The table must be what `report --json` gave. */
    const agrees = async name => {
        const figure = of => (of.weight ? [`${of.percent.toFixed(1)}%`, `±${(Math.ceil(of.error * 10) / 10).toFixed(1)}`] : []);
        const expected = JSON.parse(readFileSync(join(folder, name))).groups[0].rows.map(of => [...figure(of.self), ...figure(of.total)].join(" "));
        assert.deepEqual((await rows("#table")).map(row => row.match(/[\d.]+%|±[\d.]+/g).join(" ")), expected);
    };

    // It opens on the whole run, with the warnings and the root in view.
    await open("page.html");
    assert.deepEqual([await page.title(), await text("h1")], [markup, markup]);
    assert.match(await text(".warnings li"), /samples were lost/);
    assert.equal(await point(0.5, 0), "all 100.0%");
    assert.equal(await point(0.1, 2), "parse 50.0%");
    assert.deepEqual(await texts("#legend li"), ["[generated]"]);
    assert.deepEqual(await texts("#states li"), ["kernel", "user", "idle"]);
    assert.deepEqual(await texts("#track-names > *"), ["cpu 0", "cpu 1", "frames of 1", "marks"]);
    await agrees("all.json");

    // Zoom, search and invert, by pointer and by keys.
    await click();
    assert.equal(await point(0.95, 2), "parse 50.0%");
    assert.deepEqual(await rows("#calls"), ["50.0% ±2.2 1.00 s main", "10.0% ±1.4 200 ms walk", "30.0% ±2.1 600 ms lex", "10.0% ±1.4 200 ms walk"]);
    await press("Escape");
    assert.equal(await point(0.95, 1), "shell 25.0%");
    await press("/", "^", "l", "e", "x", "|", "w", "Enter");
    assert.match(await text("#matched"), /^40\.0%/);
    assert.equal((await rows("#table")).length, 2);
    await press("Escape", "i");
    assert.deepEqual([await point(0.1, 1), await point(0.1, 2)], ["lex 30.0%", "parse 30.0%"]);
    await press("i", "g", "ArrowUp", "ArrowUp", "ArrowUp", "ArrowDown", "ArrowDown", "ArrowRight");
    assert.equal(await text("#selected"), markup);

    // Markup is text, in names and in source lines.
    await press("2");
    assert((await rows("#source")).includes(`25.0% 25.0% 10 ${markup}`));
    await press("1");
    assert.equal(await page.locator("main script, main a, header a, header script").count(), 0);

    // Sorting.
    await page.click('#table [name="total"]');
    assert.match((await rows("#table"))[0], / main/);
    await page.click('#table [name="self"]');

    // A drag narrows every view, and so do a frame and a track.
    const { x, y, width } = await page.locator("#tracks").boundingBox();
    await page.mouse.move(x + 0.5 * width, y + 10);
    await page.mouse.down();
    await page.mouse.move(x + 0.01 * width, y + 10, { steps: 3 });
    await page.mouse.move(x - 30, y + 10);
    await page.mouse.up();
    assert.match(await text("#chosen"), /^0 s to 1.50 s/);
    assert.equal(await point(0.1, 2), "parse 66.7%");
    await agrees("half.json");
    await page.mouse.click(x + 0.4 * width, y + 2 * 24 + 10);
    assert.equal(await text("#chosen"), "1.00 s to 1.50 s: 500 ms, 500 samples");
    await press("a");
    await page.click('#track-names :text("cpu 1")');
    assert.deepEqual(await rows("#table").then(all => all.map(row => row.split(" ").at(-1))), ["shell"]);
    await page.check("#idle");
    assert.equal(await text("#chosen"), "1.50 s, 1,500 samples");
    await press("Escape", "l", "ArrowRight", "Shift+ArrowRight");
    assert.equal(await text("#chosen"), "0 s to 300 ms: 300 ms, 300 samples");

    // Light and dark, by the system and by the key.
    const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await paper();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await paper(), light);
    await press("t");
    assert.equal(await paper(), light);

    // Counts are exact for the whole run, and the timeline is in instructions.
    await open("counted.html");
    assert.equal(await text("#chosen"), "10,004 instructions, 200 samples");
    assert.match((await rows("#table"))[0], /^90.0% 9,001 90.0% ±[\d.]+ 9,001 7 hash$/);
    await press("2");
    assert.match((await rows("#source")).join("\n"), /^9,001 90.0% 10/m);
    await press("1", "l", "ArrowRight");
    assert.equal(await text("#chosen"), "0 to 502: 500 instructions, 50 samples (estimated)");
    await press("ArrowRight", "ArrowRight", "ArrowRight");
    assert.match((await rows("#table"))[0], /^100.0% ±[\d.]+ [\d,]+ 100.0% .* hash$/);

    await open("diff.html");
    assert.match((await texts(".verdict"))[0], /^busy time: .* slower/);
    assert.match((await rows("#changes"))[0], /^1.00 s 3.00 s \+2.00 s .* hash$/);
    assert.deepEqual(await texts("#legend li"), ["its own part grew", "shrank", "within the noise"]);
    const changed = () => rows("#changes").then(all => all.map(row => row.split(" ").slice(-2).join(" ")));
    await press("l", "ArrowRight");
    assert.deepEqual(await changed(), ["100.0% hash", "100.0% main"]);
    await press("a", "l", "ArrowLeft");
    assert.deepEqual(await changed(), ["100.0% main"]);
    assert.match((await texts("#changes p"))[0], /changes are of whole runs/);
    assert.deepEqual(problems, []);
});
