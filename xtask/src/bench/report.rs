//! How fast the command reads a million samples, beside `perf report`, and how it takes ten million.

use anyhow::Result;

use crate::setup::{Package, system_packages, with_browser};
use crate::shell::{Run, cargo};

pub fn run() -> Result<()> {
    system_packages(&[
        Package::program("perf", "linux-perf").dnf("perf").pacman("perf"),
        Package::program("time", "time").dnf("time").pacman("time"),
        Package::program("tmux", "tmux").dnf("tmux").pacman("tmux"),
    ])?;
    let mut bench = cargo("bench --package tickprof-cli --bench report");
    with_browser(&mut bench)?;
    bench.run()
}
