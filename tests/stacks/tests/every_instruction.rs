//! The true stack is found at every instruction: by the unwinder, and by each of the core's walks
//! with the command's part.

use std::path::PathBuf;

use stacks::{
    BuildFolder, Dump, Program, Resolved, Stop, Target, Unwound, check_words, names, single_step,
};
use tickprof::format::{Architecture, Record};
use tickprof_cli::symbols::{FrameKind, NamedFrame};

const WITH: &str = "-fno-omit-frame-pointer";
const WITHOUT: &str = "-fomit-frame-pointer";

struct Run {
    stops: Vec<Stop>,
    resolved: Resolved,
    architecture: Architecture,
    path: PathBuf,
}

impl Run {
    fn of(target: Target, program: &Program) -> Self {
        Self::named_by(target, program, program)
    }

    fn named_by(target: Target, program: &Program, given: &Program) -> Self {
        let stops = single_step(target, program);
        assert!(stops.len() > 200, "the program ran only {} instructions", stops.len());
        check_words(target, program, &given.path, &stops);
        let dump = Dump::default().with(Record::Header(program.header(target, 0)));
        let resolved = dump.walked(target.architecture, &stops).resolve(&[&given.path]);
        assert!(!resolved.kinds().contains(&"wrong_binary".into()), "{:?}", resolved.findings);
        Self { stops, resolved, architecture: target.architecture, path: given.path.clone() }
    }

    /// On RISC-V, GCC may set the frame pointer one instruction before it stores the return address.
    /// What is stale in that slot can end the walk, and then only the first caller is known.
    fn is_before_store_of_link(&self, stop: &Stop, next: Option<&Stop>) -> bool {
        let slot = |stop: &Stop| {
            let end = stop.fp.checked_sub(stop.sp)? as usize;
            Some(stop.stack.get(end.checked_sub(self.architecture.word_bytes())?..end)?.to_vec())
        };
        let link = stop.link.to_le_bytes()[..self.architecture.word_bytes()].to_vec();
        matches!(self.architecture, Architecture::Riscv64 | Architecture::Riscv32)
            && slot(stop).as_ref() != Some(&link)
            && next.filter(|next| next.fp == stop.fp).and_then(slot) == Some(link)
    }

    /// Fails unless `accept` holds for each stack, split at its markers, and the true one.
    #[track_caller]
    fn check(&self, accept: impl Fn(&[Vec<u64>], &[u64], &[NamedFrame]) -> bool) {
        let mut faults = Vec::new();
        for (index, (stop, stack)) in self.stops.iter().zip(&self.resolved.stacks).enumerate() {
            let truth = [&[stop.pc], &stop.callers[..]].concat();
            let pieces = stack.split(|frame| frame.kind == FrameKind::Marker);
            let addresses = |piece: &[NamedFrame]| {
                piece.iter().filter(|frame| !frame.inlined).map(|frame| frame.address).collect()
            };
            let pieces: Vec<Vec<u64>> = pieces.map(addresses).collect();
            let was_cut_short = self.is_before_store_of_link(stop, self.stops.get(index + 1))
                && pieces == [&truth[..2], &[]];
            if !was_cut_short && !accept(&pieces, &truth, stack) {
                faults.push(format!("{truth:x?}: {}", names(stack)));
            }
        }
        assert!(
            faults.is_empty(),
            "{:?} on {:?}:\n{}",
            self.path,
            self.architecture,
            faults.join("\n")
        );
    }

    /// Where the unwinder reads whole functions, each stack is exact, or cut in a function that
    /// `may_cut` takes. Where it does not, callers can be missing, but none is invented.
    #[track_caller]
    fn check_unwinder(&self, may_cut: fn(&str) -> bool) {
        let mut unwound = Unwound::of(&self.path);
        for stop @ Stop { pc, callers, .. } in &self.stops {
            unwound.reads_functions = true;
            let found = unwound.callers(stop);
            let last = unwound.function_at(*found.last().unwrap_or(pc));
            let is_true = found == *callers || (callers.starts_with(&found) && may_cut(last));
            assert!(is_true, "{:?} at {pc:x}: {found:x?}, to {last}", self.path);
            unwound.reads_functions = false;
            let (found, mut truth) = (unwound.callers(stop), callers.iter());
            let is_true = found.iter().all(|caller| truth.any(|real| real == caller));
            assert!(is_true, "{:?} at {pc:x}, without functions: {found:x?}", self.path);
        }
    }

