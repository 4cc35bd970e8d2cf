//! Programs that get in the way of a sampling signal.

use std::ffi::{c_int, c_void};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::sync::Barrier;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, mem, ptr, thread};

use tickprof::hosted::{self, Builder};

use super::unix::{in_a_child, poll_in_full};
use super::{Outcome, scenarios, shares};
use crate::work::{
    burn, join, make_this_thread_known, named, print_micros, spinners, timed, until_stopped,
};

scenarios!(
    pinned_sleeper,
    blocks_signals,
    earlier_handler,
    later_handler,
    untouched_signals,
    short_polls,
    system_calls,
    foreign_stacks,
    asleep_while_stopped,
    forks_in_the_loader,
    awaits_signals,
    counts_on_descriptors,
    flushes_to_a_closed_pipe,
);
spinners!(
    busy,
    with_signals_blocked,
    after_the_handler,
    beside_the_one,
    beside_the_other,
    in_user_mode,
    on_coroutine,
    in_handler
);

fn pinned_sleeper(arguments: &[String]) -> Outcome {
    // SAFETY: zero is an empty set, and the call is told its size.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
    shares::sleeper(arguments)
}

fn blocks_signals(_: &[String]) -> Outcome {
    let block_all = || {
        // SAFETY: the set is valid to write, and then to read.
        unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
        }
    };
    tickprof::init()?;
    for _ in 0..2 {
        let other = named("blocking", move || {
            block_all();
            // Time before a thread is found is unsampled, not lost.
            make_this_thread_known();
            burn(800, with_signals_blocked);
        });
        burn(800, beside_the_one);
        join(other);
        let other = named("hearing", || burn(800, busy));
        burn(800, beside_the_other);
        join(other);
    }
    Ok(())
}

static HANDLED: AtomicU32 = AtomicU32::new(0);

pub fn set_handler(signal: c_int, handler: extern "C" fn(c_int), flags: c_int) {
    // SAFETY: zero is a valid action, and the handler has the plain form.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, flags);
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}

extern "C" fn count(_: c_int) {
    HANDLED.fetch_add(1, SeqCst);
}

fn earlier_handler(arguments: &[String]) -> Outcome {
    let signal = arguments[0].parse()?;
    set_handler(signal, count, 0);
    tickprof::init()?;
    // On a thread that is never signalled itself: two that are pending at once become one.
    let raiser = named("raiser", move || {
        for _ in 0..20 {
            // SAFETY: the signal has a handler.
            unsafe { libc::raise(signal) };
        }
    });
    burn(400, busy);
    join(raiser);
    println!("handled={}", HANDLED.load(SeqCst));
    Ok(())
}

fn later_handler(_: &[String]) -> Outcome {
    tickprof::init()?;
    burn(300, busy);
    set_handler(libc::SIGURG, count, 0);
    burn(500, busy);
    let so_far = HANDLED.load(SeqCst);
    burn(300, after_the_handler);
    // SAFETY: the signal has a handler.
    (0..20).for_each(|_| _ = unsafe { libc::raise(libc::SIGURG) });
    println!("handled_later={}", HANDLED.load(SeqCst) - so_far);
    Ok(())
}

fn untouched_signals(_: &[String]) -> Outcome {
    let handlers = || {
        // SAFETY: the action is valid to write.
        (1..32).map(|signal| unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            (signal, action.sa_sigaction)
        })
    };
    let before: Vec<_> = handlers().collect();
    tickprof::init()?;
    let changed: Vec<_> =
        handlers().filter(|handler| !before.contains(handler)).map(|(signal, _)| signal).collect();
    assert_eq!(changed, [libc::SIGURG]);
    Ok(())
}

fn short_polls(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).stop_after(600).init()?;
    let mut interruptions = 0;
    until_stopped(|| {
        busy(10_000_000);
        interruptions += poll_in_full(2);
    });
    println!("interruptions={interruptions}");
    Ok(())
}

fn system_calls(_: &[String]) -> Outcome {
    #[inline(never)]
    fn in_kernel_mode(zeros: &mut fs::File, buffer: &mut [u8]) {
        (0..200).for_each(|_| zeros.read_exact(buffer).expect("there are always zeros"));
    }
    let (mut zeros, mut buffer) = (fs::File::open("/dev/zero")?, vec![1; 1 << 20]);
    Builder::new().stop_after(2500).init()?;
    let mut times = [Duration::ZERO; 2];
    until_stopped(|| {
        timed(&mut times[0], || in_kernel_mode(&mut zeros, &mut buffer));
        timed(&mut times[1], || in_user_mode(5_000_000));
    });
    print_micros("in_kernel_mode", times[0]);
    print_micros("in_user_mode", times[1]);
    Ok(())
}

