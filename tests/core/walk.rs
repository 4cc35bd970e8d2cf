//! Walks over well-formed stacks, and over anything at all.

use std::cell::Cell;

use proptest::prelude::*;
use tickprof::format::{Architecture, Flags};
use tickprof::{
    Config, FramePointers, Frames, Sample, StackRange, StackReader, StackScan, Store, Walker,
    WithUserStack,
};

use crate::support::*;

const WORD: usize = size_of::<usize>();
const BASE: usize = 0x7000_0000;
const PC: usize = 0x1000;

/// Those whose words fit in ours.
fn architectures() -> Vec<Architecture> {
    use Architecture::*;
    let all = [X86_64, Aarch64, Riscv64, I386, Riscv32].into_iter();
    all.filter(|architecture| architecture.word_bytes() <= WORD).collect()
}

fn is_riscv(architecture: Architecture) -> bool {
    matches!(architecture, Architecture::Riscv64 | Architecture::Riscv32)
}

fn walked(walker: impl Walker) -> Stack {
    let mut memory = Buffer::new(20);
    let profiler = memory.profiler(Config::new());
    profiler.record_stack(Sample::new(PC), walker);
    Dump::after(1, profiler).samples.remove(0)
}

/// What a reader knows of where its stack ends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Top {
    Unknown,
    Guessed,
    True,
}

/// A stack of some architecture, at `BASE`.
struct Foreign {
    architecture: Architecture,
    words: Vec<usize>,
    top: Top,
}

impl StackReader for &Foreign {
    fn read(&self, address: usize) -> Option<usize> {
        let offset = address.checked_sub(BASE)?;
        let word = self.architecture.word_bytes();
        self.words.get(offset / word).copied().filter(|_| offset.is_multiple_of(word))
    }

    fn top(&self) -> Option<usize> {
        (self.top != Top::Unknown).then(|| self.address(self.words.len()))
    }

    fn top_is_guess(&self) -> bool {
        self.top == Top::Guessed
    }
}

impl Foreign {
    /// Frame n has its record at word 4 + 4n, and returns to `PC + 1 + n`.
    fn chain(architecture: Architecture, frames: usize) -> Self {
        let mut stack = Self { architecture, words: vec![0; 4 * frames + 100], top: Top::Unknown };
        for frame in 0..frames {
            stack.words[4 + 4 * frame] = if frame + 1 < frames { stack.fp(frame + 1) } else { 0 };
            stack.words[5 + 4 * frame] = PC + 1 + frame;
        }
        stack
    }

    fn address(&self, index: usize) -> usize {
        BASE + index * self.architecture.word_bytes()
    }

    fn fp(&self, frame: usize) -> usize {
        self.address(4 + 4 * frame + if is_riscv(self.architecture) { 2 } else { 0 })
    }

    fn walk(&self, fp: usize, link: usize) -> Stack {
        walked(self.walker(fp, link))
    }

    fn walker(&self, fp: usize, link: usize) -> impl Walker {
        FramePointers::new(BASE, fp, self).link(link).of_architecture(self.architecture)
    }

    /// The callers from the first frame on, and the flag that says how they end.
    fn ending(&self) -> (Vec<usize>, Flags) {
        let Stack { head, callers } = self.walk(self.fp(0), PC);
        (callers, head.flags - Flags::FRAME_POINTERS)
    }
}

fn returns(count: usize) -> Vec<usize> {
    (PC + 1..=PC + count).collect()
}

#[test]
fn a_sound_chain_is_followed_to_its_root_or_the_depth_limit() {
    for architecture in architectures() {
        for (frames, flags) in [(1, Flags::empty()), (63, Flags::empty()), (64, Flags::TRUNCATED)] {
            let stack = Foreign::chain(architecture, frames);
            let Stack { head, callers } = stack.walk(stack.fp(0), 0);
            assert_eq!(callers, returns(frames.min(63)), "{architecture:?}");
            assert_eq!(head.flags, flags | Flags::FRAME_POINTERS);
        }
    }
}

