//! What happens as a CPU starts a block.
//!
//! A block is counted whole as it starts. It may be left early, by a fault or to repeat an access to a
//! device, so it takes a step after each instruction that could do that. If steps are missing when
//! the next block starts, what has not run is taken back.

use std::ffi::c_uint;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};

use crate::code::{ANSWERED, ASK_AGAIN, Block, Unowned};
use crate::link::lock;
use crate::protocol::{Counters, Phase, Question};
use crate::{Plugin, plugin};

pub const MOST_CPUS: usize = 1024;

/// Only its own thread uses it while it runs, so nothing here needs to be atomic as a whole.
#[repr(C, align(128))]
pub struct Cpu {
    /// The address of a word that is 0 once the last block has taken all its steps.
    progress: AtomicUsize,
    /// The address of its running counters. A CPU that is not counted has 0.
    counters: AtomicUsize,
    /// Instructions until the next sample, and how many that stands for.
    left: AtomicI64,
    last_block: AtomicUsize,
    /// That word, unless QEMU keeps it.
    pub own_progress: AtomicI64,
    weight: AtomicU64,
    /// The address of the instruction that repeats, and whether this is not its first turn.
    repeating: AtomicU64,
    is_later_turn: AtomicU64,
    /// What it waits for, or 0. Meanwhile `left` is this much too low.
    ticket: AtomicU64,
    random: AtomicU64,
    /// What `left` was at its latest nap, with the intervals that have been added since.
    left_at_nap: AtomicI64,
}

const WHILE_WAITING: i64 = 1 << 60;
/// So many instructions without a nap are work, and not what an idle kernel does at a tick.
const WORK: i64 = 250_000;

pub static CPUS: [Cpu; MOST_CPUS] = [const {
    Cpu {
        progress: AtomicUsize::new(0),
        counters: AtomicUsize::new(0),
        left: AtomicI64::new(0),
        last_block: AtomicUsize::new(0),
        own_progress: AtomicI64::new(0),
        weight: AtomicU64::new(0),
        repeating: AtomicU64::new(0),
        is_later_turn: AtomicU64::new(0),
        ticket: AtomicU64::new(0),
        random: AtomicU64::new(0),
        left_at_nap: AtomicI64::new(0),
    }
}; MOST_CPUS];

/// `IS_ALONE` says that the machine has one CPU.
pub extern "C" fn on_block<const IS_ALONE: bool>(index: c_uint, block: usize) {
    if let Some(cpu) = if IS_ALONE { Some(&CPUS[0]) } else { counted(index) } {
        // SAFETY: it was registered with a block, and those are never freed.
        cpu.start(unsafe { &*(block as *const Block) });
    }
}

/// For a block that has an edge of the window, repeats or naps.
pub extern "C" fn on_special_block(index: c_uint, block: usize) {
    if let Some(cpu) = counted(index) {
        // SAFETY: as above.
        cpu.start_special(unsafe { &*(block as *const Block) });
    }
}

pub extern "C" fn on_unowned_block(index: c_uint, unowned: usize) {
    // SAFETY: it was registered with one, which is freed only after QEMU has dropped the translation.
    let unowned: &'static Unowned = unsafe { &*(unowned as *const Unowned) };
    let Some(cpu) = counted(index) else { return };
    match unowned.block.get().filter(|_| unowned.ticket.load(Acquire) == ANSWERED) {
        Some(block) => cpu.start_special(block),
        None => cpu.start_unowned(unowned),
    }
}

/// For where QEMU cannot add to each CPU's word by itself.
pub extern "C" fn on_step(index: c_uint, _: usize) {
    if let Some(Cpu { own_progress, .. }) = CPUS.get(index as usize) {
        own_progress.store(own_progress.load(Relaxed) + 1, Relaxed);
    }
}

pub fn counted(index: c_uint) -> Option<&'static Cpu> {
    CPUS.get(index as usize).filter(|cpu| cpu.counters.load(Relaxed) != 0)
}

impl Cpu {
    /// Both stay where they are for as long as QEMU runs.
    pub fn prepare(&self, progress: *const AtomicI64, counters: &'static [AtomicU64]) {
        self.progress.store(progress as usize, Relaxed);
        self.counters.store(counters.as_ptr() as usize, Relaxed);
        self.restart_clock();
    }

