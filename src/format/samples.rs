//! Runs of samples, each encoded against those before it in its record.
//!
//! The record's stacks form a tree. A sample names the node where it leaves what is known, and gives
//! only the callers beyond it, which become nodes in turn.

#![cfg_attr(feature = "decode", allow(clippy::unnecessary_cast, reason = "`Known` differs"))]

use super::digits::{Digits, zigzag};
use super::records::{SAMPLES_KIND, write_record};
use super::sample::{HAS_TIME, Numbers, Slot};
use crate::footprint::{IS_MICROCONTROLLER, not_unrolled};
use crate::word::Word;

// A sample's first number has these bits, and above them how many callers it gives.
const SCALARS_CHANGED: u64 = 1;
const LINK_CHANGED: u64 = 1 << 1;
const FRESH_SHIFT: u32 = 2;

const SCALARS: usize = Slot::Time as usize;

/// Address codes below this name a recent address; this one says that an absolute address follows.
const RECENT: usize = 15;
const _: () = assert!(Numbers::ZERO.0.len() <= RECENT);
const FIRST_DIFFERENCE: u64 = RECENT as u64 + 1;

/// How many nodes the encoder remembers. The format sets no limit.
const NODES: usize = if IS_MICROCONTROLLER { 40 } else { 96 };

/// How the encoder remembers an address. Only the command handles those of other machines.
#[cfg(feature = "decode")]
type Known = u64;
#[cfg(not(feature = "decode"))]
type Known = usize;

/// A return address, wherever it is kept.
pub(crate) trait Address {
    fn address(&self) -> u64;
}

impl Address for u64 {
    fn address(&self) -> u64 {
        *self
    }
}

impl Address for Word {
    #[inline]
    fn address(&self) -> u64 {
        self.get() as u64
    }
}

/// How many low bits of each time to leave out: worth under 1/64 of an interval and under 31 µs.
pub(crate) fn time_shift(clock_hz: u64, rate: u32) -> u8 {
    let clock_bits = u64::BITS - clock_hz.leading_zeros();
    let rate_bits = u32::BITS - rate.leading_zeros();
    clock_bits.saturating_sub((rate_bits + 7).max(16)) as u8
}

/// What the samples so far have left for the next to refer to, apart from the tree.
struct Context {
    /// The time is without its low bits.
    last: Numbers,
    recent: [Known; RECENT],
    next_recent: usize,
    time_shift: u8,
}

impl Context {
    const EMPTY: Self =
        Self { last: Numbers::ZERO, recent: [0; RECENT], next_recent: 0, time_shift: 0 };

    #[inline]
    fn remember(&mut self, address: u64) {
        if let Some(slot) = self.recent.get_mut(self.next_recent) {
            *slot = address as Known;
        }
        self.next_recent = if self.next_recent + 1 < RECENT { self.next_recent + 1 } else { 0 };
    }

    /// Writes a sample whose callers are `fresh`, then those of `node`. `each` is told of the first.
    #[inline]
    fn write(
        &mut self,
        out: &mut (impl Digits + ?Sized),
        sample: &Numbers,
        (fresh, node): (&[impl Address], usize),
        mut each: impl FnMut(u64),
    ) {
        self.write_head(out, sample, fresh.len());
        out.number(node as u64);
        let mut reference = sample[Slot::Pc];
        for caller in fresh.iter().rev().map(Address::address) {
            out.between_pieces();
            self.write_address(out, caller, reference);
            each(caller);
            reference = caller;
        }
        let link = sample[Slot::Link];
        if core::mem::replace(&mut self.last[Slot::Link], link) != link {
            self.write_address(out, link, sample[Slot::Pc]);
        }
    }

    #[inline(never)]
    fn write_head(&mut self, out: &mut (impl Digits + ?Sized), sample: &Numbers, fresh: usize) {
        let last = &mut self.last;
        let mut changed = 0_u32;
        for index in not_unrolled(SCALARS) {
            changed |= u32::from(sample.0[index] != last.0[index]) << index;
        }
        out.number(
            (fresh << FRESH_SHIFT) as u64
                | (u64::from(sample[Slot::Link] != last[Slot::Link]) * LINK_CHANGED)
                | (u64::from(changed != 0) * SCALARS_CHANGED),
        );
        if changed != 0 {
            out.number(changed.into());
        }
        for index in not_unrolled(SCALARS) {
            if sample.0[index] != last.0[index] {
                write_change(out, sample.0[index], &mut last.0[index]);
            }
        }
        if sample[Slot::Flags] & HAS_TIME != 0 {
            let time = sample[Slot::Time].wrapping_shr(self.time_shift.into());
            write_change(out, time, &mut last[Slot::Time]);
        }
        write_change(out, sample[Slot::Pc], &mut last[Slot::Pc]);
    }