#[test]
fn frames_of_an_unknown_layout_give_no_callers_and_no_whole_stack() {
    let stack = Foreign::chain(Architecture::Other, 3);
    for fp in [stack.fp(0), 0] {
        let Stack { head, callers } = stack.walk(fp, PC + 1);
        assert_eq!((callers, head.link, head.flags), (vec![], 0, Flags::BROKEN));
    }
}

#[test]
fn a_range_is_not_read_for_a_user_s_registers() {
    let words = [PC + 1; 8];
    let sp = words.as_ptr().expose_provenance();
    for (is_user, callers) in [(false, vec![PC + 1]), (true, vec![])] {
        let registers = tickprof::Registers::new(PC, sp, sp + 2 * WORD, 0, is_user);
        let mut walker = registers.frame_pointers(range_of(&words));
        // A closure hides the range from the shortest path.
        for stack in [walked(walker), walked(|frames: &mut Frames<'_>| walker.walk(frames))] {
            assert_eq!(stack.callers, callers);
            assert!(!is_user || stack.head.flags == Flags::FRAME_POINTERS | Flags::OUT_OF_BOUNDS);
        }
    }
}

#[test]
fn a_bad_frame_pointer_ends_the_walk_and_is_broken_where_it_cannot_be_a_root() {
    let endings = [
        (Top::True, Flags::BROKEN),
        (Top::Guessed, Flags::LOOSE_END),
        (Top::Unknown, Flags::LOOSE_END),
    ];
    for architecture in architectures() {
        let mut stack = Foreign::chain(architecture, 6);
        let (own, inner, misaligned) = (stack.fp(2), stack.fp(0), stack.fp(3) + 1);
        for bad in [own, inner, misaligned, 8, usize::MAX, usize::MAX - 7, BASE + 0x10_0000] {
            stack.words[4 + 4 * 2] = bad;
            for (top, ending) in endings {
                stack.top = top;
                assert_eq!(stack.ending(), (returns(3), ending), "{architecture:?} at {bad:#x}");
                let without_records = stack.walk(0x40, PC).head.flags;
                assert_eq!(without_records, Flags::FRAME_POINTERS | Flags::BROKEN);
            }
        }
    }
}

#[test]
fn a_root_that_holds_a_bootloader_s_frame_pointer_is_no_fault() {
    for architecture in architectures() {
        let mut stack = Foreign::chain(architecture, 3);
        stack.words.truncate(16);
        stack.words[12] = 0xdead_0000;
        for top in [Top::Unknown, Top::Guessed, Top::True] {
            stack.top = top;
            let ending = if top == Top::True { Flags::empty() } else { Flags::LOOSE_END };
            assert_eq!(stack.ending(), (returns(3), ending));
        }
    }
}

#[test]
fn a_chain_that_passes_a_guessed_bound_is_cut_however_near_its_last_record_is() {
    for architecture in architectures() {
        for frames in 1..30 {
            let mut stack = Foreign { top: Top::Guessed, ..Foreign::chain(architecture, 40) };
            stack.words.truncate(4 * frames + 3);
            assert_eq!(stack.ending(), (returns(frames), Flags::OUT_OF_BOUNDS), "{architecture:?}");
        }
    }
}

#[test]
fn a_gcc_leaf_whose_caller_is_past_the_bound_is_cut() {
    for architecture in architectures().into_iter().filter(|&each| is_riscv(each)) {
        let mut stack = Foreign { top: Top::Guessed, ..Foreign::chain(architecture, 3) };
        stack.words[1] = stack.fp(0);
        stack.words.truncate(3);
        let Stack { head, callers } = stack.walk(stack.address(2), 0x2000);
        assert_eq!((callers, head.flags), (vec![], Flags::FRAME_POINTERS | Flags::OUT_OF_BOUNDS));
    }
}

#[test]
fn readable_code_just_above_a_risc_v_stack_is_not_taken_for_a_frame() {
    for architecture in architectures().into_iter().filter(|&each| is_riscv(each)) {
        let mut stack = Foreign::chain(architecture, 2);
        let code = stack.address(64);
        stack.words[5] = code;
        assert_eq!(stack.walk(stack.fp(0), code + 64).callers, [code, PC + 2]);
    }
}

#[test]
fn a_user_s_stack_follows_the_kernel_s_with_its_own_link_and_ending() {
    let user = Foreign::chain(Architecture::Riscv32, 2);
    let mut kernel = Foreign { top: Top::Guessed, ..Foreign::chain(Architecture::Riscv32, 3) };
    let both = |kernel: &Foreign| {
        let (kernel, user) = (kernel.walker(kernel.fp(0), 0x2000), user.walker(user.fp(0), 0x50));
        let Stack { head, callers } = walked(WithUserStack::new(kernel, 0x40, user));
        assert_eq!((head.link, head.flags), (0x2000, Flags::FRAME_POINTERS));
        callers
    };
    let users = [1, 0x40, 0x50, PC + 1, PC + 2];
    kernel.words[12] = 0x3fe0;
    assert_eq!(both(&kernel), [&returns(3)[..], &users].concat());
    kernel.words.truncate(11);
    assert_eq!(both(&kernel), [&returns(2)[..], &[0], &users].concat());

    let split = tickprof::format::split_at_user(&[7, 1, 0x40, 0, 9]);
    let user = tickprof::format::UserStack { pc: 0x40, link: 0, callers: &[9] };
    assert_eq!(split, (&[7][..], Some(user)));
    assert_eq!(tickprof::format::split_at_user(&[7, 1]), (&[7, 1][..], None));
}

#[test]
fn a_user_s_stack_that_does_not_fit_is_cut_and_never_loses_its_entry() {
    for store in [Store::Ring, Store::Counted] {
        for in_kernel in 0..40 {
            let (kernel, user) = (returns(in_kernel), callers_of(9, 40));
            let walker = WithUserStack::new(&kernel[..], 0x40, &user[..]);
            let Stack { head, callers } = only_sample(Config::new().depth(17).store(store), |to| {
                to.record_stack(Sample::new(PC), walker);
            });
            assert_eq!(head.flags, Flags::TRUNCATED);
            if in_kernel <= 13 {
                assert_eq!(callers, [&kernel[..], &[1, 0x40, 0], &user[..13 - in_kernel]].concat());
            } else {
                assert!(callers.iter().all(|caller| *caller == 0 || kernel.contains(caller)));
            }
        }
    }
}

#[test]
fn the_link_is_the_register_or_the_return_address_on_top_of_the_stack() {
    for architecture in architectures() {
        let mut stack = Foreign { top: Top::True, ..Foreign::chain(architecture, 2) };
        let fp = stack.fp(0);
        let is_x86 = matches!(architecture, Architecture::X86_64 | Architecture::I386);
        let local = stack.address(20);
        for (top, link) in [([0x2000, 0x3000], 0x2000), ([fp, 0x3000], 0x3000), ([local, 1], 0)] {
            stack.words[..2].copy_from_slice(&top);
            assert_eq!(stack.walk(fp, 0x4000).head.link, if is_x86 { link } else { 0x4000 });
        }
        stack.words[0] = 0xf000_0000;
        assert_eq!(stack.walk(fp, 0xf000_0000).head.link, 0, "too far from the PC to be code");
    }
}

#[test]
fn a_gcc_leaf_on_risc_v_adds_no_frame() {
    for architecture in architectures().into_iter().filter(|&each| is_riscv(each)) {
        let mut stack = Foreign::chain(architecture, 3);
        stack.words[1] = stack.fp(0);
        let Stack { head, callers } = stack.walk(stack.address(2), 0x2000);
        assert_eq!((callers, head.link), (returns(3), 0x2000));
    }
}

#[test]
fn a_gcc_leaf_is_known_without_a_link_below_the_stack() {
    for architecture in architectures().into_iter().filter(|&each| is_riscv(each)) {
        for top in [Top::True, Top::Unknown] {
            let mut stack = Foreign { top, ..Foreign::chain(architecture, 3) };
            // The leaf's own word is a local: no frame pointer between its own and the saved one.
            for beside in [0, stack.address(2), stack.fp(0)] {
                (stack.words[0], stack.words[1]) = (beside, stack.fp(0));
                assert_eq!(
                    stack.walk(stack.address(2), 0).callers,
                    returns(3),
                    "{top:?} {beside:#x}"
                );
            }
        }
    }
}

#[test]
fn a_kernel_stack_that_leaves_no_room_for_the_user_s_is_only_truncated() {
    let kernel = |frames: &mut Frames<'_>| {
        assert!(returns(15).into_iter().all(|caller| frames.push(caller)));
        frames.mark_broken();
    };
    let walker = WithUserStack::new(kernel, 0x40, &[0x50][..]);
    let stack = only_sample(Config::new().depth(17), |to| to.record_stack(Sample::new(PC), walker));
    assert_eq!((stack.callers, stack.head.flags), (returns(15), Flags::TRUNCATED));
}

