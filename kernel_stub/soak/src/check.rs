//! Decoding dumps as they are written, since a serial line is too slow for all of them.

use core::fmt;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel_stub::MAX_CPUS;
use tickprof::format::{Record, lines};

use crate::COUNTED;
use crate::source::{self, Round};

static CHECKED: AtomicU64 = AtomicU64::new(0);

/// How many samples have been checked, in drains, dumps and reads together.
pub fn checked() -> u64 {
    CHECKED.load(Relaxed)
}

/// Checks the samples of one drain stream, one dump or one read.
pub struct Checker {
    round: Round,
    /// For each CPU and origin, the identity that the next sample must reach.
    next: [[usize; 2]; MAX_CPUS],
    next_line: u64,
    kept: u64,
    kept_in_dump: u64,
    counts: (u64, u64),
    has_ended: bool,
}

impl Checker {
    pub fn new(round: Round) -> Self {
        Self {
            round,
            next: Default::default(),
            next_line: 0,
            kept: 0,
            kept_in_dump: 0,
            counts: (0, 0),
            has_ended: false,
        }
    }

    pub fn sample(
        &mut self,
        cpu: usize,
        identity: usize,
        pc: usize,
        callers: impl Iterator<Item = usize>,
        count: u64,
    ) {
        let is_whole =
            pc == source::pc(cpu, identity) && callers.eq(source::callers(cpu, identity));
        assert!(is_whole, "a torn sample: {identity} of CPU {cpu} in {:?}", self.round);
        if self.round.profiler != COUNTED {
            let next = &mut self.next[cpu][identity & 1];
            assert!(identity >= *next && count == 1, "a repeated sample: {identity} of CPU {cpu}");
            *next = identity + 1;
        }
        self.kept += count;
        self.kept_in_dump += count;
        CHECKED.fetch_add(count, Relaxed);
    }

    pub fn kept(&self) -> u64 {
        self.kept
    }

    /// Since the last `clear`, which starts a new dump.
    pub fn kept_in_dump(&self) -> u64 {
        self.kept_in_dump
    }

    /// Taken and lost, as the dump says at its end.
    pub fn counts(&self) -> (u64, u64) {
        assert!(self.has_ended, "the dump has no end");
        self.counts
    }

    fn record(&mut self, record: Record) {
        match record {
            Record::Sample(sample) => {
                let (head, callers) =
                    (sample.head, sample.callers.iter().map(|&caller| caller as usize));
                self.sample(
                    head.cpu as usize,
                    head.thread.unwrap() as usize,
                    head.pc as usize,
                    callers,
                    head.count,
                );
            }
            Record::Counts(counts) => self.counts = (counts.taken, counts.lost.iter().sum()),
            Record::End(_) => self.has_ended = true,
            _ => {}
        }
    }
}

impl fmt::Write for Checker {
    /// No stack here is longer than a line, so lines come whole.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (_, line) in lines(text.as_bytes()) {
            let line = line.expect("a damaged line");
            if line.sequence == 0 {
                (self.next_line, self.kept_in_dump) = (0, 0);
            }
            assert_eq!(line.sequence, self.next_line, "a line is missing");
            self.next_line += 1;
            line.records(|record| self.record(record)).expect("a malformed record");
        }
        Ok(())
    }
}
