// Uses a flame graph as a person does. Its arguments are the file, a long name in it, and a name
// that is full of markup, which is also its title.

const assert = require("node:assert/strict");
const { pathToFileURL } = require("node:url");

const [file, longName, markup] = process.argv.slice(2);

async function use(page) {
    const errors = [];
    page.on("pageerror", error => errors.push(error.message));
    let term;
    page.on("dialog", dialog => {
        if (dialog.type() !== "prompt") errors.push(`a name ran: ${dialog.message()}`);
        dialog.accept(term);
    });
    await page.goto(pathToFileURL(file).href);
    // The script fits the picture to the window in a timeout of its own.
    await page.waitForFunction(() => document.getElementById("frames").width.baseVal.value === 980);

    const frame = name => page.locator(`#frames > g[data-name="${name}"]`);
    const width = name => frame(name).locator("rect").getAttribute("width").then(parseFloat);
    const text = selector => page.locator(selector).textContent();
    const search = async pattern => {
        term = pattern;
        await page.click("#search");
        const matched = await text("#matched");
        const lit = await page.locator('#frames rect[fill="rgb(230,0,230)"]').count();
        await page.click("#search");
        return [matched, lit];
    };

    // The header is whole, in the window, and clear of the frames.
    assert.match(await text("#header .warning"), /^warning: 50% of the samples were lost: .* more often$/);
    assert.deepEqual(await page.locator("#legend text").allTextContents(), ["own code", "kernel", "libraries", "markers"]);
    const box = selector => page.locator(selector).evaluate(node => node.getBoundingClientRect().toJSON());
    const [header, legend] = [await box("#header"), await box("#legend")];
    const tops = await page.locator("#frames rect").evaluateAll(all => all.map(of => of.getBoundingClientRect().top));
    assert(header.right <= 1000 && header.bottom <= legend.top && legend.bottom < Math.min(...tops));

    // A frame shows its short name, and pointing at it gives the full one.
    assert.equal(await frame("<Vec as Drop>::drop").locator("text").textContent(), "<Vec as Drop>::drop");
    await frame("<Vec as Drop>::drop").hover();
    assert.equal(await text("#details"), `Function: ${longName} (500 samples, 25.00%)`);

    // Zoom, and reset.
    await frame("parse").click();
    assert.deepEqual([await width("parse"), await frame("render").isVisible()], [100, false]);
    assert.equal(Math.round(await width("<Vec as Drop>::drop")), 45);
    await page.click("#unzoom");
    assert.deepEqual([await width("parse"), await frame("render").isVisible()], [55, true]);

    // Search takes either name and not the counts, and its reset gives the colours back.
    assert.deepEqual(await search("^lex$"), ["Matched: 22.5%", 2]);
    assert.deepEqual(await search("^<Vec as"), ["Matched: 25.0%", 1]);
    assert.deepEqual(await search("u8; 4"), ["Matched: 25.0%", 1]);
    assert.equal((await search("samples"))[1], 0);
    assert.equal(await page.locator('#frames rect[fill="rgb(230,0,230)"]').count(), 0);

    // Markup is text in the title, the tooltip and the frame.
    assert.equal(await text("#title"), markup);
    const marked = page.locator('#frames > g[data-name^="</title>"]');
    await marked.hover();
    assert.equal(await text("#details"), `Function: ${markup} (500 samples, 25.00%)`);
    await marked.click();
    assert.equal(await marked.locator("text").textContent(), markup);
    assert.equal(await page.locator("#frames script, a").count(), 0);
    assert.deepEqual(errors, []);
}

require("./browser.js")({ width: 1000, height: 600 }, use);
