//! The walk without frame pointers: what it keeps, what it drops, and where it stops.

use std::cell::Cell;

use proptest::prelude::*;
use tickprof::format::{Architecture, Flags, KeptWords};
use tickprof::{
    Config, FramePointers, Registers, Sample, StackRange, StackReader, Walker, WithUserStack,
};

use crate::support::*;

const SP: usize = 0x7000_0000;
const CODE: usize = 0x10_0000;
const AFTER_CALL: usize = CODE + 13;
const AFTER_NOTHING: usize = CODE + 24;

#[repr(align(4))]
struct Code([u8; 32]);

static I386: Code = {
    let mut code = [0x90; 32];
    code[8] = 0xe8;
    Code(code)
};

struct Words<'a>(&'a [usize], Cell<usize>);

impl StackReader for &Words<'_> {
    fn read(&self, address: usize) -> Option<usize> {
        self.1.set(self.1.get() + 1);
        self.0.get(address.checked_sub(SP)? / 4).copied()
    }

    fn top(&self) -> Option<usize> {
        Some(SP + 4 * self.0.len())
    }
}

fn walker<R: StackReader>(stack: R, fp: usize, is_user: bool, most: usize) -> impl Walker {
    // SAFETY: the range is empty.
    let walker = unsafe { Registers::new(CODE, SP, fp, 0, is_user).stack_words(stack, 0..0) };
    walker.max_words(most).of_architecture(Architecture::I386, CODE, &I386.0)
}

fn sampled(depth: usize, walker: impl Walker) -> Stack {
    only_sample(Config::new().depth(depth), |profiler| {
        profiler.record_stack(Sample::new(CODE), walker)
    })
}

fn unpacked(stack: &Stack) -> KeptWords {
    KeptWords::unpack(&Vec::from_iter(stack.callers.iter().map(|&entry| entry as u64)), 4)
}

fn place(index: usize) -> u64 {
    KeptWords::SP + 4 * index as u64
}

#[test]
fn only_what_follows_a_call_or_points_up_the_stack_leaves_the_machine() {
    let mut words = vec![0x5ec2_e700; 400];
    words[..6].copy_from_slice(&[AFTER_NOTHING, SP + 40, SP, SP + 41, AFTER_CALL, SP + 4000]);
    words[399] = AFTER_CALL;
    let stack = sampled(64, walker(&Words(&words, 0.into()), SP + 8, false, 2048));
    let kept = unpacked(&stack);
    let call = AFTER_CALL as u64;
    assert_eq!(kept.words, [(place(1), place(10)), (place(4), call), (place(399), call)]);
    assert_eq!((kept.fp, stack.head.flags), (Some(place(2)), Flags::STACK_WORDS));
}

#[test]
fn a_stack_that_is_cut_says_so_and_takes_no_more_time() {
    let calls = [AFTER_CALL; 5000];
    let words = Words(&calls, 0.into());
    let stack = sampled(10, walker(&words, 0, false, 2048));
    assert_eq!((unpacked(&stack).words.len(), words.1.get()), (8, 9));
    assert_eq!(stack.head.flags, Flags::STACK_WORDS | Flags::TRUNCATED);
    assert_eq!(sampled(1, walker(&words, 0, false, 2048)).head.flags, Flags::TRUNCATED);

    let words = Words(&[0; 5000], 0.into());
    let stack = sampled(64, walker(&words, 0, false, 100));
    assert_eq!((stack.head.flags, words.1.get()), (Flags::STACK_WORDS | Flags::OUT_OF_BOUNDS, 100));
}

#[test]
fn nothing_is_read_for_a_user_whose_frame_pointers_still_serve() {
    let words = Words(&[AFTER_CALL], 0.into());
    let stack = sampled(64, walker(&words, 0, true, 2048));
    assert_eq!((stack.head.flags, stack.callers.len(), words.1.get()), (Flags::BROKEN, 0, 0));

    let user = FramePointers::new(0, 0, |_| None);
    let stack = sampled(64, WithUserStack::new(walker(&words, 0, false, 2048), 0x40, user));
    assert_eq!(stack.callers[2..], [1, 0x40, 0]);
}

#[test]
fn a_program_that_reads_its_samples_is_given_no_words_for_callers() {
    let profiler = profiler(64, Config::new());
    profiler.record_stack(Sample::new(CODE), walker(&Words(&[AFTER_CALL], 0.into()), 0, false, 9));
    let mut seen = Vec::new();
    profiler.read(&mut [0; 8], |it| seen.push((it.callers().len(), it.is_truncated()))).unwrap();
    assert_eq!(seen, [(0, true)]);
}

proptest! {
    #![proptest_config(seeded(200))]

    /// A range is read in place, several words at a time.
    #[test]
    fn a_range_gives_what_any_reader_does(choices in prop::collection::vec(0..40_usize, 0..100), skipped in 0..3_usize) {
        let mut words = vec![0_usize; choices.len()];
        let range = words.as_ptr_range();
        let (start, end) = (range.start.expose_provenance(), range.end.addr());
        for (word, choice) in words.iter_mut().zip(choices) {
            *word = if choice < 8 { start + 8 * choice * size_of::<usize>() } else { choice };
        }
        let registers = Registers::new(CODE, start + skipped * size_of::<usize>(), 0, 0, false);
        // SAFETY: `words` lives on, and the range of code is empty.
        let (in_place, one_by_one) = unsafe {
            let range = StackRange::new(start..end);
            let reader = move |address| range.read(address);
            (registers.stack_words(range, 0..0), registers.stack_words(reader, 0..0))
        };
        let count = words.len().saturating_sub(skipped);
        prop_assert_eq!(sampled(200, in_place).callers, sampled(200, one_by_one.max_words(count)).callers);
    }

    #[test]
    fn any_entries_unpack_in_order(entries in prop::collection::vec(any::<u64>().prop_map(|it| it >> (it % 61)), 0..50)) {
        let kept = KeptWords::unpack(&entries, 8);
        prop_assert!(kept.words.is_sorted_by_key(|word| word.0));
    }
}
