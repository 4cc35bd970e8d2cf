//! The crate's public items, as rustdoc sees them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;
use xtask::arch::Arch;
use xtask::shell::{Run, cargo, target_dir};

use crate::release::assert_kept;

/// Without what a caller cannot notice or can only gain from, such as the names of parameters.
fn signatures(document: &Path) -> impl Iterator<Item = String> {
    let builder = public_api::Builder::from_rustdoc_json(document).omit_blanket_impls(true);
    let items = builder.include_function_parameter_names(false).build().unwrap().into_items();
    let lines = items.map(|item| item.to_string());
    // These two traits cannot be named in stable Rust.
    let lines = lines.filter(|it| !it.contains("::Freeze") && !it.contains("::UnsafeUnpin"));
    let lines = lines.filter(|line| !line.starts_with("impl") || !line.contains(" !"));
    lines.flat_map(|line| [line.replace("pub const fn ", "pub fn "), line])
}

/// The lists that a program may rely on being complete, so that adding to one breaks it: an enum's
/// variants, a struct's fields, and the methods that a trait requires.
fn closed_lists(document: &Path) -> Vec<String> {
    let document: Value = serde_json::from_slice(&fs::read(document).unwrap()).unwrap();
    let items = document["index"].as_object().unwrap();
    let list = |item: &Value| {
        let inner = &item["inner"];
        let fields = &inner["struct"]["kind"]["plain"];
        let members = [&inner["enum"]["variants"], &fields["fields"], &inner["trait"]["items"]];
        let members = members.into_iter().find_map(Value::as_array)?;
        let is_open = item["attrs"].to_string().contains("non_exhaustive")
            || fields["has_stripped_fields"] == true;
        let members = members.iter().map(|id| &items[&id.to_string()]);
        let required = members.filter(|member| member["inner"]["function"]["has_body"] != true);
        let names: BTreeSet<&str> = required.filter_map(|member| member["name"].as_str()).collect();
        (!is_open).then(|| format!("{} has no more than {names:?}", item["name"].as_str().unwrap()))
    };
    items.values().filter(|item| item["crate_id"] == 0).filter_map(list).collect()
}

#[test]
fn every_public_item_keeps_its_signature() {
    let folder = target_dir("promises/build").unwrap();
    let mut items = BTreeSet::new();
    for target in Arch::ALL.map(|arch| Some(arch.triple())).into_iter().chain([None]) {
        let mut rustdoc = cargo("rustdoc --package tickprof --lib");
        rustdoc.args(target.map_or(["--features", "std"], |target| ["--target", target]));
        rustdoc.arg("--target-dir").arg(&folder).args(["--", "-Zunstable-options", "-wjson"]);
        // Only to let the pinned rustdoc write JSON.
        rustdoc.env("RUSTC_BOOTSTRAP", "tickprof").read().unwrap();
        let document = folder.join(target.unwrap_or_default()).join("doc/tickprof.json");
        items.extend(signatures(&document).chain(closed_lists(&document)));
    }
    assert_kept("rust-api.txt", &items);
}
