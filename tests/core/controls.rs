//! Setting up, starting, stopping, pausing and filtering.

use tickprof::format::State;
use tickprof::{Config, Error, Loss, Profiler, Sample, Store, ThreadId, WhenFull};

use crate::support::*;

/// Which of the threads 0 to 3 get a sample in.
fn sampled_threads(profiler: &Profiler) -> Vec<usize> {
    profiler.clear().unwrap();
    (0..4).for_each(|thread| profiler.record(Sample::new(thread).thread(thread)));
    Dump::of(profiler).pcs()
}

#[test]
fn a_second_init_is_an_error_and_changes_nothing() {
    let profiler = profiler(64, Config::new().rate(10));
    profiler.record(Sample::new(1));
    assert_eq!(profiler.init(Config::new().rate(20)), Err(Error::AlreadyInitialized));
    assert_eq!((profiler.status().rate(), Dump::after(1, profiler).pcs()), (10, vec![1]));
}

#[test]
fn a_bad_setting_is_named_and_leaves_the_memory_untouched() {
    let new = Config::new();
    for (config, message) in [
        (new.cpus(0), "cpus must be from 1 to 4096"),
        (new.cpus(usize::MAX), "cpus must be from 1 to 4096"),
        (new.depth(0), "depth must be from 1 to 2048"),
        (new.depth(2049), "depth must be from 1 to 2048"),
        (new.rate(1_000_000_000), "rate must be from 0 to 1000000"),
        (new.stop_after(0), "stop_after must be from 1 to"),
        (new.events_kib(usize::MAX), "events_kib must be from 0 to 1048576"),
        (new.build_id(&[0; 33]), "the length of build_id must be from 0 to 32"),
        (new.cpus(64), "the profiler has too little memory"),
        (new.cpus(4096).depth(2048).allocation_interval(1).store(Store::Counted), "too little"),
    ] {
        let mut memory = Buffer::new(64);
        let error = memory.untouched().init(config).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        assert!(memory.bytes().iter().all(|&byte| byte == 0));
    }
}

#[test]
fn the_memory_that_an_error_asks_for_is_just_enough() {
    for store in [Store::Ring, Store::Counted] {
        for (cpus, depth) in [(8, 64), (3, 2048), (100, 1)] {
            let config = Config::new().cpus(cpus).depth(depth).store(store);
            let Err(Error::TooLittleMemory { needed_kib, .. }) = untouched(20).init(config) else {
                panic!("20 KiB were enough");
            };
            assert!(untouched(needed_kib - 1).init(config).is_err());
            let profiler = profiler(needed_kib, config);
            profiler.record_stack(Sample::new(1).cpu(cpus - 1), [2; 3000].as_slice());
            assert_eq!(Dump::after(1, profiler).samples[0].callers.len(), depth - 1);
        }
    }
    assert!(matches!(Profiler::in_memory(&mut []), Err(Error::TooLittleMemory { .. })));
}

#[test]
fn stopping_keeps_the_samples_and_starting_adds_to_them() {
    let profiler = profiler(64, Config::new());
    profiler.record(Sample::new(1));
    profiler.stop();
    profiler.record(Sample::new(2));
    assert!(!profiler.is_running() && !profiler.status().is_paused() && !profiler.just_finished());
    assert_eq!(Dump::after(1, profiler).status.state, State::Stopped);

    (0..2).for_each(|_| profiler.start().unwrap());
    profiler.record(Sample::new(3));
    let dump = Dump::after(2, profiler);
    assert_eq!(dump.pcs(), [1, 3]);
    assert_eq!((dump.status.state, dump.status.interruptions), (State::Running, 1));
}

#[test]
fn pauses_nest_and_outlast_a_restart() {
    let profiler = profiler(64, Config::new().paused(true));
    profiler.pause();
    profiler.stop();
    profiler.start().unwrap();
    for _ in 0..2 {
        assert!(profiler.status().is_paused() && sampled_threads(profiler).is_empty());
        assert_eq!(Dump::after(0, profiler).status.state, State::Paused);
        profiler.resume().unwrap();
    }
    assert_eq!(sampled_threads(profiler), [0, 1, 2, 3]);
    assert_eq!(profiler.resume(), Err(Error::NotPaused));

    profiler.pause();
    profiler.stop();
    profiler.resume().unwrap();
    assert!(!profiler.is_running(), "resuming does not start");
}

