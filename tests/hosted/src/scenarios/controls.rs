//! Programs that control their profiler.

use std::fs::File;
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use tickprof::hosted::{self, Builder, Error};
use tickprof::{Loss, Store, WhenFull};

use super::hazards::beside;
use super::{Outcome, scenarios};
use crate::work::{
    burn, join, make_this_thread_known, named, print_micros, spinners, timed, until_stopped,
};

scenarios!(
    pauses,
    in_memory,
    changed_rate,
    thread_filters,
    stuck_threads,
    counted_while_taken,
    labeled_tasks
);
spinners!(
    searching,
    uploading,
    between_polls,
    unwanted,
    wanted,
    cleared,
    slow_rate,
    fast_rate,
    busy
);

fn pauses(_: &[String]) -> Outcome {
    Builder::new().paused(true).init()?;
    assert!(hosted::status()?.is_paused());
    burn(100, unwanted);
    hosted::resume()?;
    burn(300, cleared);
    hosted::mark("cleared");
    hosted::flush()?;
    hosted::clear()?;
    hosted::pause()?;
    hosted::pause()?;
    hosted::resume()?;
    hosted::mark("unwanted");
    burn(100, unwanted);
    hosted::resume()?;
    assert!(matches!(hosted::resume(), Err(Error::Profiler(tickprof::Error::NotPaused))));
    assert!(matches!(hosted::read(|_| {}), Err(Error::NotInMemory)));
    let mut time = Duration::ZERO;
    timed(&mut time, || burn(400, wanted));
    hosted::mark("wanted");
    hosted::stop()?;
    burn(300, unwanted);
    hosted::start()?;
    timed(&mut time, || burn(400, wanted));
    print_micros("wanted", time);
    Ok(())
}

fn in_memory(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).in_memory_kib(1024).when_full(WhenFull::Stop).init()?;
    assert_eq!(hosted::status()?.max_capacity_kib(), 1024);
    hosted::set_capacity_kib(64)?;
    until_stopped(|| busy(100_000));
    thread::sleep(Duration::from_millis(100));
    let full = hosted::status()?;
    assert!(
        full.stopped_when_full() && full.percent_full() > 90 && full.lost_to(Loss::Full) > 0,
        "{full:?}"
    );
    assert_eq!(full.capacity_kib(), 64);
    let (mut samples, mut own) = (0, 0);
    hosted::read(|sample| {
        samples += sample.count();
        own += u64::from(
            sample.thread() == Some(hosted::current_thread()) && sample.callers().len() > 2,
        );
    })?;
    assert!(samples == full.samples() && own > samples * 9 / 10, "{samples} and {own} of {full:?}");
    hosted::dump(File::create("first.tickprof")?)?;
    hosted::dump(File::create("second.tickprof")?)?;
    println!("samples={samples}");

    hosted::clear()?;
    assert_eq!(hosted::status()?.taken(), 0);
    hosted::set_capacity_kib(1024)?;
    hosted::stop_after(Some(123))?;
    hosted::start()?;
    until_stopped(|| wanted(100_000));
    assert!(hosted::status()?.stopped_at_limit());
    Ok(())
}

fn changed_rate(_: &[String]) -> Outcome {
    Builder::new().rate(100).init()?;
    assert!(hosted::set_rate(0).is_err());
    let mut times = [Duration::ZERO; 2];
    timed(&mut times[0], || burn(1500, slow_rate));
    let before = hosted::status()?.taken();
    hosted::set_rate(2000)?;
    timed(&mut times[1], || burn(1500, fast_rate));
    println!("slow_samples={before}\nfast_samples={}", hosted::status()?.taken() - before);
    print_micros("slow_rate", times[0]);
    print_micros("fast_rate", times[1]);
    Ok(())
}

fn thread_filters(_: &[String]) -> Outcome {
    tickprof::init()?;
    let run = |name: &'static str,
               prepare: fn(tickprof::ThreadId) -> Result<(), Error>,
               spinner: fn(u64)| {
        named(name, move || {
            prepare(hosted::current_thread()).expect("there is room for the thread");
            hosted::mark(name);
            hosted::frame();
            make_this_thread_known();
            burn(300, spinner);
        })
    };
    let paused = run("paused", hosted::pause_thread, unwanted);
    let hidden = run("hidden", |thread| hosted::hide_thread(thread, true), unwanted);
    [paused, hidden, run("plain", |_| Ok(()), wanted)].into_iter().for_each(join);
    hosted::choose_thread(hosted::current_thread(), true)?;
    let other = run("other", |_| Ok(()), unwanted);
    burn(300, busy);
    join(other);
    Ok(())
}

fn stuck_threads(_: &[String]) -> Outcome {
    #[inline(never)]
    fn stuck_here(ready: &mpsc::Sender<()>, release: &mpsc::Receiver<()>) {
        ready.send(()).expect("main is listening");
        std::hint::black_box(release.recv().is_ok());
    }
    Builder::new().paused(true).init()?;
    let ((ready, is_ready), (release, is_released)) = (mpsc::channel(), mpsc::channel());
    let stuck = named("stuck", move || stuck_here(&ready, &is_released));
    is_ready.recv()?;
    let stacks = hosted::snapshot()?;
    assert!(
        stacks
            .iter()
            .any(|stack| stack.thread() == hosted::current_thread() && stack.frames().len() > 2),
        "{stacks:?}"
    );
    assert!(
        stacks.iter().any(|stack| stack.name() == "stuck" && stack.frames().len() > 2),
        "{stacks:?}"
    );
    release.send(())?;
    join(stuck);
    Ok(())
}

fn counted_while_taken(_: &[String]) -> Outcome {
    Builder::new().store(Store::Counted).rate(10_000).stop_after(1000).init()?;
    let take = || {
        hosted::flush().expect("the file can be written");
        thread::sleep(Duration::from_millis(5));
    };
    beside(&[&take], || until_stopped(|| busy(100_000)));
    Ok(())
}

/// Two tasks take turns, and each poll is on another thread.
fn labeled_tasks(_: &[String]) -> Outcome {
    type Task = Pin<Box<dyn Future<Output = ()> + Send>>;
    let task = |name, spinner: fn(u64)| -> Task {
        let work = std::future::poll_fn(move |_| {
            burn(100, spinner);
            Poll::Pending
        });
        Box::pin(hosted::labeled(hosted::name(name), work))
    };
    tickprof::init()?;
    let mut tasks = [task("search", searching), task("upload", uploading)];
    for _ in 0..2 {
        tasks = join(named("executor", move || {
            for task in &mut tasks {
                assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
                burn(50, between_polls);
            }
            tasks
        }));
    }
    Ok(())
}
