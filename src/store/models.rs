//! The ring, the tables and the queues under loom, in blocks so small that they are soon reused.

use std::vec::Vec;

use loom::sync::Arc;
use loom::thread;

use super::cpu_store::{BLOCK_HEADER, CPU_STATE_WORDS, CpuState};
use super::queue::QueueState;
use super::record::MAX_FIXED_WORDS;
use super::{CpuStore, Cursor, Queue, ReadMode, link_counted_ops};
use crate::format::Digits;
use crate::word::{Overlay, Word, explore};
use crate::{Config, Loss, Sample, Store, WhenFull};

/// Which of two racing sides runs on the thread that set the model up.
#[derive(Clone, Copy)]
enum MainThread {
    Reader,
    Writer,
}

impl MainThread {
    fn race<R: 'static, W: 'static>(
        self,
        reader: impl FnOnce() -> R + 'static,
        writer: impl FnOnce() -> W + 'static,
    ) -> (R, W) {
        match self {
            Self::Reader => {
                let writer = thread::spawn(writer);
                (reader(), writer.join().unwrap())
            }
            Self::Writer => {
                let (reader, written) = (thread::spawn(reader), writer());
                (reader.join().unwrap(), written)
            }
        }
    }
}

/// Loom starts from the order in which the first thread runs on, and finds few of the stale reads
/// that need the other to be well ahead. So each side leads once. A reader that follows can find
/// nearly every word stale, which leaves time for fewer preemptions.
fn both_ways(model: fn(MainThread)) {
    both_ways_within(3, model);
}

fn both_ways_within(preemptions: usize, model: fn(MainThread)) {
    explore(preemptions, move || model(MainThread::Reader));
    explore(preemptions - 1, move || model(MainThread::Writer));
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
        let shared = Self(Arc::new(words(CPU_STATE_WORDS + block_words * blocks)));
        shared.cpu_store().place(&config, 0, CPU_STATE_WORDS, (block_words, blocks), config.depth);
        shared
    }

    /// Two blocks, of one sample each.
    fn ring(when_full: WhenFull) -> Self {
        Self::new(Config::new().when_full(when_full), BLOCK_HEADER + MAX_FIXED_WORDS, 2)
    }

    fn tables() -> Self {
        link_counted_ops();
        Self::new(Config::new().store(Store::Counted).depth(1), 32, 5)
    }

    fn cpu_store(&self) -> CpuStore<'_> {
        CpuStore { state: CpuState::over(&self.0).unwrap(), memory: &self.0 }
    }

    /// The thread is the PC again, so that a torn sample shows.
    fn record(&self, pc: usize) -> Result<(), Loss> {
        self.cpu_store().record(&mut Sample::new(pc).thread(pc), None::<&mut &[usize]>)
    }

    /// A writer, which returns the PCs that were accepted.
    fn recording(&self, pcs: &'static [usize]) -> impl FnOnce() -> Vec<usize> + use<> {
        let shared = self.clone();
        move || pcs.iter().copied().filter(|&pc| shared.record(pc).is_ok()).collect()
    }

    fn reading(&self, reading: ReadMode) -> impl FnOnce() -> Found + use<> {
        let (shared, mut found) = (self.clone(), Found::default());
        move || {
            shared.read(reading, &mut found);
            found
        }
    }

    fn read(&self, reading: ReadMode, found: &mut Found) {
        let (cpu_store, mut cursor) = (self.cpu_store(), Cursor::new());
        for part in 0..CpuStore::PARTS {
            if cpu_store.open(&mut cursor, 0, part, reading) != Some(true) {
                continue;
            }
            while cpu_store.peek(&mut cursor).is_some() {
                if cpu_store.is_intact(&cursor) {
                    let head = cursor.sample.head();
                    assert!(head.pc != 0 && head.thread == Some(head.pc), "torn: {head:?}");
                    found.0.extend((0..head.count).map(|_| head.pc as usize));
                    cursor.advance();
                }
            }
            found.1 += cursor.overwritten;
            if reading == ReadMode::Consume {
                cpu_store.release(&cursor);
            }
        }
    }

    /// Takes once while another thread records `pcs`, and the rest after it.
    fn take_beside(&self, pcs: &'static [usize], lead: MainThread) -> (Vec<usize>, Found) {
        let (mut found, accepted) = lead.race(self.reading(ReadMode::Consume), self.recording(pcs));
        self.read(ReadMode::Consume, &mut found);
        assert_eq!(self.cpu_store().pending(), 0);
        (accepted, found)
    }
}