    fn index(&self) -> usize {
        (std::ptr::from_ref(self).addr() - CPUS.as_ptr().addr()) / size_of::<Self>()
    }

    #[inline(always)]
    fn progress(&self) -> &AtomicI64 {
        // SAFETY: only a CPU that has been prepared runs a block.
        unsafe { &*(self.progress.load(Relaxed) as *const AtomicI64) }
    }

    #[inline(always)]
    fn add(&self, slot: usize, amount: i64) {
        // SAFETY: as above, and every block's slots are within the table.
        let counter = unsafe { &*(self.counters.load(Relaxed) as *const AtomicU64).add(slot) };
        counter.store(counter.load(Relaxed).wrapping_add_signed(amount), Relaxed);
    }

    #[inline(always)]
    fn start(&self, block: &'static Block) {
        let left = self.left.load(Relaxed) - block.instructions;
        if self.progress().load(Relaxed) != 0 || left < 0 {
            return self.start_slowly(block);
        }
        self.left.store(left, Relaxed);
        self.count(block);
    }

    #[inline(always)]
    fn count(&self, block: &'static Block) {
        self.progress().store(block.progress_at_start, Relaxed);
        self.last_block.store(std::ptr::from_ref(block) as usize, Relaxed);
        self.add(block.first_slot, 1);
    }

    #[cold]
    #[inline(never)]
    extern "C" fn start_slowly(&self, block: &'static Block) {
        self.settle(Some(block.shape.address));
        self.count(block);
        let ticket = self.ticket.load(Relaxed);
        if ticket != 0 && plugin().wait(ticket) {
            self.ticket.store(0, Relaxed);
            self.left.fetch_add(WHILE_WAITING, Relaxed);
        }
        let left = self.left.load(Relaxed);
        self.left.store(left - block.instructions, Relaxed);
        if left < block.instructions && self.ticket.load(Relaxed) == 0 {
            self.sample(plugin(), block, left.max(0) as usize);
        }
    }

    #[inline(always)]
    fn start_special(&self, block: &'static Block) {
        if let Some(edges) = block.edges.get().filter(|edges| **edges != [None; 2]) {
            self.cross(plugin(), block, *edges);
        }
        self.start(block);
        if block.shape.accesses_per_turn != 0 {
            let is_same = self.repeating.load(Relaxed) == block.last_address;
            self.is_later_turn.store((is_same && block.instructions == 1).into(), Relaxed);
            self.repeating.store(block.last_address, Relaxed);
        } else if block.shape.naps {
            self.nap(plugin());
        }
    }

    /// Keeps the counters at the first nap after any work, for a run that is cut off while it idles.
    fn nap(&self, plugin: &Plugin) {
        let (table, [naps, until_rest]) = (plugin.table, plugin.table.naps());
        naps.store(naps.load(Relaxed) + 1, Relaxed);
        if plugin.setup.cpus == 1 && (self.is_working() || table.has_worked().load(Relaxed) != 0) {
            plugin.keep_counters(Counters::AtRest);
            until_rest.store(naps.load(Relaxed), Relaxed);
            table.has_worked().store(0, Relaxed);
        }
        self.left_at_nap.store(self.really_left(), Relaxed);
    }

    fn really_left(&self) -> i64 {
        self.left.load(Relaxed) + if self.ticket.load(Relaxed) == 0 { 0 } else { WHILE_WAITING }
    }

    fn is_working(&self) -> bool {
        self.left_at_nap.load(Relaxed) - self.really_left() > WORK
    }

    #[cold]
    fn start_unowned(&self, unowned: &'static Unowned) {
        let (plugin, address) = (plugin(), unowned.shape.address);
        let ticket: u64 = unowned.ticket.load(Relaxed);
        if ticket != ASK_AGAIN {
            plugin.wait(ticket);
        }
        if unowned.ticket.load(Relaxed) == ASK_AGAIN {
            let question = Question::Owner { address, cpu: Some(self.index() as u64) };
            let expect = |ticket: u64| lock(&plugin.code).expect(ticket, unowned, None);
            plugin.wait(plugin.link.ask(question, expect));
        }
        // The answer may have told that the kernel has begun, which is sampled more closely.
        if self.weight.load(Relaxed) > 2 * plugin.table.interval().load(Relaxed) {
            self.restart_clock();
        }
        let block = lock(&plugin.code).run_early(unowned);
        self.start_special(block);
    }

