//! JSON's fields are promises, so each must be written down.

use serde_json::Value;
use tickprof::format::{Flags, Module, Record, Sample};

use crate::runtime::game;
use crate::support::Folder;

fn keys(value: &Value) -> Vec<&String> {
    match value {
        Value::Array(items) => items.iter().flat_map(keys).collect(),
        Value::Object(fields) => fields.keys().chain(fields.values().flat_map(keys)).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn every_field_is_documented() {
    let page = include_str!("../../../docs/json.md");
    let mut dump = game()
        .add_with("main", 1, |head| {
            (head.flags, head.size, head.weight) = (Flags::ALLOCATION, 8, 64)
        })
        .record(Record::Module(Module { start: 1 << 30, end: 2 << 30, ..Module::default() }));
    let (head, callers) = dump.stack("main > wait");
    let folder =
        Folder::of(&dump.record(Record::Snapshot(Sample { head, callers: callers.leak() })));
    let commands = [
        "info log",
        "report log --tree --measure bytes",
        "report log --by line",
        "report log --calls draw",
        "report log --source draw",
        "diff log log --fail-over 5%",
        "diff log log --measure bytes",
        "events log",
        "snapshots log",
    ];
    for command in commands {
        for key in keys(&folder.json(command)) {
            assert!(page.contains(&format!("`{key}`")), "{command}: {key}");
        }
    }
}
