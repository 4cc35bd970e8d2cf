//! Dumps that real kernels and programs wrote in format version 1, and recordings of that version.
//! Every release must read them alike, so neither the files nor these figures may change.

use std::fs;
use std::path::Path;

use tickprof::format::{self, Record};

use crate::support::{Folder, list};

/// The architecture and who took the samples; samples, their weight, allocation samples, all kinds of event and
/// damaged lines; and the low half of the sum of all addresses.
#[rustfmt::skip]
const VERSION_1: &[(&str, &str, [u64; 5], u32)] = &[
    ("aarch64-thread", "aarch64 profiler_thread", [100, 100, 0, 0, 0], 0x2cb6_592c),
    ("aarch64-timer", "aarch64 handler", [100, 100, 0, 0, 0], 0x2ebb_2efc),
    ("aarch64-unmaskable", "aarch64 handler", [100, 100, 0, 0, 0], 0x6ad3_176c),
    ("allocations", "riscv64 handler", [0, 0, 7270, 0, 0], 0x12f3_a81c),
    ("counted-stacks", "riscv64 handler", [12_174, 12_174, 0, 0, 0], 0xb237_3806),
    ("events", "riscv64 handler", [1303, 1303, 0, 121, 0], 0x655a_4a56),
    ("linux", "x86_64 profiler_thread", [36, 225_978, 0, 0, 0], 0xc7e6_08fd),
    ("riscv64-thread", "riscv64 profiler_thread", [100, 100, 0, 0, 0], 0x68dc_0d8c),
    ("riscv64-timer", "riscv64 handler", [100, 100, 0, 0, 0], 0xec06_3fd8),
    ("windows", "x86_64 profiler_thread", [92, 625_187, 0, 0, 0], 0xa543_1853),
    ("x86_64-thread", "x86_64 profiler_thread", [100, 100, 0, 0, 0], 0x5e0f_3461),
    ("x86_64-timer", "x86_64 handler", [100, 100, 0, 0, 0], 0x5b67_dd53),
    ("x86_64-unmaskable", "x86_64 handler", [100, 100, 0, 0, 0], 0x5d4d_f445),
];

fn sum_of_addresses(dump: &[u8]) -> u32 {
    let mut sum = 0u32;
    let mut add = |record: Record<'_>| {
        if let Record::Sample(sample) = record {
            for &address in [sample.head.pc, sample.head.link].iter().chain(sample.callers) {
                sum = sum.wrapping_add(address as u32);
            }
        }
    };
    format::lines(dump).for_each(|(_, line)| line.unwrap().records(&mut add).unwrap());
    sum
}

#[test]
fn version_1_dumps_keep_their_meaning() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1");
    assert_eq!(fs::read_dir(&fixtures).unwrap().count(), VERSION_1.len());
    for &(name, source, counts, sum) in VERSION_1 {
        let dump = fs::read(fixtures.join(format!("{name}.tickprof"))).unwrap();
        let info = Folder::with(&dump).json("info log");
        let text = |key: &str| info[key].as_str().unwrap();
        let count = |path: &str| info.pointer(path).and_then(|count| count.as_u64()).unwrap();
        let found = [
            count("/samples"),
            count("/weight"),
            count("/allocations/samples"),
            count("/events") + count("/marks") + count("/frames"),
            count("/damaged_lines"),
        ];
        assert_eq!(format!("{} {}", text("architecture"), text("way_in")), source, "{name}");
        assert_eq!((found, count("/lost"), sum_of_addresses(&dump)), (counts, 0, sum), "{name}");
        tickprof_cli::exercise(&dump).unwrap();
    }
}

fn recording(name: &str) -> Folder {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/recordings");
    Folder::with(fs::read(fixtures.join(format!("{name}.tickprof"))).unwrap())
}

/// Its samples were made up, in a small kernel and one of two user programs that GCC built.
#[test]
fn a_version_1_recording_of_a_kernel_keeps_its_meaning() {
    let folder = recording("kernel");
    let expected = [
        "0x5000 60",
        "[truncated];sys_read 40",
        "_start [grep];search 150",
        "_start [grep];search;_start [kernel];sys_read 200",
        "_start [kernel];idle 100",
        "_start [kernel];sys_read;lock;spin 350",
    ];
    assert_eq!(folder.folded(""), expected);
    assert_eq!(folder.folded("--idle only"), ["_start [kernel];idle 100"]);
    assert_eq!(folder.folded("--focus lock --inline none"), ["_start [kernel];sys_read;lock 350"]);
    assert_eq!(folder.json("report log --by line")["groups"][0]["rows"][0]["name"], "/src/k.c:2");
    assert_eq!(folder.warnings(), ["missing_binary", "cut_stacks"]);
}

/// `record` made it of a shell that ran one program twice, side by side.
#[test]
fn a_version_1_recording_of_processes_keeps_its_meaning() {
    let folder = recording("programs");
    let start = "_start;__libc_start_main;__libc_start_call_main;main";
    let expected = [format!("{start};count 1944"), format!("{start};count;step 9720")];
    assert_eq!(folder.folded("--process 13891"), expected);
    let info = folder.json("info log");
    let names = list(&info["processes"]).iter().map(|process| process["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(names), ["counter", "counter", "sh", "sh"]);
    assert_eq!(info["samples"], 28);
    assert_eq!(format!("{:.3}", info["duration_seconds"].as_f64().unwrap()), "0.169");
}
