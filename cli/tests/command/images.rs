//! Images of the memory of a kernel that never dumped.

use std::io::Write;
use std::process::Stdio;

use tickprof::{Config, Sample, StaticProfiler};

use crate::support::{Dump, Folder, assert_has};

const PAGE: usize = 4096;

/// The pages of a profiler that has 700 samples at one PC and 300 at another.
fn pages() -> Vec<Vec<u8>> {
    let profiler = Box::new(StaticProfiler::<256>::new());
    profiler.init(Config::new().cpus(2).rate(100)).unwrap();
    (0..700).for_each(|_| profiler.record(Sample::new(0x7000)));
    (0..300).for_each(|_| profiler.record(Sample::new(0x3000).cpu(1)));
    let start = std::ptr::from_ref(&*profiler).cast::<u8>();
    // SAFETY: a profiler is initialized words throughout, and nothing writes to this one any more.
    let memory = unsafe { std::slice::from_raw_parts(start, size_of_val(&*profiler)) };
    memory.chunks(PAGE).map(<[u8]>::to_vec).collect()
}

/// `pages` in any order among free, poisoned and used ones, and a log buffer with an older dump.
fn scattered(mut pages: Vec<Vec<u8>>) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(4);
    let mut log = Dump::usual().text().into_bytes();
    log.resize(log.len().next_multiple_of(PAGE), 0);
    pages.extend([log, vec![0; 300 * PAGE], vec![5; 30 * PAGE]]);
    pages.extend((0..30).map(|_| Vec::from_iter((0..PAGE).map(|_| random.u8(..)))));
    random.shuffle(&mut pages);
    pages.concat()
}

#[test]
fn rings_are_read_from_scattered_pages_raw_or_in_a_core_file() {
    let raw = scattered(pages());
    let mut core_header = vec![0; 0x4c4];
    core_header[..18].copy_from_slice(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x04\0");
    for image in [[core_header, raw.clone()].concat(), raw] {
        let folder = Folder::with(image);
        assert_eq!(folder.folded("--group-by cpu"), ["[cpu 0];0x7000 700", "[cpu 1];0x3000 300"]);
        assert_eq!(folder.json("info log")["dumps"][0]["kind"], "memory_image");
    }
}

#[test]
fn an_image_that_lacks_pages_says_so() {
    let mut pages = pages();
    pages.remove(pages.len() / 2);
    Folder::with(scattered(pages)).fails("report log", &["pages", "save all"]);
}

#[test]
#[cfg(target_os = "linux")]
fn an_image_larger_than_the_memory_allowed_is_read_from_a_pipe() {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -d 65536 && exec \"$0\" report -", env!("CARGO_BIN_EXE_tickprof")]);
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (input, free) = (child.stdin.as_mut().unwrap(), vec![0; 16 << 20]);
    for page in pages() {
        input.write_all(&free).unwrap();
        input.write_all(&page).unwrap();
    }
    assert_has(
        &String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(),
        &["1,000 kept"],
    );
}
