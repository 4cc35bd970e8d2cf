//! Reading a log with another build than the one that ran. No kernel here has a build id.

use std::fs::File;
use std::time::Duration;

use crate::kernel::{ABIS, Abi, Booted, I386};

/// Makes the kernel's file a minute newer than the log, or a minute older.
fn set_age(booted: &Booted, is_newer: bool) {
    let (written, minute) =
        (booted.log.metadata().unwrap().modified().unwrap(), Duration::from_secs(60));
    let file = File::options().write(true).open(&booted.elf).unwrap();
    file.set_modified(if is_newer { written + minute } else { written - minute }).unwrap();
}

#[track_caller]
fn warnings(booted: &Booted, is_newer: bool) -> Vec<String> {
    set_age(booted, is_newer);
    let is_about_the_build = |kind: &String| kind.ends_with("_binary") || kind == "code_differs";
    booted.warnings().into_iter().filter(is_about_the_build).collect()
}

fn swap(abi: Abi, booted: &mut Booted, defines: &[&str]) {
    let elf = abi.build(None, "rebuilt", &[defines, &["SWAPPED"]].concat());
    booted.elf = elf.to_str().unwrap().into();
}

#[test]
fn a_later_build_whose_functions_changed_places_gives_no_names() {
    for abi in ABIS {
        let mut booted = abi.boot("rebuilt", &[]);
        assert_eq!(warnings(&booted, true), [""; 0], "{abi:?}");
        assert!(booted.folded(&[]).under(&["often"]) > 240, "{abi:?}");

        swap(abi, &mut booted, &[]);
        assert_eq!(warnings(&booted, true), ["wrong_binary"], "{abi:?}");
        assert_eq!(booted.folded(&[]).under(&["seldom"]), 0, "{abi:?}");
        // Copying a log makes it the newer one.
        let said = warnings(&booted, false);
        assert!(said == ["code_differs"] || said == ["wrong_binary"], "{abi:?}: {said:?}");
    }
}

#[test]
fn a_kernel_that_patches_itself_keeps_its_names() {
    let booted = I386.boot("rebuilt", &["PATCHED"]);
    assert_eq!(warnings(&booted, false), ["code_differs"]);
    assert!(booted.folded(&[]).under(&["often"]) > 240);
}

#[test]
fn without_page_tables_a_file_that_is_newer_than_the_log_is_doubted() {
    let mut booted = I386.boot("rebuilt", &["NO_TABLES"]);
    assert_eq!(warnings(&booted, false), [""; 0]);
    swap(I386, &mut booted, &["NO_TABLES"]);
    assert_eq!(warnings(&booted, true), ["newer_binary"]);
}

#[test]
fn so_is_one_that_a_few_counted_stacks_cannot_prove() {
    let booted = I386.boot("rebuilt", &["COUNTED"]);
    assert_eq!(warnings(&booted, false), [""; 0]);
    assert_eq!(warnings(&booted, true), ["newer_binary"]);
}
