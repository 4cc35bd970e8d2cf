//! A sample as words: a shape word, the PC, the fields that it has, its callers, and seldom a word
//! of further flags, with a check of the code in its bits from 16 up.

use crate::footprint::not_unrolled;
use crate::format::{Flags, Numbers, Slot};
use crate::random::{fold, scramble};
use crate::sample::Field;
use crate::walk::plausible_link;
use crate::word::Word;
use crate::{Frames, Phase, Sample, Walker};

/// The most words that a record has besides its callers.
pub(super) const MAX_FIXED_WORDS: usize = 3 + Field::COUNT;

// The shape word, which has 32 bits on any machine: length, flags, fields present.
const FLAGS_SHIFT: u32 = 12;
const PRESENT_SHIFT: u32 = 20;
/// The shape has room for the low byte of the flags only, and no bit to spare. But allocations, and
/// nothing else, have a size: so this flag is turned over to say that the last word has all flags.
const ESCAPE: Flags = Flags::ALLOCATION;

/// Writes a record into `slots`, which has [`MAX_FIXED_WORDS`] and room for the callers wanted.
/// Returns its length. `late_flags` is asked after the walk, which has no register to spare.
#[inline(always)]
pub(super) fn write(
    slots: &[Word],
    sample: &Sample,
    walker: Option<&mut (impl Walker + ?Sized)>,
    is_counted: bool,
    late_flags: impl FnOnce() -> Flags,
) -> Option<usize> {
    let (fixed, room) = slots.split_first_chunk::<MAX_FIXED_WORDS>()?;
    let (mut flags, mut present, mut len) = (0, 0, 2);
    fixed[1].set(sample.pc);
    // Unrolled, so that the fields which a caller never gives cost nothing.
    macro_rules! write_fields {
        ($($field:ident)*) => {$(
            if let Some(value) = sample.get(Field::$field) {
                fixed.get(len)?.set(value);
                len += 1;
            }
        )*};
    }
    write_fields!(Time Thread);
    if sample.present() >= Field::TimeHigh.bit() {
        write_fields!(TimeHigh Program Label Phase Generation Weight Size Cpu Count);
    }
    if let Some(walker) = walker {
        let callers = slots.get(len + 1..)?.get(..room.len())?;
        let mut frames = Frames::new(callers, is_counted).of(sample);
        walker.walk(&mut frames);
        fixed.get(len)?.set(frames.link);
        len += 1 + if is_counted { frames.finish() } else { frames.len() };
        flags = usize::from(frames.flags.bits()) | usize::from(frames.check.0) << u16::BITS;
        present = Field::Link.bit();
    }
    present |= sample.present();
    let mut short_flags = flags | usize::from((sample.flags | late_flags()).bits());
    if short_flags > 0xff {
        slots.get(len)?.set(short_flags);
        (len, short_flags) = (len + 1, usize::from((!sample.flags & ESCAPE).bits()));
    }
    fixed[0].set(len | short_flags << FLAGS_SHIFT | usize::from(present) << PRESENT_SHIFT);
    Some(len)
}

/// A record that nobody but the caller writes.
#[derive(Clone, Copy)]
pub(super) struct StoredRecord<'a> {
    pub(super) words: &'a [Word],
    /// Where the link is. Without one, that is the end, since there are no callers either.
    link_at: usize,
}

impl<'a> StoredRecord<'a> {
    /// The record at the start of `words`, if there is a whole one.
    pub(super) fn parse(words: &'a [Word]) -> Option<Self> {
        let shape = words.first()?.get() as u32;
        let fields = shape >> PRESENT_SHIFT & !u32::from(Field::Link.bit());
        let words = words.get(..shape as usize % (1 << FLAGS_SHIFT))?;
        Some(Self { words, link_at: 2 + fields.count_ones() as usize })
    }

    pub(super) fn pc(&self) -> Option<usize> {
        self.words.get(1).map(Word::get)
    }

    pub(super) fn link(&self) -> Option<&'a Word> {
        self.words.get(self.link_at)
    }

    /// A hash of all but the link.
    #[inline]
    pub(super) fn hash(&self) -> u32 {
        let words = self.words.iter().enumerate();
        scramble(words.fold(
            0,
            |hash, (at, word)| {
                if at == self.link_at { hash } else { fold(hash, word.get()) }
            },
        ))
    }

    /// The link of the record that `words` start with, if that is the same in all else.
    pub(super) fn link_if_same_stack(&self, words: &[Word]) -> Option<Option<usize>> {
        let other_words = words.get(..self.words.len())?;
        let mut pairs = self.words.iter().zip(other_words).enumerate();
        let is_same =
            pairs.all(|(at, (own, other))| own.get() == other.get() || at == self.link_at);
        is_same.then(|| other_words.get(self.link_at).map(Word::get))
    }
}

/// Reads the record at the start of `words`, which may be anything. Returns its length and callers.
#[inline]
pub(super) fn unpack<'a>(
    words: &'a [Word],
    cpu: usize,
    numbers: &mut Numbers,
) -> Option<(usize, &'a [Word])> {
    let shape = words.first()?.get();
    let len = shape % (1 << FLAGS_SHIFT);
    let ([_, pc], mut rest) = words.get(..len)?.split_first_chunk()?;
    let (mut flags, present) = (shape >> FLAGS_SHIFT & 0xff, (shape >> PRESENT_SHIFT) as u16);
    if (flags as u16 & ESCAPE.bits() != 0) != (present & Field::Size.bit() != 0) {
        flags = rest.split_off_last()?.get();
    }
    numbers[Slot::Check] = (flags >> u16::BITS) as u64;
    let next = |_| rest.split_off_first().map(Word::get);
    fill(numbers, pc.get(), cpu, Flags::from_bits_retain(flags as u16), present, next)?;
    Some((len, rest))
}

/// The numbers that a dump gives for `sample`.
pub(crate) fn describe(sample: &Sample, numbers: &mut Numbers) {
    let value = |field| sample.get_numbered(field);
    fill(numbers, sample.pc, sample.cpu, sample.flags, sample.present(), value);
}

/// Asks `value` for each field that is `present`, in order. `cpu` holds unless it is one of them.
#[inline]
fn fill(
    numbers: &mut Numbers,
    pc: usize,
    cpu: usize,
    flags: Flags,
    present: u16,
    mut value: impl FnMut(usize) -> Option<usize>,
) -> Option<()> {
    /// By field. The upper half of the time borrows the slot of the flags.
    const SLOTS: [Slot; Field::COUNT] = {
        use Slot::*;
        [Time, Thread, Flags, Program, Label, Phase, Generation, Weight, Size, Cpu, More, Link]
    };
    numbers[Slot::Pc] = pc as u64;
    for field in not_unrolled(Field::COUNT) {
        numbers[SLOTS[field]] = if present >> field & 1 == 0 { 0 } else { value(field)? as u64 };
    }
    let has = |field: Field| present & field.bit() != 0;
    numbers[Slot::Time] |= numbers[Slot::Flags] << 32;
    numbers.set_flags(flags, has(Field::Time), has(Field::Thread));
    numbers[Slot::More] = numbers[Slot::More].saturating_sub(1);
    numbers[Slot::Link] =
        plausible_link(numbers[Slot::Link] as usize, numbers[Slot::Pc] as usize) as u64;
    let phase = Phase::from_raw(numbers[Slot::Phase] as usize);
    numbers[Slot::Phase] = phase.map_or(0, |phase| phase.name().to_raw() as u64);
    if !has(Field::Cpu) {
        numbers[Slot::Cpu] = cpu as u64;
    }
    Some(())
}
