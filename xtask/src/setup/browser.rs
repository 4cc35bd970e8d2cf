//! Chromium, and the npm packages that drive it and check what is made for it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Package, system_packages};
use crate::shell::{Run, find_program, target_dir};

const NPM_PACKAGES: [&str; 5] = [
    "speedscope@1.25.0",
    "jsdom@26.1.0",
    "playwright-core@1.64.1",
    "typescript@7.1.2",
    "oxlint@1.100.0",
];

/// Installs them, and tells `command` where they are. Returns the folder of the packages.
pub fn with_browser(command: &mut Command) -> Result<PathBuf> {
    system_packages(&[
        Package::program("npm", "npm").dnf("npm").pacman("npm").brew("node"),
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
    let packages = prefix.join("node_modules");
    command.env("NODE_PATH", &packages);
    command.env("CHROMIUM", chromium().context("Chromium is not on the PATH")?);
    Ok(packages)
}

fn chromium() -> Option<PathBuf> {
    ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(find_program)
}