    #[inline(never)]
    fn write_address(&mut self, out: &mut (impl Digits + ?Sized), address: u64, reference: u64) {
        if let Some(slot) = not_unrolled(RECENT).find(|&slot| self.recent[slot] == address as Known)
        {
            return out.number(slot as u64);
        }
        self.remember(address);
        match zigzag(address, reference).checked_add(FIRST_DIFFERENCE) {
            Some(code) if code >> 5 <= address => out.number(code),
            _ => {
                out.number(RECENT as u64);
                out.number(address);
            }
        }
    }
}

#[inline(never)]
fn write_change(out: &mut (impl Digits + ?Sized), value: u64, last: &mut u64) {
    out.number(zigzag(value, core::mem::replace(last, value)));
}

/// Writes a record of `kind` that holds one sample, with its exact time.
pub(crate) fn write_alone(
    out: &mut dyn Digits,
    kind: u8,
    sample: &Numbers,
    callers: &[impl Address],
) {
    write_record(out, kind, &|out| {
        let mut context = Context::EMPTY;
        out.number(context.time_shift.into());
        context.write(out, sample, (callers, 0), |_| {});
    });
}

pub(crate) struct SampleEncoder {
    context: Context,
    /// Node n is at index n - 1; node 0 is the empty stack.
    addresses: [Known; NODES],
    parents: [u8; NODES],
    nodes: usize,
}

impl SampleEncoder {
    pub(crate) const fn new() -> Self {
        Self { context: Context::EMPTY, addresses: [0; NODES], parents: [0; NODES], nodes: 0 }
    }

    /// Opens a record of samples, which runs to the end of the line.
    #[inline(never)]
    pub(crate) fn begin_record(&mut self, out: &mut impl Digits, time_shift: u8) {
        let context = &mut self.context;
        // One at a time, which brings no `memset` into an image.
        for index in not_unrolled(RECENT) {
            context.recent[index] = 0;
            context.last.0.get_mut(index).into_iter().for_each(|number| *number = 0);
        }
        (context.next_recent, context.time_shift, self.nodes) = (0, time_shift, 0);
        out.number(SAMPLES_KIND.into());
        out.number(0);
        out.number(time_shift.into());
    }

    /// The deepest node that `callers` pass through, and how many of them lie beyond it.
    #[inline(never)]
    fn find(&self, callers: &[impl Address]) -> (usize, usize) {
        let (mut fresh, mut node) = (callers, 0);
        // A child comes after its parent, so one pass finds the whole path.
        for index in not_unrolled(NODES) {
            let ([rest @ .., caller], true) = (fresh, index < self.nodes) else { break };
            if usize::from(self.parents[index]) == node
                && self.addresses[index] == caller.address() as Known
            {
                (fresh, node) = (rest, index + 1);
            }
        }
        (fresh.len(), node)
    }

    /// Writes a sample with its `callers`, innermost first.
    #[inline]
    pub(crate) fn write(
        &mut self,
        out: &mut impl Digits,
        sample: &Numbers,
        callers: &[impl Address],
    ) {
        let (fresh, mut node) = self.find(callers);
        let fresh = callers.get(..fresh).unwrap_or_default();
        self.context.write(out, sample, (fresh, node), |caller| {
            let index = self.nodes;
            if index < NODES {
                (self.addresses[index], self.parents[index]) = (caller as Known, node as u8);
                (node, self.nodes) = (index + 1, index + 1);
            }
        });
    }
}

#[cfg(feature = "decode")]
pub use decoding::{MAX_FRAMES, Sample, Samples};

#[cfg(feature = "decode")]
mod decoding {
    use alloc::vec::Vec;
    use core::hint::select_unpredictable;

    use super::*;
    use crate::format::SampleHead;
    use crate::format::digits::{Input, Malformed, NumberRun, unzigzag};