/// Runs `work` with a stack that has no readable page on either side.
fn with_stack(work: impl FnOnce(libc::stack_t)) {
    const GUARD: usize = 64 * 1024;
    const SIZE: usize = 64 * 1024;
    // SAFETY: the mapping is new, and is no longer in use when it is removed.
    unsafe {
        let all = libc::mmap(
            ptr::null_mut(),
            SIZE + 2 * GUARD,
            libc::PROT_NONE,
            libc::MAP_PRIVATE | libc::MAP_ANON,
            -1,
            0,
        );
        assert_eq!(
            libc::mprotect(all.byte_add(GUARD), SIZE, libc::PROT_READ | libc::PROT_WRITE),
            0
        );
        work(libc::stack_t { ss_sp: all.byte_add(GUARD), ss_flags: 0, ss_size: SIZE });
        libc::munmap(all, SIZE + 2 * GUARD);
    }
}

#[inline(never)]
fn raise_to_handler() {
    // SAFETY: the signal has a handler.
    std::hint::black_box(unsafe { libc::raise(libc::SIGUSR1) });
}

fn foreign_stacks(_: &[String]) -> Outcome {
    extern "C" fn coroutine() {
        on_coroutine(1_000_000);
    }
    extern "C" fn handler(_: c_int) {
        in_handler(1_000_000);
    }
    fn round() {
        // SAFETY: the contexts stay where they are, and the coroutine returns before its stack goes.
        with_stack(|stack| unsafe {
            let [mut back, mut there]: [libc::ucontext_t; 2] = mem::zeroed();
            libc::getcontext(&mut there);
            (there.uc_stack, there.uc_link) = (stack, &raw mut back);
            libc::makecontext(&mut there, coroutine, 0);
            libc::swapcontext(&raw mut back, &there);
        });
        // SAFETY: the earlier signal stack is put back before this one goes.
        with_stack(|stack| unsafe {
            let mut before = mem::zeroed();
            libc::sigaltstack(&stack, &mut before);
            libc::raise(libc::SIGUSR2);
            libc::sigaltstack(&before, ptr::null_mut());
        });
        raise_to_handler();
    }
    set_handler(libc::SIGUSR1, handler, 0);
    set_handler(libc::SIGUSR2, handler, libc::SA_ONSTACK);
    Builder::new().rate(10_000).stop_after(3000).init()?;
    let other = named("other", || until_stopped(round));
    until_stopped(round);
    join(other);
    Ok(())
}

fn asleep_while_stopped(_: &[String]) -> Outcome {
    let switches = || -> Result<Vec<String>, std::io::Error> {
        let mut counts = Vec::new();
        for task in fs::read_dir("/proc/self/task")? {
            let status = fs::read_to_string(task?.path().join("status"))?;
            let is_ours = status.lines().next().is_some_and(|name| name.contains("tickprof"));
            counts.extend(
                status
                    .lines()
                    .filter(|line| is_ours && line.starts_with("voluntary"))
                    .map(String::from),
            );
        }
        Ok(counts)
    };
    tickprof::init()?;
    for (halt, go_on) in
        [(hosted::stop as fn() -> _, hosted::start as fn() -> _), (hosted::pause, hosted::resume)]
    {
        burn(100, busy);
        halt()?;
        // Long enough for the last write.
        thread::sleep(Duration::from_millis(2000));
        let before = switches()?;
        burn(500, busy);
        assert_eq!((before.len(), &before), (2, &switches()?));
        go_on()?;
        burn(100, busy);
        assert_ne!(before, switches()?);
    }
    Ok(())
}

fn forks_in_the_loader(_: &[String]) -> Outcome {
    static TURNS: Barrier = Barrier::new(2);
    unsafe extern "C" fn stay(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        TURNS.wait();
        TURNS.wait();
        1
    }
    tickprof::init()?;
    // SAFETY: `stay` reads none of its arguments.
    let holder = named("holder", || unsafe { libc::dl_iterate_phdr(Some(stay), ptr::null_mut()) });
    TURNS.wait();
    in_a_child(|| {
        tickprof::init()?;
        Ok(())
    });
    TURNS.wait();
    join(holder);
    Ok(())
}

fn awaits_signals(_: &[String]) -> Outcome {
    static IS_READY: Barrier = Barrier::new(2);
    // SAFETY: the set is valid to write, and then to read.
    let waiter = named("waiter", || unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
        IS_READY.wait();
        libc::sigtimedwait(&all, ptr::null_mut(), &libc::timespec { tv_sec: 4, tv_nsec: 0 })
    });
    IS_READY.wait();
    thread::sleep(Duration::from_millis(500));
    Builder::new().clock(hosted::Clock::Wall).init()?;
    thread::sleep(Duration::from_millis(500));
    hosted::finish()?;
    assert_eq!(join(waiter), -1);
    Ok(())
}

fn counts_on_descriptors(_: &[String]) -> Outcome {
    let lowest_free = || fs::File::open("/dev/null").expect("it is there").as_raw_fd();
    let expected = lowest_free();
    Builder::new().stop_after(1000).init()?;
    until_stopped(|| assert_eq!(lowest_free(), expected));
    Ok(())
}

fn flushes_to_a_closed_pipe(_: &[String]) -> Outcome {
    // SAFETY: this is what a C program starts with.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let (_, writer) = std::io::pipe()?;
    let _guard = Builder::new().in_memory_kib(256).writer(writer).guard()?;
    assert!(matches!(hosted::flush(), Err(hosted::Error::Output { .. })));
    Ok(())
}
