//! The command's exports, in the programs that they are for; `top` in a terminal; and the page's
//! script, in its type checker and its linter.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::setup::{Package, system_packages};
use crate::shell::{Run, cargo, find_program, repository, target_dir};

const NPM_PACKAGES: [&str; 5] = [
    "speedscope@1.25.0",
    "jsdom@26.1.0",
    "playwright-core@1.64.1",
    "typescript@7.1.2",
    "oxlint@1.100.0",
];
const PAGE: &str = "cli/src/render/export/html/page";

pub fn run() -> Result<()> {
    system_packages(&[
        // Go ships Google's pprof as `go tool pprof`.
        Package::program("go", "golang-go").dnf("golang").pacman("go").brew("go"),
        Package::program("npm", "npm").dnf("npm").pacman("npm").brew("node"),
        Package::program("tmux", "tmux").dnf("tmux").pacman("tmux").brew("tmux"),
        Package::new("chromium", "chromium", || chromium().is_some())
            .dnf("chromium")
            .pacman("chromium")
            .brew("chromium"),
    ])?;
    let prefix = target_dir("npm")?;
    let installed = prefix.join(NPM_PACKAGES.join("+"));
    if !installed.exists() {
        let options = ["install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix"];
        Command::new("npm").args(options).arg(&prefix).args(NPM_PACKAGES).run()?;
        fs::write(installed, "")?;
    }
    for checker in ["tsc", "oxlint"] {
        let program = prefix.join("node_modules/.bin").join(checker);
        Command::new(program).current_dir(repository().join(PAGE)).run()?;
    }
    cargo("test --package tickprof-cli --test readers")
        .env("NODE_PATH", prefix.join("node_modules"))
        .env("CHROMIUM", chromium().context("Chromium is not on the PATH")?)
        .run()
}

fn chromium() -> Option<PathBuf> {
    ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(find_program)
}
