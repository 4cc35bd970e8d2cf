//! Events, marks, frames, phases, labels and snapshots.

use tickprof::format::{Event, Flags, Frame, Mark, Name, Record};
use tickprof::{Config, Error, Loss, Phase, Profiler, Sample, Stamp, Store, ThreadId};

use crate::support::*;

fn event(code: u32, bytes: &[u8]) -> Record<'_> {
    Record::Event(Event { time: None, thread: None, code: code.into(), bytes: bytes.into() })
}

/// Which of an event, a mark, a frame and a snapshot of thread 1 get in.
fn noted(profiler: &Profiler) -> Vec<String> {
    profiler.clear().unwrap();
    let stamp = Stamp::new().thread(1);
    profiler.event(stamp, 0, &[]).unwrap();
    profiler.mark(stamp, "").unwrap();
    profiler.frame(stamp).unwrap();
    profiler.snapshot(Sample::new(1).thread(1), [2].as_slice()).unwrap();
    let dump = Dump::after(0, profiler);
    let kinds = dump.notes.iter().map(|note| note.split('(').next().unwrap());
    kinds.chain(dump.snapshots.iter().map(|_| "Snapshot")).map(String::from).collect()
}

#[test]
fn events_marks_and_frames_come_back_in_order_with_exact_times() {
    let profiler = profiler(64, Config::new().clock_hz(1_000_000_000));
    let bytes: Vec<u8> = (0..=255).collect();
    profiler.event(Stamp::new().time(u64::MAX).thread(0), u32::MAX, &bytes).unwrap();
    profiler.mark(Stamp::new().time(1), "größe\n@tp1.").unwrap();
    profiler.frame(Stamp::new().thread(9)).unwrap();
    let (time, thread) = (Some(u64::MAX), Some(0));
    let expected = [
        Record::Event(Event { time, thread, code: u32::MAX.into(), bytes: bytes.into() }),
        Record::Mark(Mark {
            time: Some(1), thread: None, text: "größe\n@tp1.".as_bytes().into()
        }),
        Record::Frame(Frame { time: None, thread: Some(9) }),
    ];
    assert_eq!(Dump::after(0, profiler).notes, shown(expected));
}

#[test]
fn a_pause_drops_events_but_a_paused_thread_still_marks_frames() {
    let profiler = profiler(64, Config::new());
    assert_eq!(noted(profiler), ["Event", "Mark", "Frame", "Snapshot"]);
    profiler.pause();
    assert_eq!(noted(profiler), ["Snapshot"]);
    profiler.resume().unwrap();
    profiler.pause_thread(ThreadId(1)).unwrap();
    assert_eq!(noted(profiler), ["Frame", "Snapshot"]);
    profiler.hide_thread(ThreadId(1), true).unwrap();
    assert_eq!(noted(profiler), [""; 0]);
}

#[test]
fn a_full_queue_refuses_and_counts_and_samples_never_overwrite_it() {
    let profiler = profiler(64, Config::new());
    let accepted = (0..).take_while(|&code| profiler.event(Stamp::new(), code, b"x").is_ok());
    let accepted: Vec<_> = accepted.map(|code| event(code, b"x")).collect();
    assert_eq!(profiler.event(Stamp::new(), 0, b"xx"), Err(Error::QueueFull));
    record_pcs(profiler, 0..20_000);

    let dump = Dump::finished_after(20_000, profiler, String::new());
    assert!(accepted.len() > 100);
    assert_eq!((dump.notes, dump.status.events_refused), (shown(accepted), 2));
    assert_eq!(profiler.frame(Stamp::new()), Ok(()));
}

#[test]
fn an_event_larger_than_the_queue_is_refused_and_blocks_nothing() {
    let profiler = profiler(64, Config::new());
    assert_eq!(profiler.event(Stamp::new(), 1, &[0; 100_000]), Err(Error::QueueFull));
    profiler.event(Stamp::new(), 2, &[]).unwrap();
    assert_eq!(Dump::after(0, profiler).notes, shown([event(2, &[])]));
}

#[test]
fn events_of_every_length_go_round_the_queue() {
    let profiler = profiler(64, Config::new().events_kib(8));
    let (mut text, bytes) = (String::new(), [0xc3; 1200]);
    for length in 0..1200 {
        profiler.event(Stamp::new(), length as u32, &bytes[..length]).unwrap();
        if length % 3 == 0 {
            profiler.drain(&mut text).unwrap();
        }
    }
    let expected = (0..1200).map(|length| event(length as u32, &bytes[..length]));
    assert!(Dump::finished_after(0, profiler, text).notes == shown(expected));
}

#[test]
fn samples_in_a_phase_are_flagged_or_dropped_and_counted() {
    for store in [Store::Ring, Store::Counted] {
        let profiler = profiler(64, Config::new().store(store));
        let (gc, jit) = (profiler.name("gc").unwrap(), profiler.name("jit").unwrap());
        assert_eq!(profiler.set_phase(Some(Phase::flagged(gc))), None);
        profiler.record(Sample::new(1));
        let outer = profiler.set_phase(Some(Phase::dropped(jit)));
        record_interrupted(profiler, 2, || panic!("a dropped sample is not walked"));
        profiler.record(Sample::new(3).phase(Some(Phase::flagged(jit))));
        assert_eq!(profiler.set_phase(outer), Some(Phase::dropped(jit)));
        profiler.record(Sample::new(4));
        profiler.set_phase(None);
        profiler.record(Sample::new(5));

        let dump = Dump::after(5, profiler);
        let phases: Vec<_> = dump.samples.iter().map(|s| (s.head.pc, s.head.phase)).collect();
        assert_eq!(phases, [(1, 1), (3, 2), (4, 1), (5, 0)]);
        assert_eq!(dump.lost_to(Loss::Phase), 1);
    }
}

#[test]
fn a_thread_s_own_phase_drops_its_samples_too() {
    let profiler = profiler(64, Config::new());
    let phase = Phase::dropped(profiler.name("gc").unwrap());
    profiler.record(Sample::new(1).phase(Some(phase)));
    let dump = Dump::after(1, profiler);
    assert_eq!((dump.pcs(), dump.lost_to(Loss::Phase)), (vec![], 1));
}

#[test]
fn a_label_s_text_is_in_every_dump() {
    let profiler = profiler(64, Config::new());
    let label = profiler.name("GET /").unwrap();
    let name = shown([Record::Name(Name { id: label.to_raw() as u64, text: b"GET /".into() })]);
    for _ in 0..2 {
        profiler.record(Sample::new(1).label(Some(label)));
        let dump = Dump::finished_after(1, profiler, String::new());
        assert_eq!((dump.samples[0].head.label, &dump.notes[0]), (label.to_raw() as u64, &name[0]));
    }
}

#[test]
fn a_snapshot_works_while_stopped_and_counts_for_no_time() {
    let profiler = profiler(64, Config::new());
    profiler.stop();
    profiler.snapshot(Sample::new(1).thread(7).time(5), callers_of(1, 100).as_slice()).unwrap();
    let dump = Dump::after(0, profiler);
    let [Stack { head, callers }] = dump.snapshots.try_into().unwrap();
    assert_eq!((head.pc, head.thread, head.time, head.count), (1, Some(7), Some(5), 1));
    assert_eq!((head.flags, callers), (Flags::TRUNCATED, callers_of(1, 63)));
}
