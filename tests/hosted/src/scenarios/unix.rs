//! Programs that use signals, `fork` and descriptors.

use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{fs, io, process, ptr, thread};

use tickprof::hosted::{self, Builder};

use super::hazards::beside;
use super::{Outcome, scenarios};
use crate::work::{burn, spinners};

scenarios!(
    retried_poll,
    killed_by,
    crash,
    forks,
    forks_and_profiles,
    closes_descriptors,
    main_thread_exits
);
spinners!(busy, in_parent, in_child);

/// Returns how often it was interrupted.
#[inline(never)]
pub fn poll_in_full(millis: i32) -> u32 {
    let mut interruptions = 0;
    // SAFETY: there are no descriptors to read.
    while unsafe { libc::poll(ptr::null_mut(), 0, millis) } != 0 {
        assert_eq!(io::Error::last_os_error().kind(), io::ErrorKind::Interrupted);
        interruptions += 1;
    }
    interruptions
}

fn retried_poll(_: &[String]) -> Outcome {
    tickprof::init()?;
    let round = |_| {
        burn(50, busy);
        poll_in_full(200)
    };
    println!("interruptions={}", (0..8).map(round).sum::<u32>());
    Ok(())
}

/// Takes the signal, and the milliseconds before it.
fn killed_by(arguments: &[String]) -> Outcome {
    // SAFETY: takes plain numbers. A shell has its background jobs ignore this one.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    tickprof::init()?;
    burn(arguments[1].parse()?, busy);
    // SAFETY: signals this very process.
    unsafe { libc::kill(libc::getpid(), arguments[0].parse()?) };
    thread::sleep(Duration::from_secs(60));
    Ok(())
}

fn crash(_: &[String]) -> Outcome {
    tickprof::init()?;
    burn(300, busy);
    // SAFETY: none: the page is not mapped, and the fault is the point.
    unsafe { ptr::without_provenance_mut::<u8>(std::hint::black_box(16)).write_volatile(1) };
    Ok(())
}

pub fn in_a_child(work: impl FnOnce() -> Outcome) -> i32 {
    let mut status = 0;
    // SAFETY: the child does only what the test is there to show that it can.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            process::exit(i32::from(work().is_err()));
        }
        while libc::waitpid(child, &mut status, 0) != child {}
        assert_eq!(status, 0);
        child
    }
}

fn forks(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).init()?;
    beside(&[&|| in_parent(100_000), &|| hosted::mark("meanwhile")], || {
        for _ in 0..150 {
            in_a_child(|| {
                assert!(!hosted::is_running() && hosted::stop().is_err());
                hosted::set_label(Some(hosted::name("child")));
                // This takes the loader's lock, as the collector does.
                assert!(
                    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err()
                );
                in_child(200_000);
                Ok(())
            });
        }
    });
    Ok(())
}

fn forks_and_profiles(_: &[String]) -> Outcome {
    tickprof::init()?;
    let child = in_a_child(|| {
        tickprof::init()?;
        burn(300, in_child);
        Ok(())
    });
    burn(300, in_parent);
    println!("child={child}");
    Ok(())
}

fn closes_descriptors(_: &[String]) -> Outcome {
    let lowest_free = fs::File::open("/dev/null")?.as_raw_fd();
    Builder::new().paused(true).init()?;
    thread::sleep(Duration::from_secs(1));
    let own = fs::File::create("own.txt")?;
    assert_eq!(own.as_raw_fd(), lowest_free);
    for descriptor in lowest_free + 1..1000 {
        // SAFETY: the program has no other descriptors of its own.
        unsafe { libc::dup2(own.as_raw_fd(), descriptor) };
    }
    for descriptor in lowest_free + 1..100 {
        // SAFETY: it has just been made.
        unsafe { libc::close(descriptor) };
    }
    hosted::resume()?;
    burn(600, busy);
    Ok(())
}

/// The process must end with its last thread, also while the profiler is stopped.
fn main_thread_exits(arguments: &[String]) -> Outcome {
    let stops = arguments[0] == "stopped";
    let starter = thread::spawn(|| tickprof::init().expect("it starts"));
    starter.join().expect("it does not panic");
    thread::spawn(move || {
        burn(300, busy);
        if stops {
            hosted::stop().expect("it is running");
            thread::sleep(Duration::from_millis(800));
        }
    });
    exit_this_thread()
}

/// `pthread_exit` unwinds on Linux, which a Rust `main` does not allow.
fn exit_this_thread() -> ! {
    #[cfg(target_os = "linux")]
    // SAFETY: ends the calling thread, whose stack nobody else uses.
    unsafe {
        libc::syscall(libc::SYS_exit, 0);
    }
    // SAFETY: as above.
    unsafe { libc::pthread_exit(ptr::null_mut()) }
}
