//! The command's folders import each other one way only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

/// Each may import those before it.
const LAYERS: [&str; 7] = ["model", "input", "symbols", "analysis", "render", "record", "commands"];

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// What the file at `path`, below `src`, takes from layers above its own. `commands` has clap.
fn upward_imports(path: &Path, text: &str) -> Vec<String> {
    let layer = LAYERS.iter().position(|layer| path.starts_with(layer)).expect("a known layer");
    let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
    let from_root = format!(r"\b(?:crate::|(?:super::){{{depth},}})(\w+|\{{[^;]*)|\b(clap)\b");
    let is_above = |word: &&str| {
        LAYERS[layer + 1..].contains(word) || (*word == "clap" && LAYERS[layer] != "commands")
    };
    let pattern = Regex::new(&from_root).unwrap();
    let paths = pattern.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2)));
    let words = paths.flat_map(|path| path.as_str().split(|c: char| !c.is_alphanumeric()));
    words.filter(is_above).map(String::from).collect()
}

#[test]
fn imports_go_down_only() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files(&source).iter().filter(|file| file.parent() != Some(&source)) {
        let path = file.strip_prefix(&source).unwrap();
        assert_eq!(upward_imports(path, &fs::read_to_string(file).unwrap()), [""; 0], "{path:?}");
    }
}

/// The files and folders of `layer` that the file at `path`, below it, takes from.
fn imports_within(layer: &str, path: &Path, text: &str) -> BTreeSet<String> {
    let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
    let from_layer =
        format!(r"\b(?:crate::{layer}::|(?:super::){{{},}})(\w+|\{{[^;]*)", depth.max(1));
    let pattern = Regex::new(&from_layer).unwrap();
    let paths = pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str());
    let words = paths.flat_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.map(String::from).collect()
}

/// Those that are in a cycle, or import from one.
fn tangled(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    loop {
        let left = Vec::from_iter(imports.keys().cloned());
        imports.retain(|name, from| from.iter().any(|other| other != name && left.contains(other)));
        if imports.len() == left.len() {
            return left;
        }
    }
}

#[test]
fn the_model_has_no_cycle() {
    let model = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/model");
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in files(&model) {
        let path = file.strip_prefix(&model).unwrap();
        let name = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let found = imports_within("model", path, &fs::read_to_string(&file).unwrap());
        imports.entry(name.into()).or_default().extend(found);
    }
    assert_eq!(tangled(imports.clone()), [""; 0]);
    imports.get_mut("dump").unwrap().insert("profile".into());
    assert!(tangled(imports).contains(&"summary".into()));
}

/// Each may import those before it.
const JOBS_OF_SYMBOLS: [&str; 4] = ["binary", "matching", "repair", "naming"];

#[test]
fn the_jobs_of_symbols_import_one_way() {
    let symbols = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/symbols");
    // What `symbols` itself exports comes from any of them, so it is out of bounds too.
    let forbidden = |path: &Path, text: &str| {
        let job = JOBS_OF_SYMBOLS.iter().position(|job| path.starts_with(job)).expect("a job");
        let mut imports = imports_within("symbols", path, text);
        imports.retain(|name| !JOBS_OF_SYMBOLS[..=job].contains(&&**name));
        Vec::from_iter(imports)
    };
    for file in files(&symbols).iter().filter(|file| file.parent() != Some(&symbols)) {
        let path = file.strip_prefix(&symbols).unwrap();
        assert_eq!(forbidden(path, &fs::read_to_string(file).unwrap()), [""; 0], "{path:?}");
    }
    let text = "crate::symbols::binary::a; super::super::naming::b; crate::symbols::Resolver";
    assert_eq!(forbidden(Path::new("repair/site.rs"), text), ["Resolver", "naming"]);
}

#[test]
fn an_import_from_above_is_noticed_however_it_is_written() {
    let text =
        "use crate::{Map, render::text}; crate::model::x(); super::super::symbols::y(); clap::z";
    assert_eq!(upward_imports(Path::new("input/log.rs"), text), ["render", "symbols", "clap"]);
}
