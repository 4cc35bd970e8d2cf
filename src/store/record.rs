//! A sample as words: a shape word, the PC, the fields that it has, and its callers.

use crate::format::{Flags, SampleHead};
use crate::sample::Field;
use crate::word::Word;
use crate::{Frames, Phase, Sample, Walker};

/// The most words that a record has besides its callers.
pub(super) const MAX_FIXED_WORDS: usize = 2 + Field::COUNT;

// The shape word, which has 32 bits on any machine: length, flags, fields present.
const FLAGS_SHIFT: u32 = 12;
const PRESENT_SHIFT: u32 = 20;

/// `link` if it is near enough to `pc` to be a return address, else 0. On x86 it is often data.
#[inline]
pub(super) fn plausible_link(link: usize, pc: usize) -> usize {
    if link.abs_diff(pc) as u64 >> 31 == 0 { link } else { 0 }
}

/// Writes a record into `slots`, which has [`MAX_FIXED_WORDS`] and room for the callers wanted.
/// Returns its length.
#[inline(always)]
pub(super) fn write(
    slots: &[Word],
    sample: &Sample,
    walker: Option<&mut (impl Walker + ?Sized)>,
    keep_cold_end: bool,
) -> Option<usize> {
    let (fixed, room) = slots.split_first_chunk::<MAX_FIXED_WORDS>()?;
    let (mut flags, mut present, mut len) = (sample.flags, sample.present, 2);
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
    write_fields!(Time TimeHigh Thread Program Label Phase Generation Weight Size Cpu Count);
    if let Some(walker) = walker {
        let mut frames = Frames::new(slots.get(len + 1..)?.get(..room.len())?, keep_cold_end);
        walker.walk(&mut frames);
        fixed.get(len)?.set(frames.link);
        len += 1 + frames.finish();
        flags |= frames.flags;
        present |= Field::Link.bit();
    }
    fixed[0].set(
        len | usize::from(flags.bits()) << FLAGS_SHIFT | usize::from(present) << PRESENT_SHIFT,
    );
    Some(len)
}

/// A record in memory. It may be overwritten at any time: ask its reader before trusting it.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    shape: usize,
    pub(super) words: &'a [Word],
}

impl<'a> Stored<'a> {
    /// The record at the start of `words`, if there is a whole one.
    pub(super) fn parse(words: &'a [Word]) -> Option<Self> {
        let shape = words.first()?.get() as u32 as usize;
        let record = Self { shape, words: words.get(..shape % (1 << FLAGS_SHIFT))? };
        (record.words.len() >= record.position(Field::COUNT)).then_some(record)
    }

    /// Where the field numbered `field` is, or would be.
    #[inline(never)]
    fn position(&self, field: usize) -> usize {
        2 + (self.shape >> PRESENT_SHIFT & ((1 << field) - 1)).count_ones() as usize
    }

    #[inline(never)]
    pub(super) fn slot(&self, field: Field) -> Option<&'a Word> {
        let present = self.shape >> PRESENT_SHIFT & usize::from(field.bit()) != 0;
        self.words.get(self.position(field as usize)).filter(|_| present)
    }

    pub(super) fn field(&self, field: Field) -> Option<usize> {
        self.slot(field).map(Word::get)
    }

    pub(crate) fn pc(&self) -> usize {
        self.words.get(1).map_or(0, Word::get)
    }

    pub(crate) fn callers(&self) -> &'a [Word] {
        self.words.get(self.position(Field::COUNT)..).unwrap_or_default()
    }

    pub(super) fn flags(&self) -> Flags {
        Flags::from_bits_retain((self.shape >> FLAGS_SHIFT) as u8)
    }
}

/// Fills in all of `head` but its count and weight. `cpu` holds unless there is a field for it.
#[inline(never)]
pub(crate) fn describe(
    head: &mut SampleHead,
    pc: usize,
    flags: Flags,
    cpu: usize,
    field: &dyn Fn(Field) -> Option<usize>,
) {
    let number = |which| field(which).unwrap_or(0);
    head.pc = pc as u64;
    head.link = plausible_link(number(Field::Link), pc) as u64;
    head.flags = flags;
    head.time = field(Field::Time).map(|low| low as u64 | (number(Field::TimeHigh) as u64) << 32);
    head.thread = field(Field::Thread).map(|thread| thread as u64);
    head.cpu = field(Field::Cpu).unwrap_or(cpu) as u64;
    head.program = number(Field::Program) as u64;
    head.label = number(Field::Label) as u64;
    head.phase =
        Phase::from_raw(number(Field::Phase)).map_or(0, |phase| phase.name().to_raw() as u64);
    head.generation = number(Field::Generation) as u64;
    head.size = number(Field::Size) as u64;
}