#[test]
fn a_ring_reader_that_is_overtaken_sees_no_torn_sample_and_counts_the_rest() {
    both_ways(|lead| {
        let ring = Shared::ring(WhenFull::Overwrite);
        ring.record(1).unwrap();
        let (_, Found(pcs, overwritten)) = ring.take_beside(&[2, 3], lead);
        assert!((pcs == [1, 2, 3] || pcs == [2, 3]) && pcs.len() + overwritten == 3, "{pcs:?}");
    });
}

#[test]
fn a_ring_that_refuses_hands_over_all_that_it_accepted() {
    both_ways(|lead| {
        let ring = Shared::ring(WhenFull::Refuse);
        ring.record(1).unwrap();
        let (accepted, Found(pcs, overwritten)) = ring.take_beside(&[2, 3], lead);
        assert_eq!((&pcs[..1], &pcs[1..], overwritten), (&[1][..], &accepted[..], 0));
    });
}

#[test]
fn a_dump_that_is_overtaken_counts_every_sample_that_came_before_it() {
    // A reader that follows finds so many words stale that it would double the suite's time.
    explore(1, || {
        let ring = Shared::ring(WhenFull::Overwrite);
        ring.recording(&[1, 2])();
        let (Found(pcs, overwritten), _) =
            MainThread::Reader.race(ring.reading(ReadMode::Keep), ring.recording(&[3, 4]));
        assert!(pcs.len() + overwritten >= 2, "{pcs:?} and {overwritten}");
    });
}

#[test]
fn a_block_that_one_writer_has_reused_is_seen_so_after_the_next_writer() {
    both_ways_within(2, |lead| {
        // Two samples to a block.
        let ring = Shared::new(Config::new(), BLOCK_HEADER + MAX_FIXED_WORDS + 3, 2);
        ring.recording(&[1, 2, 3, 4])();
        let (first, next) = (ring.recording(&[5]), ring.recording(&[6]));
        let writers = || (first(), thread::spawn(next).join().unwrap());
        let (Found(pcs, _), _) = lead.race(ring.reading(ReadMode::Keep), writers);
        assert!(pcs.is_sorted_by(|a, b| a < b), "{pcs:?}");
    });
}

/// Runs `observe` beside a thread that records two samples, and then drains or discards them.
fn beside_a_consumer(observe: fn(&Shared)) {
    for discards in [false, true] {
        explore(1, move || {
            let ring = Shared::ring(WhenFull::Refuse);
            let observer = ring.clone();
            let observer = thread::spawn(move || observe(&observer));
            ring.recording(&[1, 2])();
            if discards {
                ring.cpu_store().discard(&Word::new(0));
            } else {
                ring.read(ReadMode::Consume, &mut Found::default());
            }
            observer.join().unwrap();
        });
    }
}

#[test]
fn what_a_consumer_took_is_not_seen_as_overwritten() {
    beside_a_consumer(|ring| assert_eq!(ring.reading(ReadMode::Keep)().1, 0));
}

#[test]
fn no_more_is_seen_consumed_than_stored() {
    beside_a_consumer(|ring| {
        let mut cursor = Cursor::new();
        assert!(ring.cpu_store().pending() <= 2);
        ring.cpu_store().open(&mut cursor, 0, 0, ReadMode::Keep);
        assert!(cursor.next <= cursor.end);
    });
}

