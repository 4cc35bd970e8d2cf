//! Setting up and control calls under loom.

use std::boxed::Box;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

use crate::sampler::Job;
use crate::store::PAGE;
use crate::word::{Word, explore};
use crate::{Config, Error, Profiler, Sample, Task, ThreadId};

/// Runs `model` on a profiler that has not been initialized. It must join every thread that it starts.
pub(crate) fn with_profiler(model: impl FnOnce(&'static Profiler)) {
    let memory: *mut [Word] = Box::into_raw((0..6 * PAGE).map(|_| Word::new(0)).collect());
    // SAFETY: that is six pages of zeros, which are freed only after their last use.
    model(unsafe { Profiler::from_words(&*memory) });
    // SAFETY: it came from a box, and the other threads that had it have ended.
    drop(unsafe { Box::from_raw(memory) });
}

/// Runs `observe` on another thread while this one runs `change`. Both come after `prepare`.
fn race(prepare: fn(&Profiler), change: fn(&Profiler), observe: fn(&Profiler)) {
    explore(2, move || {
        with_profiler(|profiler| {
            prepare(profiler);
            let observer = thread::spawn(move || observe(profiler));
            change(profiler);
            observer.join().unwrap();
        });
    });
}

fn init(profiler: &Profiler) {
    profiler.init(Config::new()).unwrap();
}

#[test]
fn a_sample_that_races_init_is_ignored_or_kept() {
    race(
        |_| {},
        init,
        |profiler| {
            profiler.record(Sample::new(1));
            let losses = profiler.cpu_store_numbered(0).map(|(.., store)| store.lost());
            assert!(losses.into_iter().flatten().all(|lost| lost.get() == 0));
        },
    );
}

#[test]
fn a_name_that_races_init_is_too_early_or_kept() {
    race(
        |_| {},
        init,
        |profiler| {
            assert!(matches!(profiler.name("a"), Ok(_) | Err(Error::NotInitialized)));
        },
    );
}

#[test]
fn an_init_comes_after_one_that_failed() {
    explore(2, || {
        with_profiler(|profiler| {
            // Loom reports two accesses to this that nothing orders.
            let hook = Arc::new(UnsafeCell::new(()));
            let fail = move || {
                let prepare = || hook.with_mut(|_| Err(Error::Busy));
                profiler.init_with(&Config::new(), prepare).unwrap_err();
            };
            let other = thread::spawn(fail.clone());
            fail();
            other.join().unwrap();
        });
    });
}

fn init_for_one_sample(profiler: &Profiler) {
    profiler.init(Config::new().stop_after(1)).unwrap();
}

fn record(profiler: &Profiler) {
    profiler.record(Sample::new(1));
}

#[test]
fn whoever_is_told_that_it_has_finished_sees_the_last_sample() {
    race(init_for_one_sample, record, |profiler| {
        let (.., store) = profiler.cpu_store_numbered(0).unwrap();
        assert!(!profiler.just_finished() || store.pending() == 1);
    });
}

#[test]
fn a_stop_is_seen_with_its_reason() {
    race(init_for_one_sample, record, |profiler| {
        assert_ne!(profiler.state(), crate::format::State::Stopped);
    });
}

#[test]
fn a_waker_is_called_with_its_own_argument() {
    struct Check;
    impl Job<u8> for Check {
        fn run(subject: &'static u8) {
            assert_eq!(*subject, 7);
        }
    }
    race(
        |_| {},
        |profiler| profiler.set_waker(Task::new::<_, Check>(&7)),
        Profiler::wake_profiler_thread,
    );
}

#[test]
fn hiding_one_thread_never_hides_another() {
    race(
        |_| {},
        |profiler| profiler.hide_thread(ThreadId(1), true).unwrap(),
        |profiler| assert!(profiler.wants_samples_of(ThreadId(0))),
    );
}

#[test]
fn of_two_threads_that_are_hidden_at_once_each_is_hidden_or_refused() {
    explore(2, || {
        with_profiler(|profiler| {
            let hide = move |id| profiler.hide_thread(ThreadId(id), true).is_ok();
            let other = thread::spawn(move || hide(1));
            for (id, is_hidden) in [(2, hide(2)), (1, other.join().unwrap())] {
                assert_eq!(profiler.wants_samples_of(ThreadId(id)), !is_hidden);
            }
        });
    });
}