    /// Corrects the count of the last block. `next` is the address of the one after it.
    pub fn settle(&self, next: Option<u64>) {
        let progress = self.progress().load(Relaxed);
        // SAFETY: it is 0 or a block, and those are never freed.
        let block = unsafe { (self.last_block.load(Relaxed) as *const Block).as_ref() };
        let Some(block) = block.filter(|_| progress != 0) else { return };
        let (shape, last) = (&block.shape, block.instructions as usize - 1);
        let steps = progress - block.progress_at_start;
        let (index, amount) = match shape.marked.get(steps as usize).copied().map(usize::from) {
            // QEMU has given up the instruction before, and now runs it again.
            Some(missed) if next == Some(shape.address_of(missed - 1)) => (missed - 1, -1),
            Some(missed) => (missed, -1),
            None if shape.accesses_per_turn == 0 => (last, 0),
            None => match steps - shape.marked.len() as i64 {
                // After the last turn, QEMU comes back once more to find that it was the last.
                0 => {
                    self.repeating.store(0, Relaxed);
                    (last, -(self.is_later_turn.load(Relaxed) as i64))
                }
                accesses => (last, (accesses / shape.accesses_per_turn).max(1) - 1),
            },
        };
        self.add(block.first_slot + index, amount);
        let left = self.left.load(Relaxed) - amount * (block.instructions - index as i64);
        self.left.store(left, Relaxed);
        self.progress().store(0, Relaxed);
    }

    /// `index` is that of the instruction on which the sample falls.
    fn sample(&self, plugin: &Plugin, block: &Block, index: usize) {
        let (weight, interval) = (self.weight.load(Relaxed), self.next_interval());
        self.left.fetch_add(interval, Relaxed);
        self.left_at_nap.fetch_add(interval, Relaxed);
        if self.is_working() {
            plugin.table.has_worked().store(1, Relaxed);
            plugin.note_input(0);
        }
        if plugin.table.phase() == Phase::Within && plugin.setup.counts {
            self.stop_after_block(Question::Sample {
                cpu: self.index() as u64,
                weight,
                owner: plugin.table.slot(block.first_slot).owner,
                address: block.shape.address_of(index),
                last: block.last_address,
                end: block.shape.end(),
            });
        }
    }

    pub fn stop_after_block(&self, question: Question) {
        let plugin = plugin();
        if !plugin.link.has_ended() {
            let ticket = plugin.link.ask(question, |_| {});
            if !plugin.wait(ticket) && self.ticket.swap(ticket, Relaxed) == 0 {
                self.left.fetch_sub(WHILE_WAITING, Relaxed);
            }
        }
    }

    /// Jittered, so that no loop keeps step with it, and the same in every run.
    fn next_interval(&self) -> i64 {
        let mean = plugin().table.interval().load(Relaxed);
        let random = self.random.load(Relaxed).wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        self.random.store(random, Relaxed);
        self.weight.store(mean, Relaxed);
        (mean / 2 + (random >> 32) % (mean + 1)) as i64
    }

    fn restart_clock(&self) {
        self.random.store(self.index() as u64 + 1, Relaxed);
        let more = self.next_interval() - self.really_left();
        self.left.fetch_add(more, Relaxed);
        self.left_at_nap.fetch_add(more, Relaxed);
    }

    /// At the edge that the window waits for, keeps all counters as they are before that instruction.
    fn cross(&self, plugin: &Plugin, block: &Block, [start, stop]: [Option<usize>; 2]) {
        let (table, phase) = (plugin.table, plugin.table.phase());
        let (index, kept, next) = match (phase, start, stop) {
            (Phase::Before, Some(index), _) => (index, Counters::AtStart, Phase::Within),
            (Phase::Within, _, Some(index)) => (index, Counters::AtStop, Phase::After),
            _ => return,
        };
        self.settle(Some(block.shape.address));
        // No other CPU may cross meanwhile, or add a block.
        let code = lock(&plugin.code);
        if table.phase() != phase {
            return;
        }
        plugin.keep_counters(kept);
        table.has_worked().store(1, Relaxed);
        let own = table.counters(self.index(), kept);
        own[block.first_slot].fetch_add(1, Relaxed);
        own[block.first_slot + index].fetch_sub(1, Relaxed);
        table.set_phase(next);
        drop(code);
        self.restart_clock();
        plugin.link.ask(Question::Window, |_| {});
    }
}