#[test]
fn a_discard_beside_a_writer_counts_each_sample_once() {
    both_ways_within(2, |lead| {
        let ring = Shared::ring(WhenFull::Refuse);
        let discarding = ring.clone();
        let discard = move || {
            let discarded = Word::new(0);
            discarding.cpu_store().discard(&discarded);
            discarded.get()
        };
        let (discarded, _) = lead.race(discard, ring.recording(&[1, 2]));
        let Found(pcs, overwritten) = ring.reading(ReadMode::Consume)();
        assert_eq!((discarded + pcs.len(), overwritten), (2, 0));
    });
}

#[test]
fn of_two_writers_in_one_ring_each_is_stored_whole_or_turned_away() {
    both_ways(|lead| {
        let ring = Shared::ring(WhenFull::Refuse);
        let (first, second) = lead.race(ring.recording(&[1]), ring.recording(&[2]));
        let (accepted, mut found) = ([first, second].concat(), ring.reading(ReadMode::Keep)());
        found.0.sort_unstable();
        assert!(!accepted.is_empty() && found.0 == accepted);
    });
}

#[test]
fn a_table_that_is_swapped_under_its_writer_counts_each_sample_once() {
    both_ways(|lead| {
        let tables = Shared::tables();
        tables.record(1).unwrap();
        let (_, Found(mut pcs, _)) = tables.take_beside(&[1, 2], lead);
        pcs.sort_unstable();
        assert_eq!(pcs, [1, 1, 2]);
    });
}

#[test]
fn a_table_that_comes_back_to_its_writer_is_seen_empty() {
    both_ways(|lead| {
        let tables = Shared::tables();
        tables.record(1).unwrap();
        let takes = [ReadMode::Consume; 2].map(|reading| tables.reading(reading));
        let (found, _) = lead.race(|| takes.map(|take| take().0), tables.recording(&[2, 1]));
        let mut pcs = [found.concat(), tables.reading(ReadMode::Consume)().0].concat();
        pcs.sort_unstable();
        assert_eq!(pcs, [1, 1, 2]);
    });
}

#[test]
fn a_dump_of_a_table_sees_a_new_stack_whole_or_not_at_all() {
    both_ways(|lead| {
        let tables = Shared::tables();
        let (Found(pcs, _), _) = lead.race(tables.reading(ReadMode::Keep), tables.recording(&[1]));
        assert!(pcs.is_empty() || pcs == [1], "{pcs:?}");
    });
}

#[test]
fn a_dump_of_a_table_that_is_emptied_and_reused_sees_no_torn_stack() {
    both_ways_within(2, |lead| {
        let tables = Shared::tables();
        tables.record(1).unwrap();
        let (taking, writer) = (tables.clone(), tables.recording(&[3]));
        let consumer_lock = move || {
            taking.read(ReadMode::Consume, &mut Found::default());
            taking.record(2).unwrap();
            // On a thread of its own, so that only the table orders it after the swap.
            MainThread::Reader.race(taking.reading(ReadMode::Consume), writer)
        };
        let (mut found, _) = lead.race(tables.reading(ReadMode::Keep), consumer_lock);
        found.0.sort_unstable();
        assert!(found.0.is_sorted_by(|a, b| a < b), "{:?}", found.0);
    });
}

