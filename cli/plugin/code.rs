//! The blocks that QEMU has translated, each kept once, and whose code they are.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::protocol::{Answer, Pattern, SLOTS, Setup, Slot, Table};

pub const PAGE: u64 = 4096;
/// What is "around" a block.
const NEARBY: u64 = 256;
/// How many contents of one page are remembered.
const MOST_CONTENTS: usize = 256;
/// QEMU 7.2 lists an x86 instruction that it has put off because it reaches into the next page.
const LONGEST_INSTRUCTION: u64 = 15;

/// What counting needs to know of a block's instructions.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub address: u64,
    pub lengths: Vec<u8>,
    /// The instructions before which the block may have been left. Each takes a step as it begins.
    pub marked: Vec<u16>,
    /// If the last one repeats: how often each turn accesses memory. Each access is a step too.
    pub accesses_per_turn: i64,
    /// Whether one of them waits for an interrupt.
    pub naps: bool,
}

impl Shape {
    /// `instructions` has the bytes of each.
    pub fn new(address: u64, instructions: &[Vec<u8>], setup: &Setup) -> Self {
        let mut shape = Self { address, ..Self::default() };
        let mut may_have_left = false;
        for (index, bytes) in (0..).zip(instructions) {
            let may_be_put_off = usize::from(index) + 1 == instructions.len()
                && PAGE - shape.end() % PAGE < LONGEST_INSTRUCTION;
            if may_have_left || (may_be_put_off && index > 0) {
                shape.marked.push(index);
            }
            shape.lengths.push(bytes.len() as u8);
            let prefixes = bytes.iter().take_while(|byte| setup.prefixes.contains(byte)).count();
            let (prefixes, opcode) = bytes.split_at(prefixes);
            let word =
                opcode.iter().take(4).rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            let fits = |pattern: &&Pattern| word & pattern[0] == pattern[1];
            let has_length = |pattern: &Pattern| [0, bytes.len() as u32].contains(&pattern[2]);
            may_have_left = !setup.harmless.iter().filter(fits).any(has_length);
            shape.naps |= setup.naps.iter().filter(fits).any(has_length);
            let repeats = prefixes.iter().any(|byte| setup.repeat_prefixes.contains(byte));
            let repeated = setup.repeatable.iter().find(fits).filter(|_| repeats);
            shape.accesses_per_turn = repeated.map_or(0, |pattern| pattern[2].into());
        }
        shape
    }

    pub fn address_of(&self, index: usize) -> u64 {
        self.address.wrapping_add(self.lengths[..index].iter().copied().map(u64::from).sum())
    }

    pub fn end(&self) -> u64 {
        self.address_of(self.lengths.len())
    }
}

/// A shape of one owner's, with its slots in the table.
#[repr(C, align(64))]
pub struct Block {
    pub first_slot: usize,
    pub instructions: i64,
    /// Its steps, as a negative number.
    pub progress_at_start: i64,
    pub last_address: u64,
    pub shape: Shape,
    /// Which instruction starts the window, and which stops it.
    pub edges: OnceLock<[Option<usize>; 2]>,
}

/// A block that was translated before its owner was known.
pub struct Unowned {
    pub shape: Shape,
    /// That of its question, or one of the two values below.
    pub ticket: AtomicU64,
    pub block: OnceLock<&'static Block>,
}

pub const ANSWERED: u64 = 0;
pub const ASK_AGAIN: u64 = u64::MAX;

/// The bytes of a page, or of as much of it as could be read.
#[derive(Default)]
pub struct Bytes<T> {
    pub start: u64,
    pub bytes: T,
}

impl<T: AsRef<[u8]>> Bytes<T> {
    fn within(&self, range: &Range<u64>) -> &[u8] {
        let bytes = self.bytes.as_ref();
        let at = |address: u64| address.saturating_sub(self.start).min(bytes.len() as u64) as usize;
        bytes.get(at(range.start)..at(range.end)).unwrap_or_default()
    }
}

type Copied = Bytes<Vec<u8>>;

pub struct Code {
    table: Table<'static>,
    blocks: HashMap<(u32, Shape), &'static Block>,
    /// By page: what the recorder has said of each of its contents, the latest last.
    pages: HashMap<u64, Vec<(Copied, Answer)>>,
    /// By ticket, with the page as it was translated, unless this is the second question.
    asked: HashMap<u64, (&'static Unowned, Option<Copied>)>,
    /// Each owner's instructions, by their addresses.
    seen: HashSet<(u32, u64)>,
}

impl Code {
    pub fn new(table: Table<'static>) -> Self {
        let (blocks, pages, asked, seen) = Default::default();
        Self { table, blocks, pages, asked, seen }
    }

