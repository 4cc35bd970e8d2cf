//! The command's exports, in the programs that they are for; `top` in a terminal; and the page's
//! script, in its type checker and its linter.

use std::process::Command;

use anyhow::Result;

use crate::setup::{Package, system_packages, with_browser};
use crate::shell::{Run, cargo, repository};

const PAGE: &str = "cli/src/render/export/html/page";

pub fn run() -> Result<()> {
    system_packages(&[
        // Go ships Google's pprof as `go tool pprof`.
        Package::program("go", "golang-go").dnf("golang").pacman("go").brew("go"),
        Package::program("tmux", "tmux").dnf("tmux").pacman("tmux").brew("tmux"),
    ])?;
    let mut tests = cargo("test --package tickprof-cli --test readers");
    let programs = with_browser(&mut tests)?.join(".bin");
    for checker in ["tsc", "oxlint"] {
        Command::new(programs.join(checker)).current_dir(repository().join(PAGE)).run()?;
    }
    tests.run()
}
