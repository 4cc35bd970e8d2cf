//! Programs that start and end in different ways.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, io, process, thread};

use tickprof::hosted::{self, Builder, Error};

use super::{Outcome, scenarios};
use crate::work::{burn, spinners};

scenarios!(tries_to_start, plain, exit, panic, abort, second_init, scoped, failing_writer);
spinners!(busy, outside, inside, in_writer);

/// Goes on without a profile, as a program in the field would.
fn tries_to_start(_: &[String]) -> Outcome {
    if let Err(error) = tickprof::init() {
        eprintln!("{error}");
    }
    burn(20, busy);
    Ok(())
}

pub fn plain(arguments: &[String]) -> Outcome {
    tries_to_start(arguments)?;
    burn(580, busy);
    println!("process={}", process::id());
    Ok(())
}

fn exit(arguments: &[String]) -> Outcome {
    plain(arguments)?;
    process::exit(3)
}

fn panic(arguments: &[String]) -> Outcome {
    plain(arguments)?;
    panic!("on purpose")
}

fn abort(_: &[String]) -> Outcome {
    tickprof::init()?;
    burn(1500, busy);
    if cfg!(windows) {
        // Wine never ends a process whose thread is being suspended as it aborts.
        hosted::hide_thread(hosted::current_thread(), true)?;
        thread::sleep(Duration::from_millis(100));
    }
    process::abort()
}

fn second_init(_: &[String]) -> Outcome {
    assert!(matches!(hosted::start(), Err(Error::Profiler(tickprof::Error::NotInitialized))));
    assert!(matches!(Builder::new().output("no/such/folder").init(), Err(Error::Output { .. })));
    assert!(matches!(Builder::new().output("unused").depth(0).init(), Err(Error::Profiler(_))));
    assert!(!fs::exists("unused")?);
    tickprof::init()?;
    assert!(matches!(tickprof::init(), Err(Error::Profiler(tickprof::Error::AlreadyInitialized))));
    burn(300, busy);
    Ok(())
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().expect("no writer panics").write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn scoped(_: &[String]) -> Outcome {
    // SAFETY: there is no other thread.
    unsafe { env::remove_var("TICKPROF_OUT") };
    burn(100, outside);
    let answer = Builder::new().output("closure.tickprof").profile(|| {
        burn(300, inside);
        42
    });
    assert_eq!(answer?, 42);
    burn(100, outside);
    let written = Shared::default();
    let guard = Builder::new().writer(written.clone()).guard()?;
    burn(300, in_writer);
    drop(guard);
    fs::write("writer.tickprof", &*written.0.lock().expect("no writer panics"))?;
    for _ in 0..2 {
        Builder::new().profile(|| burn(100, inside))?;
    }
    Ok(())
}

fn failing_writer(_: &[String]) -> Outcome {
    let guard = Builder::new().writer(io::Cursor::new([0; 100])).guard()?;
    burn(800, busy);
    assert!(matches!(guard.finish(), Err(Error::Output { .. })));
    Ok(())
}
