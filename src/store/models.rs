//! The ring, the tables and the queues under loom, in blocks so small that they are soon reused.

use std::vec::Vec;

use loom::sync::Arc;
use loom::thread;

use super::lane::{BLOCK_HEADER, LANE_WORDS, LaneState};
use super::queue::QueueState;
use super::record::MAX_FIXED_WORDS;
use super::{Cursor, Lane, Queue, Reading, link_tables};
use crate::format::Digits;
use crate::word::{Overlay, Word, explore};
use crate::{Config, Loss, Sample, Store, WhenFull};

/// Loom starts from the order in which the first thread runs on, and finds few of the stale reads
/// that need the others to be well ahead. So `model` is also explored with a `head_start` for them.
fn both_ways(model: fn(head_start: fn())) {
    for head_start in [(|| {}) as fn(), thread::yield_now] {
        explore(3, move || model(head_start));
    }
}

fn words(count: usize) -> Vec<Word> {
    (0..count).map(|_| Word::new(0)).collect()
}

#[derive(Clone)]
struct Shared(Arc<Vec<Word>>);

/// What a reader found: the PCs, each as often as it was counted, and how many were overwritten.
#[derive(Default)]
struct Found(Vec<usize>, usize);

impl Shared {
    fn new(config: Config<'_>, block_words: usize, blocks: usize) -> Self {
        let shared = Self(Arc::new(words(LANE_WORDS + block_words * blocks)));
        shared.lane().place(&config, 0, LANE_WORDS, block_words, blocks);
        shared
    }

    /// Two blocks, of one sample each.
    fn ring(when_full: WhenFull) -> Self {
        Self::new(Config::new().when_full(when_full), BLOCK_HEADER + MAX_FIXED_WORDS, 2)
    }

    fn tables() -> Self {
        link_tables();
        Self::new(Config::new().store(Store::Counted), 32, 5)
    }

    fn lane(&self) -> Lane<'_> {
        Lane { state: LaneState::over(&self.0).unwrap(), memory: &self.0 }
    }

    /// The thread is the PC again, so that a torn sample shows.
    fn record(&self, pc: usize) -> Result<(), Loss> {
        self.lane().record(&mut Sample::new(pc).thread(pc), None)
    }

    /// Records on another thread, which returns the PCs that were accepted.
    fn record_meanwhile(&self, pcs: &'static [usize]) -> thread::JoinHandle<Vec<usize>> {
        let shared = self.clone();
        thread::spawn(move || pcs.iter().copied().filter(|&pc| shared.record(pc).is_ok()).collect())
    }

    fn read(&self, reading: Reading, found: &mut Found) {
        let (lane, mut cursor) = (self.lane(), Cursor::new());
        for part in 0..Lane::PARTS {
            if lane.open(&mut cursor, 0, part, reading) != Some(true) {
                continue;
            }
            while lane.peek(&mut cursor).is_some() {
                if lane.is_intact(&cursor) {
                    let head = cursor.sample.head();
                    assert!(head.pc != 0 && head.thread == Some(head.pc), "torn: {head:?}");
                    found.0.extend((0..head.count).map(|_| head.pc as usize));
                    cursor.advance();
                }
            }
            found.1 += cursor.overwritten;
            if reading == Reading::Take {
                lane.release(&cursor);
            }
        }
    }

    /// Takes once while another thread records `pcs`, and the rest after it.
    fn take_beside(&self, pcs: &'static [usize], head_start: fn()) -> (Vec<usize>, Found) {
        let writer = self.record_meanwhile(pcs);
        head_start();
        let mut found = Found::default();
        self.read(Reading::Take, &mut found);
        let accepted = writer.join().unwrap();
        self.read(Reading::Take, &mut found);
        assert_eq!(self.lane().pending(), 0);
        (accepted, found)
    }
}

#[test]
fn a_ring_reader_that_is_overtaken_sees_no_torn_sample_and_counts_the_rest() {
    both_ways(|head_start| {
        let ring = Shared::ring(WhenFull::Overwrite);
        ring.record(1).unwrap();
        let (_, Found(pcs, overwritten)) = ring.take_beside(&[2, 3], head_start);
        assert!((pcs == [1, 2, 3] || pcs == [2, 3]) && pcs.len() + overwritten == 3, "{pcs:?}");
    });
}

#[test]
fn a_ring_that_refuses_hands_over_all_that_it_accepted() {
    both_ways(|head_start| {
        let ring = Shared::ring(WhenFull::Refuse);
        ring.record(1).unwrap();
        let (accepted, Found(pcs, overwritten)) = ring.take_beside(&[2, 3], head_start);
        assert_eq!((&pcs[..1], &pcs[1..], overwritten), (&[1][..], &accepted[..], 0));
    });
}

