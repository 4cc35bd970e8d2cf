//! The handshake and the profiler thread under loom, which reports a lost wake-up as a deadlock.

use core::sync::atomic::Ordering::Relaxed;
use std::boxed::Box;
use std::vec::Vec;

use loom::sync::{Arc, Condvar, Mutex};
use loom::thread::{self, JoinHandle};

use super::mailbox::{Lost, Mailbox, Request};
use super::thread::WakeSignal;
use crate::profiler::models::with_profiler;
use crate::word::{AtomicU32, Word, explore};
use crate::{Config, Nanos, Sample, Sampler, Sys, SysError, Task, ThreadId};

const TARGET: ThreadId = ThreadId(1);

/// A system whose clock runs as far as the first deadline, and then stands still.
#[derive(Default)]
struct Model {
    futex: Mutex<()>,
    woken: Condvar,
    signalled: Mutex<bool>,
    delivered: Condvar,
    // Only the model's own bookkeeping is hidden from loom.
    now: std::sync::Mutex<Option<Nanos>>,
    thread: std::sync::Mutex<Option<JoinHandle<()>>>,
}

impl Sys for Model {
    fn now(&self) -> Nanos {
        self.now.lock().unwrap().unwrap_or_default()
    }

    fn current_thread(&self) -> ThreadId {
        TARGET
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        if deadline.is_some() && self.now.lock().unwrap().is_none() {
            *self.now.lock().unwrap() = deadline;
            return;
        }
        let futex = self.futex.lock().unwrap();
        if word.load(Relaxed) == expected {
            drop(self.woken.wait(futex));
        }
    }

    fn wake(&self, _: &AtomicU32) {
        let _futex = self.futex.lock().unwrap();
        self.woken.notify_all();
    }

    fn signal(&self, _: ThreadId) -> Result<(), SysError> {
        *self.signalled.lock().unwrap() = true;
        self.delivered.notify_all();
        Ok(())
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        let thread = thread::spawn(move || task.run());
        *self.thread.lock().unwrap() = Some(thread);
        Ok(())
    }
}

/// Runs `scenario` beside a profiler thread, shuts that down, and checks that every tick was counted.
fn with_sampler(config: Config<'_>, scenario: impl FnOnce(&'static Sampler<Model, 1>)) {
    with_profiler(|profiler| {
        let sampler = &*Box::leak(Box::new(Sampler::new(Model::default(), profiler, |_| {})));
        sampler.init(config).unwrap();
        scenario(sampler);
        sampler.shut_down();
        let thread = sampler.sys.thread.lock().unwrap().take();
        thread.unwrap().join().unwrap();
        assert_eq!(profiler.status().taken(), profiler.header().ticks.get() as u64);
    });
}

#[test]
fn a_resume_wakes_the_profiler_thread_and_its_signal_is_answered() {
    explore(2, || {
        with_sampler(Config::new().paused(true), |sampler| {
            sampler.profiler.resume().unwrap();
            let mut signalled = sampler.sys.signalled.lock().unwrap();
            while !*signalled {
                signalled = sampler.sys.delivered.wait(signalled).unwrap();
            }
            drop(signalled);
            sampler.post(Sample::new(1), [].as_slice());
            assert_eq!(sampler.profiler.status().samples(), 1);
        });
    });
}

#[test]
fn a_tick_that_races_a_stop_and_a_post_is_kept_or_lost_once() {
    explore(2, || {
        with_sampler(Config::new(), |sampler| {
            let target = thread::spawn(|| sampler.post(Sample::new(1), [].as_slice()));
            sampler.profiler.stop();
            target.join().unwrap();
        });
    });
}

#[test]
fn a_request_is_answered_or_lost_and_an_answer_is_seen_whole() {
    explore(4, || {
        let shared = Arc::new((Mailbox::new(), Word::new(0)));
        let target = shared.clone();
        let target = thread::spawn(move || {
            let (mailbox, answered) = &*target;
            for _ in 0..2 {
                if let Some(claim) = mailbox.claim() {
                    answered.add_unshared(claim.request.ticks);
                }
            }
        });
        let ((mailbox, answered), sys) = (&*shared, Model::default());
        let mut lost = Vec::new();
        for (asked, now) in [(1, Nanos(0)), (2, Nanos(2_000_000_000))] {
            lost.extend(mailbox.ask(&sys, TARGET, now, Request::TICK).err());
            match mailbox.collect(now) {
                Ok(false) => assert_eq!(answered.get() + total(&lost), asked),
                other => lost.extend(other.err()),
            }
        }
        let withdrawn = mailbox.withdraw_ticks();
        target.join().unwrap();
        assert_eq!(answered.get() + total(&lost) + withdrawn, 2);
    });
}

#[test]
fn a_request_from_another_thread_is_not_timed_from_an_earlier_one() {
    const NOW: Nanos = Nanos(2_000_000_000);
    explore(2, || {
        let mailbox = Arc::new(Mailbox::new());
        let asker = mailbox.clone();
        let collector = thread::spawn(move || mailbox.collect(NOW));
        asker.ask(&Model::default(), TARGET, NOW, Request::SNAPSHOT).unwrap();
        collector.join().unwrap().unwrap();
    });
}

#[test]
fn whoever_sees_a_notification_sees_what_it_is_about() {
    explore(2, || {
        let shared = Arc::new((WakeSignal::new(), Word::new(0)));
        let sleeper = shared.clone();
        let sleeper = thread::spawn(move || sleeper.0.count() == 0 || sleeper.1.get() == 1);
        shared.1.set(1);
        shared.0.notify(&Model::default());
        assert!(sleeper.join().unwrap());
    });
}

#[test]
fn a_target_that_is_seen_watched_has_its_thread() {
    explore(2, || {
        with_profiler(|profiler| {
            let sampler = Arc::new(Sampler::<_, 1>::new(Model::default(), profiler, |_| {}));
            let other = sampler.clone();
            let watched = thread::spawn(move || other.targets[0].watched());
            sampler.watch(TARGET).unwrap();
            assert!(watched.join().unwrap().is_none_or(|thread| thread == TARGET));
        });
    });
}

fn total(lost: &[Lost]) -> usize {
    lost.iter().map(|lost| lost.1).sum()
}
