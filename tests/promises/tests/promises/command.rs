//! The command's flags and JSON fields, and the release's dumps.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Finished, repository, run_within, tickprof_path};
use xtask::shell::Run;

use crate::release::{self, SHARED, assert_kept, compile};

#[track_caller]
fn tickprof(folder: &TempDir, line: &str) -> Finished {
    let mut command = Command::new(tickprof_path());
    run_within(command.args(line.split(' ')).current_dir(folder), Duration::from_secs(120))
}

#[track_caller]
fn json(finished: Finished) -> Value {
    serde_json::from_str(&finished.succeeded().stdout).unwrap()
}

fn folder_with_dumps() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["core", "hosted"] {
        fs::copy(release::path(&format!("{name}.dump")), folder.path().join(name)).unwrap();
    }
    for name in ["events", "counted-stacks"] {
        let fixture = repository().join(format!("cli/tests/fixtures/v1/{name}.tickprof"));
        fs::copy(fixture, folder.path().join(name)).unwrap();
    }
    folder
}

/// Visits each value that is no list or object, with its path. `index` spells a place in a list.
fn leaves(
    value: &Value,
    path: &str,
    index: fn(usize) -> String,
    visit: &mut dyn FnMut(&str, &Value),
) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| leaves(it, &format!("{path}.{key}"), index, visit));
        }
        Value::Array(items) => {
            for (place, it) in items.iter().enumerate() {
                leaves(it, &format!("{path}[{}]", index(place)), index, visit);
            }
        }
        leaf => visit(path, leaf),
    }
}

#[test]
fn every_command_line_works_and_gives_every_json_field_with_its_type() {
    let folder = folder_with_dumps();
    compile(&release::path("program.c"), SHARED, &folder.path().join("program"));
    let symbols = Command::new("nm").arg(folder.path().join("program")).read().unwrap();
    let address = symbols.lines().find_map(|line| line.strip_suffix(" T crunch")).unwrap();
    fs::write(folder.path().join("jos"), format!("Profiling samples: {address}\n")).unwrap();

    let mut fields = BTreeSet::new();
    let lines = fs::read_to_string(release::path("commands.txt")).unwrap();
    for line in lines.lines().filter(|line| !line.starts_with('#')) {
        let (code, line) = line.strip_prefix("! ").map_or((0, line), |line| (1, line));
        let finished = tickprof(&folder, line);
        assert_eq!(finished.status.code(), Some(code), "{line}: {}", finished.stderr);
        if line.ends_with("--json") {
            let command = line.split(' ').next().unwrap();
            leaves(
                &json(finished),
                &format!("{command} "),
                |_| String::new(),
                &mut |path, leaf| {
                    // One that is null still has to be there.
                    fields.insert(path.to_owned());
                    fields.extend(match leaf {
                        Value::Bool(_) => Some(format!("{path}: boolean")),
                        Value::Number(number) if number.is_f64() => Some(format!("{path}: number")),
                        Value::Number(_) => Some(format!("{path}: integer")),
                        Value::String(_) => Some(format!("{path}: string")),
                        _ => None,
                    });
                },
            );
        }
    }
    assert_kept("json-fields.txt", &fields);
}

#[test]
fn its_dumps_open_whole_with_the_values_that_it_read_from_them() {
    let folder = folder_with_dumps();
    let mut values = BTreeSet::new();
    for dump in ["core", "hosted"] {
        let info = json(tickprof(&folder, &format!("info {dump} --json")));
        assert_eq!((&info["whole"], &info["damaged_lines"]), (&true.into(), &0.into()));
        let events = json(tickprof(&folder, &format!("events {dump} --json")));
        for (command, document) in [("info", &info), ("events", &events)] {
            let root = format!("{command} {dump} ");
            leaves(document, &root, |place| place.to_string(), &mut |path, leaf| {
                // Advice is for people, and may be reworded.
                if !path.contains("warnings") && !leaf.is_null() {
                    values.insert(format!("{path} = {leaf}"));
                }
            });
        }
    }
    for measure in ["time", "bytes"] {
        let line =
            format!("export core --format folded --measure {measure} --group-by label,phase");
        let stacks = tickprof(&folder, &line).succeeded().stdout;
        values.extend(stacks.lines().map(|stack| format!("{measure} in core: {stack}")));
    }
    assert_kept("dump-values.txt", &values);
}
