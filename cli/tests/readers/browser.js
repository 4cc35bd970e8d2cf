// Runs `use` on a page of Chromium, whose path is CHROMIUM.

const { chromium } = require("playwright-core");

module.exports = async (viewport, use) => {
    const args = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
    const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args, chromiumSandbox: process.getuid?.() !== 0 });
    try {
        await use(await browser.newPage({ viewport }));
    } finally {
        await browser.close();
    }
};
