//! Real threads that record, dump, drain and control at once. Only invariants are asserted.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use tickprof::{Config, Loss, Profiler, Sample, Stamp, Store, WhenFull};

use crate::support::*;

const WRITERS: usize = 3;
const EACH: usize = 20_000;

/// Runs `write` on each of the writers, and `read` until they are done.
fn race(write: impl Fn(usize) + Sync, mut read: impl FnMut()) {
    thread::scope(|scope| {
        let write = &write;
        let writers: Vec<_> = (0..WRITERS).map(|id| scope.spawn(move || write(id))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            read();
        }
    });
}

fn record(profiler: &Profiler, cpu: usize, pc: usize) {
    profiler.record_stack(Sample::new(pc).cpu(cpu), callers_of(pc, pc % 9).as_slice());
    if pc.is_multiple_of(128) {
        thread::yield_now();
    }
}

fn assert_none_torn(dump: &Dump) {
    for Stack { head, callers } in &dump.samples {
        assert_eq!(*callers, callers_of(head.pc as usize, head.pc as usize % 9));
    }
}

#[test]
fn rings_are_drained_and_dumped_while_they_are_written() {
    for when_full in [WhenFull::Overwrite, WhenFull::Refuse] {
        let profiler = profiler(64, Config::new().cpus(2).when_full(when_full));
        let mut text = String::new();
        race(
            |writer| {
                (0..EACH).for_each(|index| record(profiler, writer % 2, writer * EACH + index))
            },
            || {
                profiler.drain_some(&mut text, 3000).unwrap();
                assert_none_torn(&Dump::of(profiler));
            },
        );
        let dump = Dump::finished_after(WRITERS * EACH, profiler, text);
        assert_none_torn(&dump);
        let mut pcs = dump.pcs();
        pcs.sort_unstable();
        assert!(pcs.is_sorted_by(|a, b| a < b), "a sample came twice");
    }
}

#[test]
fn tables_are_taken_while_they_are_written_and_every_sample_counts_once() {
    let profiler = profiler(256, Config::new().cpus(WRITERS).store(Store::Counted));
    let mut text = String::new();
    race(
        |cpu| (0..EACH).for_each(|index| record(profiler, cpu, index % 50)),
        || {
            profiler.drain(&mut text).unwrap();
            assert_none_torn(&Dump::of(profiler));
        },
    );
    let dump = Dump::finished_after(WRITERS * EACH, profiler, text);
    assert_none_torn(&dump);
    (0..50).for_each(|pc| assert_eq!(dump.count_at(pc), (WRITERS * EACH / 50) as u64));
}

#[test]
fn events_from_many_threads_are_each_kept_once_or_refused() {
    let profiler = profiler(64, Config::new());
    let (accepted, mut text) = (AtomicUsize::new(0), String::new());
    race(
        |writer| {
            for index in 0..EACH {
                let code = (writer * EACH + index) as u32;
                match profiler.event(Stamp::new(), code, &code.to_le_bytes()[..index % 5]) {
                    Ok(()) => _ = accepted.fetch_add(1, Relaxed),
                    Err(_) => thread::yield_now(),
                }
            }
        },
        || _ = profiler.drain_some(&mut text, 4000).unwrap(),
    );
    let Dump { mut notes, status, .. } = Dump::finished_after(0, profiler, text);
    assert_eq!(notes.len() + status.events_refused as usize, WRITERS * EACH);
    notes.sort_unstable();
    notes.dedup();
    assert_eq!(notes.len(), accepted.into_inner());
}

#[test]
fn a_limit_is_exact_over_all_cpus() {
    let profiler = profiler(1024, Config::new().cpus(WRITERS).stop_after(5000));
    let mut told = 0;
    race(
        |cpu| (0..EACH).for_each(|pc| record(profiler, cpu, pc)),
        || told += usize::from(profiler.just_finished()),
    );
    told += usize::from(profiler.just_finished());
    assert_eq!((profiler.status().taken(), told), (5000, 1));
}

#[test]
fn clears_forget_exactly_what_they_say() {
    for store in [Store::Ring, Store::Counted] {
        let profiler = profiler(128, Config::new().cpus(2).store(store));
        let mut forgotten = 0;
        race(
            |writer| (0..EACH).for_each(|pc| record(profiler, writer % 2, pc)),
            || forgotten += profiler.clear().unwrap_or(0),
        );
        let dump = Dump::finished_after(WRITERS * EACH - forgotten, profiler, String::new());
        assert_eq!(dump.lost_to(Loss::UnknownCpu), 0);
    }
}
