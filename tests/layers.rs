//! The folders of `src/hosted` import one way, and reach the core's inside through one module.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top down.
const LAYERS: [&str; 10] = [
    "api",
    "session",
    "os",
    "threads",
    "modules",
    "capture",
    "platform",
    "accounting",
    "error",
    "internals",
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_path_buf()],
    }
}

/// The first names after `prefix` in the paths of `code`: one, or each of a list in braces.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let first_name = |text: &'a str| {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    };
    let mut names = Vec::new();
    for (at, _) in code.match_indices(prefix) {
        let rest = &code[at + prefix.len()..];
        let Some(list) = rest.strip_prefix('{') else {
            names.push(first_name(rest));
            continue;
        };
        names.push(first_name(list));
        let mut depth = 0;
        for (at, character) in list.char_indices() {
            match character {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                ',' if depth == 0 => names.push(first_name(&list[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// What a file of `layer` imports that it may not. It lies `depth` modules below `hosted`.
fn faults(layer: &str, depth: usize, text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    // A module of tests inside the file lies one deeper.
    let outside_tests = code.split("\nmod tests {").next().unwrap();
    let allowed = &LAYERS[LAYERS.iter().position(|&known| known == layer).unwrap()..];
    let mut hosted = names_after(&code, "crate::hosted::");
    hosted.extend(names_after(outside_tests, &"super::".repeat(depth)));
    let upward = hosted.into_iter().filter(|name| !allowed.contains(name));
    let is_private_module = |name: &&str| name.starts_with(char::is_lowercase) && *name != "hosted";
    let inside = names_after(&code, "crate::")
        .into_iter()
        .filter(is_private_module)
        .filter(|_| layer != "internals");
    upward.chain(inside).map(String::from).collect()
}

#[test]
fn hosted_code_imports_only_from_below() {
    let hosted = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/hosted");
    let mut checked = 0;
    for file in sources(&hosted) {
        let module = file.strip_prefix(&hosted).unwrap().with_extension("");
        let parts: Vec<&str> = module
            .iter()
            .map(|part| part.to_str().unwrap())
            .filter(|&part| part != "mod")
            .collect();
        if let Some(layer) = parts.first().filter(|&&layer| layer != "unsupported") {
            let faults = faults(layer, parts.len(), &fs::read_to_string(&file).unwrap());
            assert!(faults.is_empty(), "{file:?} imports {faults:?}");
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} files were found");
}

#[test]
fn each_way_to_import_from_above_is_seen() {
    for (code, fault) in [
        ("use crate::hosted::session::Session;", "session"),
        ("use crate::hosted::{platform::{Clock, Source}, os};", "os"),
        ("use super::super::{error, threads::Job};", "threads"),
        ("fn f() { crate::hosted::stop(); }", "stop"),
        ("use crate::{Nanos, store::Stream};", "store"),
    ] {
        assert_eq!(faults("capture", 2, code), [fault]);
    }
    assert!(
        faults("capture", 2, "use crate::hosted::platform::Clock;\nuse super::pool;").is_empty()
    );
}

#[test]
fn a_kernel_does_not_depend_on_the_unwinder() {
    let lock = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernel_stub/Cargo.lock");
    let lock = fs::read_to_string(lock).unwrap();
    assert!(lock.contains("\"tickprof\"") && !lock.contains("tickprof-unwind"));
}