#[test]
fn of_two_writers_in_one_ring_each_is_stored_whole_or_turned_away() {
    both_ways(|head_start| {
        let ring = Shared::ring(WhenFull::Refuse);
        let other = ring.record_meanwhile(&[2]);
        head_start();
        let mut accepted = Vec::from_iter(ring.record(1).ok().map(|()| 1));
        accepted.extend(other.join().unwrap());
        let mut found = Found::default();
        ring.read(Reading::Keep, &mut found);
        found.0.sort_unstable();
        assert!(!accepted.is_empty() && found.0 == accepted);
    });
}

#[test]
fn a_table_that_is_swapped_under_its_writer_counts_each_sample_once() {
    both_ways(|head_start| {
        let tables = Shared::tables();
        tables.record(1).unwrap();
        let (_, Found(mut pcs, _)) = tables.take_beside(&[1, 2], head_start);
        pcs.sort_unstable();
        assert_eq!(pcs, [1, 1, 2]);
    });
}

#[test]
fn a_dump_of_a_table_that_is_emptied_and_reused_sees_no_torn_stack() {
    both_ways(|head_start| {
        let tables = Shared::tables();
        tables.record(1).unwrap();
        let other = tables.clone();
        let taker = thread::spawn(move || {
            for pc in [2, 3] {
                other.read(Reading::Take, &mut Found::default());
                other.record(pc).unwrap();
            }
        });
        head_start();
        let mut found = Found::default();
        tables.read(Reading::Keep, &mut found);
        taker.join().unwrap();
        found.0.sort_unstable();
        assert!(found.0.is_sorted_by(|a, b| a < b), "{:?}", found.0);
    });
}

impl Digits for Vec<u8> {
    fn push(&mut self, digit: u8) {
        Vec::push(self, digit);
    }
}

/// A queue of entries that take two words each.
#[derive(Clone)]
struct SharedQueue(Arc<(QueueState, Vec<Word>)>);

impl SharedQueue {
    fn new(entries: usize) -> Self {
        let state = QueueState::default();
        state.place(0, 2 * entries);
        Self(Arc::new((state, words(2 * entries))))
    }

    fn queue(&self) -> Queue<'_> {
        Queue::new(&self.0.0, &self.0.1, 4)
    }

    fn push(&self, id: u8) -> Option<u8> {
        self.queue().push(&|out| (0..id).for_each(|_| out.push(id))).ok().map(|()| id)
    }

    fn read(&self, reading: Reading, ids: &mut Vec<u8>) {
        let mut reader = self.queue().reader(self.0.0.start(), self.0.0.end());
        while let Some(id) = reader.peek() {
            let mut digits = Vec::new();
            if reader.copy(&mut digits) {
                assert!(id != 0 && digits == [id; 4][..id.into()], "torn: {digits:?}");
                ids.push(id);
                reader.advance();
            }
        }
        if reading == Reading::Take {
            self.queue().release(reader.at);
        }
    }
}

#[test]
fn each_entry_of_a_queue_with_two_writers_is_taken_once_or_refused() {
    both_ways(|head_start| {
        let queue = SharedQueue::new(2);
        queue.push(3).unwrap();
        let writers = [1, 2].map(|id| {
            let queue = queue.clone();
            thread::spawn(move || queue.push(id))
        });
        head_start();
        let mut ids = Vec::new();
        queue.read(Reading::Take, &mut ids);
        let pushed = writers.into_iter().filter_map(|writer| writer.join().unwrap());
        let accepted: Vec<u8> = pushed.chain([3]).collect();
        queue.read(Reading::Take, &mut ids);
        ids.sort_unstable();
        assert_eq!((ids.len() + queue.0.0.refused.get(), ids), (3, accepted));
    });
}

#[test]
fn a_dump_of_a_queue_that_is_freed_and_reused_sees_no_torn_entry() {
    both_ways(|head_start| {
        let queue = SharedQueue::new(1);
        queue.push(1).unwrap();
        let (taking, pushing) = (queue.clone(), queue.clone());
        let taker = thread::spawn(move || taking.read(Reading::Take, &mut Vec::new()));
        let writer = thread::spawn(move || pushing.push(2));
        head_start();
        let mut ids = Vec::new();
        queue.read(Reading::Keep, &mut ids);
        taker.join().unwrap();
        writer.join().unwrap();
        assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
    });
}
