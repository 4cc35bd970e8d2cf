//! The ways of getting a profile out.

use core::fmt;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use kernel_stub::console::{self, Console};
use kernel_stub::memory::{PAGE, allocate_frame};
use kernel_stub::paging::{Access, AddressSpace};
use kernel_stub::profiling::{self, PROFILER, SAMPLER, timer_config};
use kernel_stub::timer::{self, Source};
use kernel_stub::{arch, options, println, thread};
use tickprof::{Config, StaticProfiler, WhenFull};

use crate::common::{MILLISECOND, counted_tick, rounds_while, sleep, ticks};

/// JOS's set-up: a profiler thread, and 4,096 PCs at 100 Hz.
pub fn jos() {
    let start = arch::now();
    SAMPLER.init(Config::new().rate(100).depth(1).stop_after(4096)).unwrap();
    rounds_while(|| PROFILER.is_running());
    println!("milliseconds={}", (arch::now() - start) / MILLISECOND);
    PROFILER.dump_jos(&mut Console).unwrap();
    // Without the exit hook, which would add a dump of the usual kind.
    arch::power_off(true)
}

pub fn panic() {
    struct Broken;
    impl fmt::Display for Broken {
        fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
            panic!("with the console's lock held")
        }
    }
    PROFILER.init(timer_config()).unwrap();
    timer::start_sampling(Source::Timer, |frame| counted_tick(&PROFILER, frame));
    rounds_while(|| ticks() < 2500);
    arch::mask_interrupts();
    println!("ticks={} and half a line {Broken}", ticks());
}

/// A kernel that never exits: its timer's handler dumps once the profiler has stopped by itself.
pub fn after() {
    static DUMPED: AtomicBool = AtomicBool::new(false);
    PROFILER.init(timer_config().stop_after(options::number("samples").unwrap())).unwrap();
    timer::start_sampling(Source::Timer, |frame| {
        if PROFILER.just_finished() {
            PROFILER.dump(&mut Console).unwrap();
            DUMPED.store(true, Relaxed);
        }
        profiling::on_timer(&PROFILER, frame)
    });
    rounds_while(|| !DUMPED.load(Relaxed));
    sleep(100 * MILLISECOND);
    println!("the kernel runs on");
    rounds_while(|| true);
}

/// The timer's handler dumps on `p`, and `q` ends the run.
pub fn key() {
    static DUMPS: AtomicUsize = AtomicUsize::new(0);
    static QUIT: AtomicBool = AtomicBool::new(false);
    // However long the keys take to come, the dumps stay short.
    PROFILER.init(timer_config()).and_then(|()| PROFILER.set_capacity_kib(512)).unwrap();
    timer::start_sampling(Source::Timer, |frame| {
        match console::key() {
            Some(b'p') => {
                PROFILER.dump(&mut Console).unwrap();
                let dump = DUMPS.fetch_add(1, Relaxed) + 1;
                println!("ticks_at_dump_{dump}={} and dump {dump} is out", ticks());
            }
            Some(b'q') => QUIT.store(true, Relaxed),
            _ => {}
        }
        counted_tick(&PROFILER, frame)
    });
    rounds_while(|| ticks() < 2500);
    println!("press p for a profile");
    rounds_while(|| !QUIT.load(Relaxed));
}

/// Work with rests between, in which the idle loop drains a small ring.
pub fn drain() {
    const BYTE_LIMIT: usize = 512;
    static SMALL: StaticProfiler<64> = StaticProfiler::new();
    static LARGEST: AtomicUsize = AtomicUsize::new(0);
    SMALL.init(timer_config().when_full(WhenFull::Refuse)).unwrap();
    timer::start_sampling(Source::Timer, |frame| counted_tick(&SMALL, frame));
    thread::when_idle(|| {
        _ = LARGEST.fetch_max(SMALL.drain_some(&mut Console, BYTE_LIMIT).unwrap(), Relaxed)
    });
    rounds_while(|| {
        sleep(10 * MILLISECOND);
        ticks() < 9000
    });
    SMALL.stop();
    // The idle thread may have been preempted in a drain. It needs the CPU to end that.
    while SMALL.finish(&mut Console).is_err() {
        sleep(MILLISECOND);
    }
    let (ring, largest) = (size_of_val(&SMALL), LARGEST.load(Relaxed));
    println!("ticks={} ring_bytes={ring} byte_limit={BYTE_LIMIT} largest_drain={largest}", ticks());
}

/// Dies without a dump, by `how=hang` or `how=reset`. It needs `base=`, which maps page by page.
pub fn crash() {
    scatter_the_profiler();
    PROFILER.init(timer_config()).unwrap();
    timer::start_sampling(Source::Timer, |frame| counted_tick(&PROFILER, frame));
    rounds_while(|| ticks() < 2500);
    arch::mask_interrupts();
    println!("ticks={} are my last words", ticks());
    if options::text("how") == Some("reset") {
        probes::reset();
    }
    loop {
        arch::halt();
    }
}

/// Moves the profiler's pages, which are still zero, to frames in no order and with gaps between.
fn scatter_the_profiler() {
    const STRIDE: usize = 389;
    let (start, pages) = ((&raw const PROFILER).addr(), size_of_val(&PROFILER) / PAGE);
    assert!(!pages.is_multiple_of(STRIDE), "the stride must reach every page");
    for turn in 1..=pages {
        let page = start + turn * STRIDE % pages * PAGE;
        // SAFETY: the frame is new, and all zero as the page is.
        unsafe { AddressSpace::kernel().map(page, allocate_frame(), Access::Kernel) };
        allocate_frame();
    }
}