    #[track_caller]
    fn is_exact(&self) {
        self.check_unwinder(|_| false);
        self.check(|pieces, truth, _| pieces == [truth]);
        assert!(!self.resolved.kinds().contains(&"no_frame_pointers".into()));
    }

    /// The leaf is right, every edge is true, and a marker stands wherever a caller is missing.
    #[track_caller]
    fn invents_nothing(&self) {
        // With neither tables nor a frame pointer, the size of a very large frame is not followed.
        self.check_unwinder(|name| name.contains("large_frame"));
        self.check(|pieces, truth, _| is_part_of(pieces, truth));
    }
}

fn is_part_of(pieces: &[Vec<u64>], truth: &[u64]) -> bool {
    match pieces {
        [last] => last.is_empty() || last == truth,
        [first, rest @ ..] if truth.starts_with(first) => {
            (first.len()..=truth.len()).any(|next| is_part_of(rest, &truth[next..]))
        }
        _ => false,
    }
}

fn gcc_is_exact(target: Target) {
    let build_folder = BuildFolder::default();
    for (name, flags) in [
        ("O0", "-O0 -g"),
        ("O1", "-O1"),
        ("O2", "-O2 -g -fno-asynchronous-unwind-tables -fno-unwind-tables"),
        ("Os", "-Os -fno-asynchronous-unwind-tables -fno-unwind-tables"),
    ] {
        let program =
            build_folder.kernel(target, name, &format!("walked.c library.c {WITH} {flags}"));
        Run::of(target, &program).is_exact();
    }
}

fn stripped_is_exact(target: Target) {
    let build_folder = BuildFolder::default();
    let flags = format!("walked.c library.c {WITH} -O2 -fasynchronous-unwind-tables");
    let program = build_folder.kernel(target, "whole", &flags);
    build_folder.run(target.tool("strip"), "whole -o stripped");
    Run::named_by(target, &program, &build_folder.program("stripped")).is_exact();
}

fn rustc_is_exact(target: Target) {
    let build_folder = BuildFolder::default();
    for level in ["0", "3", "s"] {
        let flags = format!("-C opt-level={level} -C force-frame-pointers=yes -C debuginfo=1");
        Run::of(target, &build_folder.rust_kernel(target, level, &flags)).is_exact();
    }
}

fn gcc_without_frame_pointers_invents_nothing(target: Target) {
    let build_folder = BuildFolder::default();
    let run = Run::of(
        target,
        &build_folder.kernel(target, "none", &format!("walked.c library.c -O2 {WITHOUT}")),
    );
    run.invents_nothing();
    assert!(run.resolved.message("no_frame_pointers").contains(WITH));

    build_folder.gcc(target, &format!("-c library.c -O2 {WITHOUT}"));
    let run = Run::of(
        target,
        &build_folder.kernel(target, "mixed", &format!("walked.c library.o -O2 {WITH}")),
    );
    run.invents_nothing();
    let in_library =
        |frame: &NamedFrame| ["library_call", "plain", "crowded"].contains(&&*frame.name);
    run.check(|pieces, truth, stack| pieces == [truth] || stack.iter().any(in_library));
}

fn rustc_without_frame_pointers_invents_nothing(target: Target) {
    let build_folder = BuildFolder::default();
    let run = Run::of(target, &build_folder.rust_kernel(target, "none", "-O"));
    run.invents_nothing();
    assert!(run.resolved.message("no_frame_pointers").contains("force-frame-pointers"));
}

macro_rules! tests {
    ($module:ident, $target:ident, $($rust_tests:ident),*) => {
        mod $module {
            tests!(@each $target, gcc_is_exact, stripped_is_exact, gcc_without_frame_pointers_invents_nothing $(, $rust_tests)*);
        }
    };
    (@each $target:ident, $($test:ident),*) => {$(
        #[test]
        fn $test() {
            super::$test(stacks::Target::$target);
        }
    )*};
}

tests!(x86_64, X86_64, rustc_is_exact, rustc_without_frame_pointers_invents_nothing);
tests!(aarch64, AARCH64, rustc_is_exact, rustc_without_frame_pointers_invents_nothing);
tests!(riscv64, RISCV64, rustc_is_exact, rustc_without_frame_pointers_invents_nothing);
tests!(riscv32, RISCV32, rustc_is_exact, rustc_without_frame_pointers_invents_nothing);
// Rust has no bare-metal target for i386.
tests!(i386, I386,);