    /// The most callers that a sample may have.
    pub const MAX_FRAMES: usize = 4096;

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Sample<'a> {
        pub head: SampleHead,
        /// Return addresses, innermost first.
        pub callers: &'a [u64],
    }

    #[derive(Clone, Copy, Debug, Default)]
    struct Node {
        address: u64,
        parent: u32,
        /// How many callers it stands for, and their [`hash`](Samples::hash_of).
        depth: u32,
        hash: u64,
    }

    /// The samples of one record. Their callers are listed only on request, since most are known.
    #[derive(Debug, Default)]
    pub struct Samples {
        /// Each with the index of its node.
        heads: Vec<(SampleHead, u32)>,
        nodes: Vec<Node>,
        digits: Vec<u8>,
    }

    /// The hash of callers that begin with `address`, from that of the rest.
    #[inline]
    fn called_from(outer: u64, address: u64) -> u64 {
        let mixed = (outer ^ address).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(32)
    }

    impl Samples {
        pub fn hash_of(callers: &[u64]) -> u64 {
            callers.iter().rfold(0, |outer, &address| called_from(outer, address))
        }

        /// Each with the hash of its callers.
        #[inline]
        pub fn heads(&self) -> impl Iterator<Item = (&SampleHead, u64)> {
            self.heads.iter().map(|(head, node)| (head, self.nodes[*node as usize].hash))
        }

        /// Those of the sample with this index, innermost first.
        #[inline]
        pub fn callers(&self, index: usize) -> impl Iterator<Item = u64> {
            let mut node = self.nodes[self.heads[index].1 as usize];
            let parent = |node: &Node| self.nodes[node.parent as usize];
            (0..node.depth).map(move |_| {
                let next = parent(&node);
                core::mem::replace(&mut node, next).address
            })
        }

        pub fn for_each(&self, mut visit: impl FnMut(Sample<'_>)) {
            let mut callers = Vec::new();
            for (index, &(head, _)) in self.heads.iter().enumerate() {
                callers.clear();
                callers.extend(self.callers(index));
                visit(Sample { head, callers: &callers });
            }
        }

        /// Replaces them with those of `input`, as far as that keeps to the format.
        pub(in crate::format) fn read(&mut self, input: Input<'_>) -> Result<(), Malformed> {
            let Self { heads, nodes, digits } = self;
            heads.clear();
            nodes.clear();
            nodes.push(Node::default());
            let run: &mut NumberRun<'_> = &mut NumberRun::new(input, digits);
            let time_shift = u8::try_from(run.number()?).ok().filter(|&shift| shift < 64);
            let time_shift = time_shift.ok_or(Malformed)?;
            let mut context = Context { time_shift, ..Context::EMPTY };
            while !run.is_empty() {
                let lead = run.number()?;
                context.read_head(run, lead)?;
                let mut index = u32::try_from(run.number()?).map_err(|_| Malformed)?;
                let mut node = *nodes.get(index as usize).ok_or(Malformed)?;
                if u64::from(node.depth) + (lead >> FRESH_SHIFT) > MAX_FRAMES as u64 {
                    return Err(Malformed);
                }
                let pc = context.last[Slot::Pc];
                node.address = pc;
                for _ in 0..lead >> FRESH_SHIFT {
                    let address = context.read_address(run, node.address)?;
                    let hash = called_from(node.hash, address);
                    node = Node { address, parent: index, depth: node.depth + 1, hash };
                    index = nodes.len() as u32;
                    nodes.push(node);
                }
                if lead & LINK_CHANGED != 0 {
                    context.last[Slot::Link] = context.read_address(run, pc)?;
                }
                heads.push((context.head()?, index));
            }
            Ok(())
        }
    }

    impl Context {
        #[inline(always)]
        fn read_head(&mut self, input: &mut NumberRun<'_>, lead: u64) -> Result<(), Malformed> {
            let mut changed = if lead & SCALARS_CHANGED == 0 { 0 } else { input.number()? };
            while changed != 0 {
                let code = input.number()?;
                // One that a later version added is skipped.
                if let Some(scalar) =
                    self.last.0[..SCALARS].get_mut(changed.trailing_zeros() as usize)
                {
                    *scalar = unzigzag(code, *scalar);
                }
                changed &= changed - 1;
            }
            if self.last[Slot::Flags] & HAS_TIME != 0 {
                self.last[Slot::Time] = input.difference(self.last[Slot::Time])?;
            }
            self.last[Slot::Pc] = input.difference(self.last[Slot::Pc])?;
            Ok(())
        }

        #[inline(always)]
        fn read_address(
            &mut self,
            input: &mut NumberRun<'_>,
            reference: u64,
        ) -> Result<u64, Malformed> {
            let code: u64 = input.number()?;
            let new: u64 = match code == RECENT as u64 {
                true => input.number()?,
                false => unzigzag(code.wrapping_sub(FIRST_DIFFERENCE), reference),
            };
            // As `remember`, with no branch on which kind it is, since that is anybody's guess.
            let (is_recent, next): (bool, usize) = (code < RECENT as u64, self.next_recent);
            let slot: &mut u64 =
                &mut self.recent[select_unpredictable(is_recent, code as usize, next)];
            *slot = select_unpredictable(is_recent, *slot, new);
            let next: usize = next + usize::from(!is_recent);
            self.next_recent = select_unpredictable(next < RECENT, next, 0);
            Ok(*slot)
        }

        #[inline]
        fn head(&self) -> Result<SampleHead, Malformed> {
            let head = self.last.head();
            let time = head.time.map(|time| time << self.time_shift);
            if head.count == 0 { Err(Malformed) } else { Ok(SampleHead { time, ..head }) }
        }
    }
}
