//! The dumps, recordings and memory images of each release. Beside each lies what the command of
//! 6fa1759 printed for it, by command line.

use std::fs;

use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::release::{self, tickprof};

/// An image is kept as its 64-bit words in hex, with `+N` for so many zeros.
fn memory(text: &str) -> Vec<u8> {
    let bytes = |word: &str| match word.strip_prefix('+') {
        Some(zeros) => vec![0; 8 * zeros.parse::<usize>().unwrap()],
        None => u64::from_str_radix(word, 16).unwrap().to_le_bytes().to_vec(),
    };
    text.split_whitespace().flat_map(bytes).collect()
}

/// Objects may have gained fields.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, it)| assert_kept(it, &now[key], &format!("{place}.{key}")));
        }
        Value::Array(items) => {
            assert_eq!(Some(items.len()), now.as_array().map(Vec::len), "{place}: {now}");
            for (index, it) in items.iter().enumerate() {
                assert_kept(it, &now[index], &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

fn assert_open_whole(release: &str, names: &[&str]) {
    let folder = TempDir::new().unwrap();
    for name in names {
        let name = format!("files/{release}/{name}");
        let text = release::text(&name);
        let bytes = if name.ends_with(".image") { memory(&text) } else { text.into_bytes() };
        fs::write(folder.path().join("file"), bytes).unwrap();
        let printed: Map<_, _> =
            serde_json::from_str(&release::text(&format!("{name}.json"))).unwrap();
        assert_eq!(printed["info file --json"]["damaged_lines"], 0);
        for (line, then) in &printed {
            let now = tickprof(folder.path(), line).succeeded().stdout;
            let now = if then.is_array() { now.lines().collect() } else { now.parse().unwrap() };
            assert_kept(then, &now, &format!("{name}: {line}: "));
        }
    }
}

#[test]
fn the_files_of_db815b8_open_whole() {
    assert_open_whole("db815b8", &["core.dump", "hosted.dump", "ring.image", "counted.image"]);
}

#[test]
fn the_files_of_6fa1759_open_whole() {
    assert_open_whole("6fa1759", &["core.dump", "counted.dump", "hosted.dump"]);
    assert_open_whole("6fa1759", &["ring.image", "counted.image"]);
    assert_open_whole("6fa1759", &["machine.recording", "programs.recording"]);
}