#[test]
fn it_stops_after_a_number_of_samples_and_says_so_once() {
    for store in [Store::Ring, Store::Counted] {
        let profiler = profiler(128, Config::new().cpus(2).store(store).stop_after(10));
        for round in 1..=2 {
            for pc in 1..=15 {
                profiler.record_stack(Sample::new(pc).cpu(pc % 2), [7].as_slice());
                assert_eq!(profiler.just_finished(), pc == 10);
            }
            assert!(profiler.status().stopped_at_limit());
            let dump = Dump::after(10 * round, profiler);
            assert_eq!(dump.status.state, State::StoppedAtLimit);
            profiler.start().unwrap();
        }
    }
}

#[test]
fn a_limit_can_be_set_and_lifted_while_it_runs() {
    let profiler = profiler(64, Config::new());
    record_pcs(profiler, 0..5);
    profiler.stop_after(Some(3)).unwrap();
    record_pcs(profiler, 0..2);
    profiler.stop_after(None).unwrap();
    record_pcs(profiler, 0..5);
    profiler.stop_after(Some(1)).unwrap();
    profiler.record(Sample::new(1).cpu(9));
    record_pcs(profiler, 0..5);
    let status = profiler.status();
    assert_eq!((status.samples(), status.lost(), status.stopped_at_limit()), (12, 1, true));
}

#[test]
fn it_stops_when_full_says_so_and_goes_on_after_a_drain() {
    for store in [Store::Ring, Store::Counted] {
        let profiler = profiler(64, Config::new().store(store).when_full(WhenFull::Stop));
        let pcs = (0..10_000).take_while(|_| profiler.is_running());
        let offered = pcs.inspect(|&pc| profiler.record(Sample::new(pc))).count();
        record_pcs(profiler, 0..10);
        assert!(profiler.status().stopped_when_full() && profiler.just_finished());
        let dump = Dump::finished_after(offered, profiler, String::new());
        assert_eq!((dump.status.state, dump.lost_to(Loss::Full)), (State::StoppedFull, 1));
        assert!(dump.samples.len() > 400 && dump.pcs().into_iter().eq(0..dump.samples.len()));

        profiler.start().unwrap();
        record_pcs(profiler, 0..100);
        assert_eq!((profiler.is_running(), profiler.status().samples()), (true, 100));
    }
}

#[test]
fn fullness_rises_from_nothing_to_full() {
    for kib in [20, 64, 256] {
        let profiler = profiler(kib, Config::new().when_full(WhenFull::Stop));
        let mut seen = Vec::new();
        while profiler.is_running() {
            seen.push(profiler.status().percent_full());
            record_pcs(profiler, 0..3);
        }
        assert!(seen.is_sorted() && seen[0] == 0 && seen[seen.len() - 1] >= 99, "{seen:?}");
        assert!(seen[seen.len() / 2].abs_diff(50) <= 3);
        profiler.clear().unwrap();
        assert_eq!(profiler.status().percent_full(), 0);
    }
}

#[test]
fn the_capacity_can_be_lowered_and_raised() {
    let profiler = profiler(256, Config::new().when_full(WhenFull::Refuse));
    let most = profiler.status().max_capacity_kib();
    assert!((200..256).contains(&most) && profiler.status().capacity_kib() == most);
    let held_with = |kib| {
        profiler.set_capacity_kib(kib).unwrap();
        assert_eq!(profiler.status().capacity_kib(), kib);
        record_pcs(profiler, 0..20_000);
        profiler.status().samples()
    };
    let small = held_with(16);
    assert_eq!(held_with(64), 4 * small);
    for kib in [0, most + 1] {
        assert!(matches!(profiler.set_capacity_kib(kib), Err(Error::OutOfRange { .. })));
    }
}

#[test]
fn samples_after_a_change_of_rate_are_weighted() {
    let profiler = profiler(64, Config::new().rate(1000));
    for rate in [1000, 100, 7000, 1000] {
        profiler.set_rate(rate).unwrap();
        assert_eq!(profiler.status().rate(), rate);
        profiler.record(Sample::new(1));
    }
    let dump = Dump::after(4, profiler);
    let weights: Vec<u64> = dump.samples.iter().map(|sample| sample.head.weight).collect();
    assert_eq!((weights, dump.status.interruptions), (vec![0, 10_000, 143, 0], 3));
    assert_eq!(profiler.set_rate(0).unwrap_err().to_string(), "rate must be from 1 to 1000000");
}

