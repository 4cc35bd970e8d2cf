//! The command's flags and JSON fields.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use xtask::shell::Run;

use crate::release::{self, SHARED, compile, tickprof};

fn folder_with_inputs() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, file) in [
        ("core", "files/db815b8/core.dump"),
        ("hosted", "files/db815b8/hosted.dump"),
        ("machine", "files/6fa1759/machine.recording"),
        ("programs", "files/6fa1759/programs.recording"),
        ("events", "../../cli/tests/fixtures/v1/events.tickprof"),
        ("counted-stacks", "../../cli/tests/fixtures/v1/counted-stacks.tickprof"),
    ] {
        fs::copy(release::path(file), folder.path().join(name)).unwrap();
    }
    folder
}

fn without_comments(listing: &str) -> impl Iterator<Item = &str> {
    listing.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

#[test]
fn every_command_line_works() {
    let folder = folder_with_inputs();
    compile(SHARED, folder.path());
    let symbols = Command::new("nm").arg(folder.path().join("program")).read().unwrap();
    let address = symbols.lines().find_map(|line| line.strip_suffix(" T crunch")).unwrap();
    fs::write(folder.path().join("jos"), format!("Profiling samples: {address}\n")).unwrap();

    for line in without_comments(&release::text("release/commands.txt")) {
        let (code, line) = line.strip_prefix("! ").map_or((0, line), |line| (1, line));
        let finished = tickprof(folder.path(), line);
        assert_eq!(finished.status.code(), Some(code), "{line}: {}", finished.stderr);
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "object",
    }
}

#[test]
fn every_json_field_is_there_with_its_type() {
    let (folder, listing) = (folder_with_inputs(), release::text("release/json.txt"));
    let (mut command, mut document) = ("", Value::Null);
    for line in without_comments(&listing) {
        let Some((place, fields)) = line.strip_prefix("  ").and_then(|it| it.split_once(' '))
        else {
            command = line;
            document = tickprof(folder.path(), line).succeeded().stdout.parse().unwrap();
            continue;
        };
        for field in fields.split(' ') {
            let (name, then) = field.split_once(':').map_or((field, None), |it| (it.0, Some(it.1)));
            let now =
                document.pointer(&format!("{}/{name}", place.trim_end_matches('/'))).map(type_of);
            assert!(now.is_some() && now == then.or(now), "{command}: {place} {field} is {now:?}");
        }
    }
}
