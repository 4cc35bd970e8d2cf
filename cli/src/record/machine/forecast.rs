//! Reading physical memory through the stub, for a machine whose RAM cannot be read directly.
//!
//! A stop is one write, so it must ask for memory before it knows the registers. It asks for what the
//! last stops wanted. A stack that lies elsewhere is cut, and code is fetched by a further stop.

use std::collections::BTreeMap;

use super::connection::Fault;
use super::interface::{AddressSpace, Content, Unread};
use super::ram::PAGE;
use super::stub::Stub;

/// Memory is read in aligned blocks of this size.
const BLOCK: u64 = 256;
/// The most blocks that one answer holds, and that one stop reads.
const LONGEST_READ: usize = 8;
const MOST_BLOCKS: usize = 64;
/// So many blocks of a stack are wanted when a word of it is missed.
const READ_AHEAD: usize = 4;
/// For so many stops a block is read again after it was wanted.
const PATIENCE: u64 = 1024;

type Blocks = BTreeMap<u64, [u8; BLOCK as usize]>;

#[derive(Default)]
pub struct Forecast {
    /// Whether memory is read as the CPU sees it. Its protection unit may then refuse a part.
    pub is_virtual: bool,
    stops: u64,
    /// The stop at which each block was last wanted.
    wanted: BTreeMap<u64, u64>,
}

impl Forecast {
    /// What the next stop is to read.
    pub fn next(&mut self) -> Reads {
        self.stops += 1;
        self.wanted.retain(|_, stop| self.stops - *stop <= PATIENCE);
        let mut blocks = Vec::from_iter(self.wanted.iter().map(|(&block, &stop)| (stop, block)));
        blocks.sort_unstable();
        for (_, block) in blocks.iter().rev().skip(MOST_BLOCKS) {
            self.wanted.remove(block);
        }
        Reads::of(self.wanted.keys().copied(), self.is_virtual)
    }
}

pub struct Reads {
    /// Each one's start, and its number of blocks.
    rows: Vec<(u64, usize)>,
    is_virtual: bool,
}

impl Reads {
    /// `blocks` are in order.
    fn of(blocks: impl Iterator<Item = u64>, is_virtual: bool) -> Self {
        let blocks = Vec::from_iter(blocks);
        let rows = blocks.chunk_by(|block, next| next - block == BLOCK);
        let rows = rows.flat_map(|row| row.chunks(LONGEST_READ)).map(|row| (row[0], row.len()));
        Self { rows: rows.collect(), is_virtual }
    }

    /// They leave the stub reading virtual addresses, as the next debugger expects.
    pub fn requests(&self) -> Vec<String> {
        let read =
            |&(start, blocks): &(u64, usize)| format!("m{start:x},{:x}", blocks as u64 * BLOCK);
        let mode = |is_physical: u8| [format!("Qqemu.PhyMemMode:{is_physical}")];
        mode((!self.is_virtual).into())
            .into_iter()
            .chain(self.rows.iter().map(read))
            .chain(mode(0))
            .collect()
    }

    fn take(&self, answers: &[Vec<u8>]) -> Result<Blocks, Fault> {
        let mut blocks = Blocks::new();
        for (&(start, count), answer) in self.rows.iter().zip(&answers[1..]) {
            if self.is_virtual && answer.starts_with(b"E") {
                continue;
            }
            let bytes = hex::decode(answer).ok().filter(|of| of.len() == count * BLOCK as usize);
            let bytes = bytes.ok_or_else(|| Fault::nonsense("memory", answer))?;
            let addresses = (start..=u64::MAX).step_by(BLOCK as usize);
            blocks.extend(addresses.zip(bytes.as_chunks().0.iter().copied()));
        }
        Ok(blocks)
    }
}

/// Physical memory, as far as one stop has read it.
pub struct Snapshot<'a> {
    stub: &'a mut Stub,
    forecast: &'a mut Forecast,
    at_stop: Blocks,
    later: Blocks,
    /// Why a further stop failed.
    pub fault: Option<Fault>,
}

impl<'a> Snapshot<'a> {
    /// `answers` are those to the requests of `reads`.
    pub fn new(
        stub: &'a mut Stub,
        forecast: &'a mut Forecast,
        reads: &Reads,
        answers: &[Vec<u8>],
    ) -> Result<Self, Fault> {
        Ok(Self {
            stub,
            forecast,
            at_stop: reads.take(answers)?,
            later: Blocks::new(),
            fault: None,
        })
    }

    fn fetch(&mut self, blocks: impl Iterator<Item = u64>) {
        let is_new = |at: &u64| !self.at_stop.contains_key(at) && !self.later.contains_key(at);
        let reads = Reads::of(blocks.filter(is_new), self.forecast.is_virtual);
        if !reads.rows.is_empty() && self.fault.is_none() {
            match self.stub.ask(&reads.requests()).and_then(|answers| reads.take(&answers)) {
                Ok(blocks) => self.later.extend(blocks),
                Err(fault) => self.fault = Some(fault),
            }
        }
    }
}

impl AddressSpace for Snapshot<'_> {
    fn is_slow(&self) -> bool {
        true
    }

    fn read(&mut self, address: u64, bytes: &mut [u8], content: Content) -> Result<(), Unread> {
        let from_here = (address & !(BLOCK - 1)..=address | (PAGE - 1)).step_by(BLOCK as usize);
        let count = (address % BLOCK + bytes.len() as u64).div_ceil(BLOCK) as usize;
        let blocks = from_here.clone().take(count);
        let wanted = match content {
            Content::Code => {
                self.fetch(blocks.clone());
                // A whole page is looked at once.
                if bytes.len() as u64 == PAGE { 0 } else { count }
            }
            Content::Stack if blocks.clone().all(|at| self.at_stop.contains_key(&at)) => count,
            Content::Stack => READ_AHEAD,
        };
        self.forecast.wanted.extend(from_here.take(wanted).map(|at| (at, self.forecast.stops)));
        let mut read = Vec::new();
        for at in blocks {
            let later = self.later.get(&at).filter(|_| content == Content::Code);
            read.extend(self.at_stop.get(&at).or(later).ok_or(Unread::Missed)?);
        }
        bytes.copy_from_slice(&read[(address % BLOCK) as usize..][..bytes.len()]);
        Ok(())
    }
}
