//! Reading a target's memory through a plain stub, and only what is known to be RAM or flash.
//!
//! A stub reads a device as readily as RAM, and a read can change a device.

use std::ops::Range;

use foldhash::HashMap;

use super::link::Link;
use crate::record::machine::connection::Fault;
use crate::record::machine::interface::{AddressSpace, Content, Unread};
use crate::symbols::Executable;

/// A request costs far more than its bytes do, so it reads this far ahead.
const READ_AHEAD: u64 = 512;
/// A stack pointer so near below the start of a binary's stack is in that stack.
const LARGEST_STACK: u64 = 1 << 20;

#[derive(Default)]
pub struct Regions {
    /// These keep their content.
    flash: Vec<Range<u64>>,
    ram: Vec<Range<u64>>,
    stack_tops: Vec<u64>,
}

impl Regions {
    /// From a stub's memory map, as far as that can be read.
    pub fn of_map(text: &str) -> Self {
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let Ok(xml) = roxmltree::Document::parse_with_options(text, options) else {
            return Self::default();
        };
        let of_type = |kind: &str| {
            let regions = xml.descendants().filter(|node| node.attribute("type") == Some(kind));
            Vec::from_iter(regions.filter_map(|node| {
                let start = number(node.attribute("start")?)?;
                Some(start..start.saturating_add(number(node.attribute("length")?)?))
            }))
        };
        // For probe-rs, `rom` is also a region of which it knows nothing.
        let [flash, mut ram, rom] = ["flash", "ram", "rom"].map(of_type);
        // OpenOCD calls everything RAM that is not flash, and so does probe-rs on some chips.
        let sizes = [&flash, &ram, &rom].into_iter().flatten().map(|of| of.end - of.start);
        if sizes.fold(0, u64::saturating_add) >= u32::MAX.into() {
            ram.clear();
        }
        Self { flash, ram, stack_tops: Vec::new() }
    }

    pub fn add(&mut self, file: &Executable) {
        let file = &file.binary().file;
        for (range, is_written) in file.segments() {
            (if is_written { &mut self.ram } else { &mut self.flash }).push(range);
        }
        self.stack_tops.extend(file.stack_tops());
    }

    pub fn has_ram(&self) -> bool {
        !self.ram.is_empty() || !self.stack_tops.is_empty()
    }
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

/// What has been read, each piece by its start. A piece ends where a request has.
pub type Pieces = HashMap<u64, Vec<u8>>;

/// The memory of a target that stands.
pub struct Halted<'a> {
    pub link: &'a mut Link,
    pub regions: &'a Regions,
    /// The CPU's own.
    pub stack_pointers: Vec<u64>,
    /// The most bytes that one answer holds.
    pub longest_read: u64,
    pub flash: &'a mut Pieces,
    pub ram: Pieces,
    pub fault: Option<Fault>,
}

impl Halted<'_> {
    /// The regions that may be read, each with whether it keeps its content.
    fn readable(&self) -> impl Iterator<Item = (Range<u64>, bool)> {
        let Regions { flash, ram, stack_tops } = self.regions;
        let stacks =
            stack_tops.iter().flat_map(|&top| self.stack_pointers.iter().map(move |&sp| sp..top));
        let stacks = stacks.filter(|stack| stack.end.wrapping_sub(stack.start) <= LARGEST_STACK);
        let ram = ram.iter().cloned().chain(stacks).map(|range| (range, false));
        ram.chain(flash.iter().map(|range| (range.clone(), true)))
    }

    /// What lies from `address` on, at least one byte of it.
    fn piece_at(&mut self, address: u64, wanted: u64) -> Result<&[u8], Unread> {
        let (region, is_kept) =
            self.readable().find(|of| of.0.contains(&address)).ok_or(Unread::Absent)?;
        let pieces = if is_kept { &mut *self.flash } else { &mut self.ram };
        let holds = |(&start, bytes): (&u64, &Vec<u8>)| {
            (address.wrapping_sub(start) < bytes.len() as u64).then_some(start)
        };
        let start = match pieces.iter().find_map(holds) {
            Some(start) => start,
            None if self.fault.is_some() => return Err(Unread::Missed),
            None => {
                // A frame's words are asked for from its top down, too.
                let start = (address & !63).max(region.start);
                let length = (wanted.max(READ_AHEAD) + address - start)
                    .min(self.longest_read)
                    .min(region.end - start);
                let answer = self.link.ask(&format!("m{start:x},{length:x}"));
                let answer =
                    answer.map_err(|fault| self.fault = Some(fault)).or(Err(Unread::Missed))?;
                // An error has an odd number of digits.
                let bytes = hex::decode(answer).ok().filter(|of| of.len() as u64 > address - start);
                pieces.insert(start, bytes.ok_or(Unread::Absent)?);
                start
            }
        };
        Ok(&pieces[&start][(address - start) as usize..])
    }
}

impl AddressSpace for Halted<'_> {
    fn is_slow(&self) -> bool {
        true
    }

    /// Code is asked for in whole pages, of which a binary may fill only a part. The rest reads as zeros.
    fn read(&mut self, address: u64, bytes: &mut [u8], content: Content) -> Result<(), Unread> {
        let (mut done, mut has_any) = (0, false);
        while done < bytes.len() {
            let (at, rest) = (address + done as u64, &mut bytes[done..]);
            done += match self.piece_at(at, rest.len() as u64) {
                Ok(piece) => {
                    let length = piece.len().min(rest.len());
                    rest[..length].copy_from_slice(&piece[..length]);
                    has_any = true;
                    length
                }
                Err(Unread::Absent) if content == Content::Code => {
                    let later =
                        self.readable().filter(|of| of.0.start > at).map(|of| of.0.start - at);
                    let length = later.fold(rest.len() as u64, u64::min) as usize;
                    rest[..length].fill(0);
                    length
                }
                Err(unread) => return Err(unread),
            };
        }
        if has_any { Ok(()) } else { Err(Unread::Absent) }
    }
}