#[test]
fn a_runtime_s_own_walker_is_cut_at_the_depth_limit_even_if_it_goes_on() {
    let Stack { head, callers } = walked(|frames: &mut Frames<'_>| {
        let accepted = returns(500).into_iter().filter(|&address| frames.push(address)).count();
        assert_eq!(accepted, 63);
        frames.mark_broken();
    });
    assert_eq!((callers, head.flags), (returns(63), Flags::TRUNCATED | Flags::BROKEN));
}

fn range_of(words: &[usize]) -> StackRange {
    let start = words.as_ptr().expose_provenance();
    // SAFETY: each caller uses the reader only while `words` is alive.
    unsafe { StackRange::new(start..start + size_of_val(words)) }
}

/// Reads a range as any other reader would, without the walk that is made for ranges.
struct AnyReader(StackRange);

impl StackReader for AnyReader {
    fn read(&self, address: usize) -> Option<usize> {
        self.0.read(address)
    }

    fn top(&self) -> Option<usize> {
        self.0.top()
    }
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
fn the_link_is_found_on_top_of_a_range_too() {
    let mut words = [0; 8];
    let (sp, fp) = (words.as_ptr().addr(), words[4..].as_ptr().addr());
    for (top, link) in [([0x2000, 0x3000], 0x2000), ([fp, 0x3000], 0x3000), ([sp, 1], 0)] {
        words[..2].copy_from_slice(&top);
        assert_eq!(walked(FramePointers::new(sp, fp, range_of(&words))).head.link, link);
    }
}

#[test]
fn only_a_range_s_true_top_shows_that_a_chain_is_broken() {
    let mut words = [0; 100];
    words[..2].copy_from_slice(&[8, PC + 1]);
    let sp = words.as_ptr().expose_provenance();
    // SAFETY: `words` outlives the walk.
    let guessed = unsafe { StackRange::above(sp, size_of_val(&words)) };
    let ending = |stack: Stack| stack.head.flags - Flags::FRAME_POINTERS;
    assert_eq!(ending(walked(FramePointers::new(sp, sp, range_of(&words)))), Flags::BROKEN);
    assert_eq!(ending(walked(FramePointers::new(sp, sp, guessed))), Flags::LOOSE_END);
    let without_a_top = |address| guessed.read(address);
    assert_eq!(ending(walked(FramePointers::new(sp, sp, without_a_top))), Flags::LOOSE_END);
}

/// The frame pointer of a record of this architecture, where they lie side by side from `start`.
fn native_fp(start: usize, frame: usize) -> usize {
    let is_native_riscv = cfg!(any(target_arch = "riscv32", target_arch = "riscv64"));
    start + (2 * frame + if is_native_riscv { 2 } else { 0 }) * WORD
}

/// Walks `frames` records of this architecture, of which the last ends the range.
fn assert_range_is_walked(frames: usize, depth: usize) {
    let mut words = vec![0; 2 * frames];
    let start = words.as_ptr().addr();
    let fp = |frame| native_fp(start, frame);
    for (frame, record) in words.chunks_mut(2).enumerate() {
        // The root holds a stale frame pointer, so only its place says that it is the root.
        let caller_fp = if frame + 1 < frames { fp(frame + 1) } else { 64 };
        record.copy_from_slice(&[caller_fp, PC + 1 + frame]);
    }
    let walker = FramePointers::new(start, fp(0), range_of(&words));
    let mut memory = Buffer::new(20);
    let profiler = memory.profiler(Config::new().depth(depth));
    profiler.record_stack(Sample::new(PC), walker);
    let Stack { head, callers } = Dump::after(1, profiler).samples.remove(0);
    assert_eq!(callers, returns(frames.min(depth - 1)));
    let ending = if frames < depth { Flags::empty() } else { Flags::TRUNCATED };
    assert_eq!(head.flags, Flags::FRAME_POINTERS | ending, "{frames} frames, depth {depth}");
}

#[test]
fn a_range_is_walked_to_its_last_word() {
    assert_range_is_walked(6, 7);
}

#[test]
fn a_range_is_walked_whatever_its_length_and_the_depth() {
    for frames in 1..=12 {
        (1..=12).for_each(|depth| assert_range_is_walked(frames, depth));
    }
}

#[test]
fn a_range_s_walk_ends_at_a_fault_in_any_record() {
    let mut words = [0; 100];
    let start = words.as_ptr().addr();
    let fp = |frame| native_fp(start, frame);
    for last in 1..10 {
        let (next, caller) = (fp(last + 1), PC + 1 + last);
        for (record, callers, ending) in [
            ([next, 0], last, Flags::empty()),
            ([0, caller], last + 1, Flags::empty()),
            ([next + 1, caller], last + 1, Flags::BROKEN),
            ([fp(last), caller], last + 1, Flags::BROKEN),
            ([fp(last - 1), caller], last + 1, Flags::BROKEN),
            ([fp(60), caller], last + 1, Flags::OUT_OF_BOUNDS),
        ] {
            for (frame, sound) in words.chunks_mut(2).enumerate() {
                sound.copy_from_slice(&[fp(frame + 1), PC + 1 + frame]);
            }
            words[2 * last..][..2].copy_from_slice(&record);
            let stack = walked(FramePointers::new(start, fp(0), range_of(&words)));
            let expected = (returns(callers), Flags::FRAME_POINTERS | ending);
            assert_eq!((stack.callers, stack.head.flags), expected, "{record:x?} at {last}");
        }
    }
}

#[test]
fn a_scan_finds_the_words_that_point_into_code_and_says_that_it_guessed() {
    let words = [7, PC + 1, 0, usize::MAX, PC + 2, 0x9000, PC + 3];
    let scan = StackScan::new(words.as_ptr().addr(), range_of(&words), |word| word / PC == 1);
    let (all, cut) = (walked(scan), walked(scan.max_words(6)));
    assert_eq!((all.callers, all.head.flags), (returns(3), Flags::GUESSED));
    assert_eq!((cut.callers, cut.head.flags), (returns(2), Flags::GUESSED | Flags::TRUNCATED));
}

#[test]
fn a_scan_of_endless_memory_ends() {
    let reads = Cell::new(0);
    let endless = |_| Some(reads.replace(reads.get() + 1));
    let stack = walked(StackScan::new(usize::MAX - 4 * WORD + 1, endless, |_| false));
    assert!(reads.get() <= 2049 && stack.head.flags.contains(Flags::TRUNCATED));
}

#[test]
fn spans_above_the_stack_pointer_end_where_they_say() {
    // SAFETY: nothing is read through these.
    let tops = unsafe {
        [
            StackRange::above(0x5010, 0x100),
            StackRange::above(usize::MAX - 8, 0x100),
            StackRange::to_boundary(0x5010, 0x1000),
            StackRange::to_boundary(0x5000, 0x1000),
        ]
    };
    assert_eq!(tops.map(|range| range.top().unwrap()), [0x5110, usize::MAX, 0x6000, 0x5000]);
}

#[test]
fn empty_and_backward_ranges_and_address_zero_read_nothing() {
    for (start, end) in [(0, 0), (0, WORD), (64, 64), (64, 8), (64, 63 + WORD), (usize::MAX, 0)] {
        // SAFETY: none of these holds a whole word that is not at address zero.
        let range = unsafe { StackRange::new(start..end) };
        for address in [0, 8, 56, 64, usize::MAX - WORD + 1, usize::MAX] {
            assert_eq!((range.read(address), range.read_pair(address)), (None, None));
        }
    }
}

/// An offset in bytes that is in or near a stack of 64 words, or a value that is anywhere.
#[derive(Clone, Copy, Debug)]
enum Value {
    Near(isize),
    Far(usize),
}

impl Value {
    fn at(self, base: usize) -> usize {
        match self {
            Self::Near(offset) => base.wrapping_add_signed(offset),
            Self::Far(value) => value,
        }
    }
}

fn value() -> impl Strategy<Value = Value> {
    const STEP: isize = WORD as isize;
    prop_oneof![
        8 => (-4..68_isize).prop_map(|words| Value::Near(words * STEP)),
        1 => (-4 * STEP..68 * STEP).prop_map(Value::Near),
        1 => (-20..20_isize).prop_map(|small| Value::Far(small as usize)),
        1 => any::<usize>().prop_map(Value::Far),
    ]
}

proptest! {
    #![proptest_config(seeded(1000))]

    /// The stack lies between words that would show in the sample if they were ever read.
    #[test]
    fn a_range_is_never_left(values in prop::collection::vec(value(), 64), fp in value(), sp in value()) {
        const OUTSIDE: usize = PC + 0x777;
        let mut memory = [OUTSIDE; 8 + 64 + 8];
        let base = memory[8..].as_ptr().addr();
        memory[8..72].iter_mut().zip(values).for_each(|(word, value)| *word = value.at(base));
        let (range, sp, fp) = (range_of(&memory[8..72]), sp.at(base), fp.at(base));

        let inside = |bytes| fp.is_multiple_of(WORD) && (base..=base + 64 * WORD - bytes).contains(&fp);
        prop_assert_eq!(range.read(fp).is_some(), inside(WORD));
        prop_assert_eq!(range.read_pair(fp).is_some(), inside(2 * WORD));
        let walker = FramePointers::new(sp, fp, range);
        let mut stacks = vec![walked(walker), walked(StackScan::new(sp, range, |_| true))];
        let slow = walked(FramePointers::new(sp, fp, AnyReader(range)));
        prop_assert_eq!((&stacks[0].callers, stacks[0].head.flags), (&slow.callers, slow.head.flags));
        stacks.extend(architectures().into_iter().map(|each| walked(walker.of_architecture(each))));
        for Stack { head, callers } in stacks {
            prop_assert!(!callers.contains(&OUTSIDE) && head.link != OUTSIDE as u64);
        }
    }

    /// All of memory is readable here, so only the walk's own rules end it.
    #[test]
    fn any_memory_gives_a_walk_that_only_goes_up(
        values in prop::collection::vec(value(), 64),
        [sp, fp, link] in [value(), value(), value()],
        base in prop_oneof![Just(0), Just(BASE), Just(0_usize.wrapping_sub(32 * WORD))],
    ) {
        for architecture in architectures() {
            let (word, sp, fp) = (architecture.word_bytes(), sp.at(base), fp.at(base));
            let memory = |address: usize| Some(values[address.wrapping_sub(base) / word % 64].at(base));
            let walker = FramePointers::new(sp, fp, memory).link(link.at(base));
            let Stack { callers, .. } = walked(walker.of_architecture(architecture));

            // The same chain, followed by the rule that each record is aligned and above the last.
            let follow = |mut fp: usize| {
                let (mut expected, mut lowest) = (Vec::new(), sp.max(1));
                loop {
                    let record = fp.wrapping_sub(if is_riscv(architecture) { 2 * word } else { 0 });
                    let sound = record >= lowest && record.is_multiple_of(word);
                    match record.checked_add(word).and_then(memory) {
                        Some(address @ 1..) if sound && expected.len() < 63 => expected.push(address),
                        _ => return expected,
                    }
                    (lowest, fp) = (record + 1, memory(record).unwrap());
                }
            };
            let past_leaf = || follow(memory(fp.wrapping_sub(word)).unwrap());
            prop_assert!(callers == follow(fp) || (is_riscv(architecture) && callers == past_leaf()));
        }
    }
}
