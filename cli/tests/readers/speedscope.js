// Opens a file in speedscope's own web app, without a browser, and prints the stacks that it
// shows as folded lines. Usage: node speedscope.js FILE, with speedscope and jsdom on NODE_PATH.

const fs = require("fs");
const path = require("path");
const { JSDOM, VirtualConsole } = require("jsdom");

const file = process.argv[2];
const app = path.join(path.dirname(require.resolve("speedscope/package.json")), "dist", "release");
const bundle = fs.readdirSync(app).find((name) => /^speedscope.*\.js$/.test(name));

function fail(reason) {
  console.error(`speedscope did not open ${file}: ${reason}`);
  process.exit(1);
}

const { window } = new JSDOM("<head><style></style></head><body></body>", {
  url: "file:///index.html#localProfilePath=profile",
  runScripts: "outside-only",
  virtualConsole: new VirtualConsole(),
});

// Nothing is drawn, so a canvas may answer every question with itself.
const anything = new Proxy(function () {}, {
  get: (_, key) => (key === Symbol.toPrimitive ? () => 1 : anything),
  apply: () => anything,
});
window.HTMLCanvasElement.prototype.getContext = () => anything;
window.requestAnimationFrame = () => 0;
window.cancelAnimationFrame = () => {};
window.matchMedia = () => ({ matches: false, addEventListener() {} });
Object.assign(window, { TextDecoder, TextEncoder });
window.alert = fail;
Object.defineProperty(window, "localStorage", { value: {} });

// Ctrl-S puts what was loaded into a blob, to save it.
window.Blob = function ([json]) {
  const { shared, profiles } = JSON.parse(json);
  const stack = [];
  let since = 0;
  for (const { type, frame, at } of profiles[0].events) {
    if (at > since) fs.writeFileSync(1, `${stack.join(";")} ${at - since}\n`);
    if (type === "O") stack.push(shared.frames[frame].name);
    else stack.pop();
    since = at;
  }
  process.exit(0);
};
const save = () => window.dispatchEvent(new window.KeyboardEvent("keydown", { key: "s", ctrlKey: true }));
setInterval(save, 100);
setTimeout(() => fail("it took over five minutes"), 300_000);

window.eval(fs.readFileSync(path.join(app, bundle), "utf8"));
window.speedscope.loadFileFromBase64(path.basename(file), fs.readFileSync(file, "base64"));