    /// The block of `shape`, if the recorder has said whose `page` that is.
    pub fn find(&mut self, shape: &Shape, page: &Bytes<&[u8]>) -> Option<&'static Block> {
        let holds = |(known, answer): &&(Copied, Answer)| {
            let mut range = answer.range.clone();
            if answer.is_local {
                let start = shape.address / NEARBY * NEARBY;
                range = range.start.max(start)..range.end.min(shape.end().saturating_add(NEARBY));
            }
            let (then, now) = (known.within(&range), page.within(&range));
            let mut changes = then.iter().zip(now).filter(|(then, now)| then != now);
            answer.range.contains(&shape.address)
                && (then == now || changes.nth(answer.tolerance as usize).is_none())
        };
        let (_, answer) = self.pages.get(&(shape.address / PAGE))?.iter().rev().find(holds)?;
        let (owner, edges) = (answer.owner, edges_in(shape, answer));
        Some(self.block(owner, shape, edges))
    }

    pub fn expect(&mut self, ticket: u64, unowned: &'static Unowned, page: Option<&Bytes<&[u8]>>) {
        unowned.ticket.store(ticket, Relaxed);
        let page = page.map(|page| Bytes { start: page.start, bytes: page.bytes.into() });
        self.asked.insert(ticket, (unowned, page));
    }

    /// Slots of its own for a block that has to run before its answer has come.
    pub fn run_early(&mut self, unowned: &Unowned) -> &'static Block {
        unowned.block.get_or_init(|| self.add(0, &unowned.shape))
    }

    pub fn take(&mut self, answer: Answer) {
        let Some((Unowned { shape, block, ticket }, page)) = self.asked.remove(&answer.ticket)
        else {
            return;
        };
        if answer.owner == 0 && page.is_some() {
            return ticket.store(ASK_AGAIN, Relaxed);
        }
        if let Some(block) = block.get() {
            self.fill(block, answer.owner);
            _ = block.edges.set(edges_in(shape, &answer));
        } else {
            _ = block.set(self.block(answer.owner, shape, edges_in(shape, &answer)));
        }
        ticket.store(ANSWERED, Release);
        if let Some(page) = page.filter(|_| !answer.range.is_empty()) {
            let contents = self.pages.entry(shape.address / PAGE).or_default();
            contents.drain(..contents.len().saturating_sub(MOST_CONTENTS));
            contents.push((page, answer));
        }
    }

    /// QEMU has dropped its translations, so nothing but an open question leads to an [`Unowned`].
    pub fn is_awaited(&self, unowned: &Unowned) -> bool {
        self.asked.contains_key(&unowned.ticket.load(Relaxed))
    }

    fn block(&mut self, owner: u32, shape: &Shape, edges: [Option<usize>; 2]) -> &'static Block {
        let key = (owner, shape.clone());
        self.blocks.get(&key).copied().unwrap_or_else(|| {
            let block = self.add(owner, shape);
            _ = block.edges.set(edges);
            self.blocks.insert(key, block);
            block
        })
    }

    fn add(&mut self, owner: u32, shape: &Shape) -> &'static Block {
        let (mut first_slot, length) =
            (self.table.used().load(Relaxed) as usize, shape.lengths.len());
        if first_slot + length > SLOTS {
            // The recorder then gives up.
            self.table.overflow().store(1, Relaxed);
            first_slot = 0;
        }
        let block = Box::leak(Box::new(Block {
            first_slot,
            instructions: length as i64,
            progress_at_start: -(shape.marked.len() as i64 + shape.accesses_per_turn),
            last_address: shape.address_of(length - 1),
            shape: shape.clone(),
            edges: OnceLock::new(),
        }));
        self.fill(block, owner);
        self.table.used().fetch_max((first_slot + length) as u64, Release);
        block
    }

    fn fill(&mut self, block: &Block, owner: u32) {
        let mut address = block.shape.address;
        for (index, &length) in block.shape.lengths.iter().enumerate() {
            let slot = Slot { address, owner, length, starts_block: index == 0 };
            self.table.set_slot(block.first_slot + index, slot);
            if self.seen.insert((owner, address)) {
                self.table.has_worked().store(1, Relaxed);
            }
            address = address.wrapping_add(length.into());
        }
    }
}

fn edges_in(shape: &Shape, answer: &Answer) -> [Option<usize>; 2] {
    answer.edges.each_ref().map(|addresses| {
        let indices = 0..if addresses.is_empty() { 0 } else { shape.lengths.len() };
        indices.into_iter().find(|&index| addresses.contains(&shape.address_of(index)))
    })
}