#[test]
fn a_writer_that_began_before_a_table_was_emptied_shows_a_dump_no_torn_stack() {
    explore(1, || {
        let tables = Shared::tables();
        let open = |part, mode| {
            let mut cursor = Cursor::new();
            assert_eq!(tables.cpu_store().open(&mut cursor, 0, part, mode), Some(true));
            cursor
        };
        tables.record(1).unwrap();
        let (mut dumped, mut consumed) = (open(0, ReadMode::Keep), open(1, ReadMode::Consume));
        tables.cpu_store().peek(&mut consumed).unwrap();
        consumed.advance();
        tables.record(2).unwrap();

        let (dumping, consuming) = (tables.clone(), tables.clone());
        let consumer = thread::spawn(move || {
            // This empties the first table, and swaps it back in.
            consuming.cpu_store().release(&consumed);
            consuming.cpu_store().open(&mut consumed, 0, 1, ReadMode::Consume);
        });
        // Loom misses the order that matters, so it is forced, by means that order no memory.
        let (is_written, sees_written) = std::sync::mpsc::channel();
        let dump = thread::spawn(move || {
            while sees_written.try_recv().is_err() {
                thread::yield_now();
            }
            let store = dumping.cpu_store();
            if store.peek(&mut dumped).is_some() && store.is_intact(&dumped) {
                let head = dumped.sample.head();
                assert_eq!((head.pc, head.thread), (1, Some(1)));
            }
        });
        let mut walker = |_: &mut crate::Frames<'_>| thread::yield_now();
        tables.cpu_store().record(&mut Sample::new(3), Some(&mut walker)).unwrap();
        is_written.send(()).unwrap();
        consumer.join().unwrap();
        dump.join().unwrap();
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

    /// Runs `work` on this queue, when called.
    fn doing<T, F: FnOnce(&Self) -> T>(&self, work: F) -> impl FnOnce() -> T + use<T, F> {
        let queue = self.clone();
        move || work(&queue)
    }

    fn read(&self, reading: ReadMode) -> Vec<u8> {
        let mut ids = Vec::new();
        let mut reader = self.queue().reader(self.0.0.start(), self.0.0.end());
        while let Some(id) = reader.peek() {
            let mut digits = Vec::new();
            if reader.copy(&mut digits) {
                assert!(id != 0 && digits == [id; 4][..id.into()], "torn: {digits:?}");
                ids.push(id);
                reader.advance();
            }
        }
        if reading == ReadMode::Consume {
            self.queue().release(reader.at);
        }
        ids
    }
}

#[test]
fn each_entry_of_a_queue_with_two_writers_is_taken_once_or_refused() {
    both_ways(|lead| {
        let queue = SharedQueue::new(2);
        queue.push(3).unwrap();
        let other = thread::spawn(queue.doing(|queue| queue.push(2)));
        let consumer_lock = queue.doing(|queue| queue.read(ReadMode::Consume));
        let (mut ids, pushed) = lead.race(consumer_lock, queue.doing(|queue| queue.push(1)));
        let accepted: Vec<u8> =
            pushed.into_iter().chain(other.join().unwrap()).chain([3]).collect();
        ids.extend(queue.read(ReadMode::Consume));
        ids.sort_unstable();
        assert_eq!((ids.len() + queue.0.0.refused.get(), ids), (3, accepted));
    });
}

#[test]
fn a_dump_of_a_queue_that_is_freed_and_reused_sees_no_torn_entry() {
    both_ways(|lead| {
        let queue = SharedQueue::new(1);
        queue.push(1).unwrap();
        let dump = queue.doing(|queue| queue.read(ReadMode::Keep));
        let consumer_lock = queue.doing(|queue| queue.read(ReadMode::Consume));
        let writer = queue.doing(|queue| queue.push(2));
        let (ids, _) = lead.race(dump, || MainThread::Reader.race(consumer_lock, writer));
        assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
    });
}

#[test]
fn the_start_of_a_queue_is_never_seen_past_its_end() {
    both_ways(|lead| {
        let queue = SharedQueue::new(1);
        let bounds = queue.doing(|queue| (queue.0.0.start(), queue.0.0.end()));
        // On a thread of its own, so that its fence does not serve the consumer.
        let writer = queue.doing(|queue| queue.push(1));
        let consumer = queue
            .doing(|queue| (thread::spawn(writer).join().unwrap(), queue.read(ReadMode::Consume)));
        let ((start, end), _) = lead.race(bounds, consumer);
        assert!(start <= end);
    });
}
