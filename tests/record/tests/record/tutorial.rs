//! The tutorial's commands work, and print what it shows.

use std::process::Command;
use std::{env, fs};

use testkit::tickprof_path;
use xtask::arch::Arch;

use crate::harness::Guest;

/// Figures depend on the compiler, and the columns' widths on them.
fn without_figures(text: &str) -> String {
    text.replace(|letter: char| letter.is_ascii_digit() || ",. ".contains(letter), "")
}

#[test]
fn the_tutorial_reads_as_it_runs() {
    let guest = Guest::empty(Arch::Riscv64);
    let own = tickprof_path().parent().unwrap().display();
    let path = format!("{own}:{}", env::var("PATH").unwrap());
    for block in include_str!("../../../../docs/tutorial.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("c", source) => fs::write(guest.path("kernel.c"), source).unwrap(),
            ("sh", script) => {
                let mut shell = Command::new("sh");
                let status =
                    guest.start("record", shell.args(["-ec", script]).env("PATH", &path)).wait();
                let expected = if script.contains("# exits with 3") { 3 } else { 0 };
                assert_eq!(status.code(), Some(expected), "{script}");
            }
            (_, shown) => {
                let printed = guest.read("record.out");
                assert!(without_figures(&printed).contains(&without_figures(shown)), "{printed}");
            }
        }
    }
    assert!(guest.read("flame.svg").contains("alloc_page"));
}
