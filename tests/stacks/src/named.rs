//! Libraries built from named.c, and dumps of processes that have loaded one.

use std::ops::Range;
use std::path::Path;

use tickprof::format::{Architecture, Header, Module, Record, SampleHead, System};

use crate::{BuildFolder, Dump, Program, Target, names};

pub const LOADED_AT: u64 = 0x7f00_1234_0000;

/// Checks that some address of `outer`, from named.c, is in `inner`, with both lines.
#[track_caller]
pub fn has_inlined_call(dump: Dump, outer: Range<u64>, binaries: &[&Path]) {
    // As return addresses, since most are not at the start of an instruction.
    let leaf = SampleHead { pc: outer.start, ..Default::default() };
    let resolved =
        outer.fold(dump, |dump, address| dump.sample(leaf, &[address + 1])).resolve(binaries);
    let mut callers = resolved.stacks.iter().map(|stack| &stack[stack.len() - 2..]);
    let inlined = callers.find(|frames| names(frames) == "inner < outer");
    let frames =
        inlined.unwrap_or_else(|| panic!("{:?} {:?}", resolved.names(), resolved.findings));
    let places: Vec<_> = frames.iter().map(|frame| (frame.line, frame.inlined)).collect();
    assert_eq!(places, [(Some(12), true), (Some(17), false)]);
    assert!(frames.iter().all(|frame| frame.file.as_ref().unwrap().ends_with("named.c")));
}

/// A hosted dump with one module, whose lowest segment lies at `LOADED_AT`.
pub fn process(architecture: Architecture, path: &str, build_id: &[u8]) -> Dump {
    let (path, build_id) = (path.as_bytes().into(), build_id.into());
    let module = Module {
        start: LOADED_AT,
        end: LOADED_AT + (1 << 24),
        path,
        build_id,
        ..Default::default()
    };
    let header = Header { architecture, system: System::Linux, ..Default::default() };
    Dump::default().with(Record::Header(header)).with(Record::Module(module))
}

pub fn loaded(address: u64, base: u64) -> Range<u64> {
    let start = address - base + LOADED_AT;
    start..start + 32
}

/// A shared library, and beside it `stripped.so` and `named.debug`.
pub fn split_library(build_folder: &BuildFolder, build_id: &str) -> Program {
    let flags = "-O2 -g -shared -fPIC -nostdlib -fno-toplevel-reorder";
    build_folder.run(
        Target::X86_64.tool("gcc"),
        &format!("named.c {flags} -Wl,--build-id={build_id} -o whole.so"),
    );
    build_folder.run(Target::X86_64.tool("objcopy"), "--only-keep-debug whole.so named.debug");
    build_folder.run(Target::X86_64.tool("strip"), "whole.so -o stripped.so");
    build_folder.program("whole.so")
}

pub fn process_with(build_folder: &BuildFolder, name: &str, build_id: &[u8]) -> Dump {
    process(Architecture::X86_64, build_folder.path(name).to_str().unwrap(), build_id)
}
