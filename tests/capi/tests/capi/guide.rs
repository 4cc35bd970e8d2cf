//! The code in `docs/porting.md`, and the README's.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use testkit::repository;
use xtask::arch::Arch;
use xtask::board::Board;
use xtask::kernel::check_port;
use xtask::shell::target_dir;

/// Each block of C or Rust, by the file name in its first line.
pub fn blocks() -> BTreeMap<String, String> {
    let guide = fs::read_to_string(repository().join("docs/porting.md")).unwrap();
    let fenced = guide.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let code = fenced.filter(|(language, _)| ["c", "rust"].contains(language)).map(|(_, code)| {
        let (name, code) = code.split_once('\n').unwrap();
        (name.trim_matches(['/', '*', ' ']).to_owned(), code.to_owned())
    });
    code.collect()
}

/// Writes the blocks to `guide/` in `folder`. Those in Rust that are statements get braces.
pub fn extract(folder: &Path) {
    fs::create_dir_all(folder.join("guide")).unwrap();
    for (name, code) in blocks() {
        let is_statements =
            name.ends_with(".rs") && !["profiler.rs", "cortex_m.rs"].contains(&&*name);
        let code = if is_statements { format!("{{\n{code}}}") } else { code };
        fs::write(folder.join("guide").join(name), code).unwrap();
    }
}

fn sources(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| if path.is_dir() { sources(&path) } else { fs::read_to_string(path).unwrap() })
        .collect()
}

#[test]
fn every_block_is_part_of_a_kernel() {
    let sources = ["kernel", "board"]
        .map(|name| sources(&repository().join("tests/capi").join(name)))
        .concat();
    for name in blocks().keys() {
        assert!(sources.contains(&format!("\"guide/{name}\"")), "nothing includes {name}");
    }
}

#[test]
fn a_port_takes_at_most_15_lines() {
    // A dependency or a library, and the compiler's flags.
    const IN_THE_BUILD: usize = 2;
    let blocks = blocks();
    for port in [
        ["profiler.c", "start.c", "tick.c"],
        ["profiler.rs", "start.rs", "trap_frame.rs"],
        ["profiler.rs", "start.rs", "x86_interrupt.rs"],
    ] {
        let lines: usize = port.iter().map(|name| blocks[*name].lines().count()).sum();
        assert!(lines + IN_THE_BUILD <= 15, "{port:?} has {lines} lines");
    }
}

#[test]
fn a_cortex_m_s_takes_at_most_8() {
    let blocks = blocks();
    for port in [
        ["cortex_m.rs", "cortex_m_start.rs", "drain.rs"],
        ["cortex_m.c", "cortex_m_start.c", "drain.c"],
    ] {
        let lines = port.iter().flat_map(|name| blocks[*name].lines());
        let lines = lines.filter(|line| !line.trim_start().starts_with("// SAFETY")).count();
        assert!(lines <= 8, "{port:?} has {lines} lines");
    }
}

#[test]
fn the_rust_compiles_for_every_architecture() {
    let folder = target_dir("capi-tests/rust").unwrap();
    extract(&folder);
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let code = readme.split("```").find_map(|block| block.strip_prefix("rust")).unwrap();
    fs::write(folder.join("guide/readme.rs"), format!("{{{code}}}")).unwrap();
    fs::copy(repository().join("tests/capi/kernel/guide.rs"), folder.join("lib.rs")).unwrap();
    check_port(&folder.join("lib.rs"), &Arch::ALL.map(Arch::triple)).unwrap();
    fs::copy(repository().join("tests/capi/board/guide.rs"), folder.join("board.rs")).unwrap();
    check_port(&folder.join("board.rs"), &[Board::CORTEX_M3.triple]).unwrap();
}