#[test]
fn clearing_forgets_samples_events_and_counts_but_not_names() {
    let profiler = profiler(64, Config::new());
    profiler.name("kept").unwrap();
    profiler.mark(Default::default(), "gone").unwrap();
    record_pcs(profiler, 0..10_000);
    profiler.record(Sample::new(1).cpu(1));
    assert_eq!(profiler.clear(), Ok(10_001));
    let dump = Dump::after(0, profiler);
    assert!(profiler.is_running());
    assert!(!dump.notes.is_empty() && dump.notes.iter().all(|note| note.starts_with("Name")));
}

#[test]
fn a_thread_s_pauses_nest() {
    let profiler = profiler(64, Config::new());
    (0..2).for_each(|_| profiler.pause_thread(ThreadId(0)).unwrap());
    for _ in 0..2 {
        assert_eq!(sampled_threads(profiler), [1, 2, 3]);
        profiler.resume_thread(ThreadId(0)).unwrap();
    }
    assert_eq!(sampled_threads(profiler), [0, 1, 2, 3]);
    assert_eq!(profiler.resume_thread(ThreadId(0)), Err(Error::NotPaused));
}

#[test]
fn threads_can_be_hidden_and_chosen() {
    let profiler = profiler(64, Config::new());
    profiler.hide_thread(ThreadId(1), true).unwrap();
    assert_eq!(sampled_threads(profiler), [0, 2, 3]);
    [1, 2, 2].into_iter().for_each(|id| profiler.choose_thread(ThreadId(id), true).unwrap());
    assert_eq!(sampled_threads(profiler), [2]);
    profiler.hide_thread(ThreadId(1), false).unwrap();
    assert_eq!(sampled_threads(profiler), [1, 2]);
    profiler.choose_thread(ThreadId(2), false).unwrap();
    profiler.forget_thread(ThreadId(1)).unwrap();
    assert_eq!(sampled_threads(profiler), [0, 1, 2, 3]);
}

#[test]
fn a_full_table_of_threads_says_so_until_one_is_forgotten() {
    let profiler = profiler(64, Config::new());
    (100..228).for_each(|id| profiler.hide_thread(ThreadId(id), true).unwrap());
    assert_eq!(profiler.hide_thread(ThreadId(3), true), Err(Error::TooManyThreads));
    assert_eq!(sampled_threads(profiler), [0, 1, 2, 3]);
    profiler.forget_thread(ThreadId(227)).unwrap();
    profiler.hide_thread(ThreadId(3), true).unwrap();
    assert_eq!(sampled_threads(profiler), [0, 1, 2]);
}

#[test]
fn each_cpu_s_first_timed_sample_after_a_gap_says_so() {
    let profiler = profiler(64, Config::new().cpus(2).rate(1000).paused(true));
    let tick = |pc: usize| {
        for cpu in 0..2 {
            profiler.record(Sample::new(pc).cpu(cpu).time(pc as u64).thread(pc));
        }
    };
    let gaps: [&dyn Fn(); 5] = [
        &|| profiler.resume().unwrap(),
        &|| (profiler.pause(), profiler.resume().unwrap()).1,
        &|| (profiler.stop(), profiler.start().unwrap()).1,
        &|| profiler.set_rate(500).unwrap(),
        &|| (profiler.hide_thread(ThreadId(99), true).unwrap(), tick(99)).1,
    ];
    for (index, gap) in gaps.iter().enumerate() {
        gap();
        (0..3).for_each(|nth| tick(10 * index + nth));
        assert_eq!(profiler.resume(), Err(Error::NotPaused), "which is no gap");
    }
    let dump = Dump::after(30, profiler);
    let heads = dump.samples.iter().map(|sample| sample.head);
    let marked = heads.filter(|head| head.flags.contains(tickprof::format::Flags::AFTER_GAP));
    assert!(marked.map(|head| head.pc).eq([0, 10, 20, 30, 40].repeat(2)));
    assert_eq!((dump.samples.len(), dump.header.unwrap().marks_gaps), (30, 1));
}
