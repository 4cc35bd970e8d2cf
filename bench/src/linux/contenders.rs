//! Starting each profiler, and asking it how many samples it took.

use std::ffi::{CString, c_char, c_int};

use libloading::Library;
use tickprof::hosted::{self, Builder, Clock, Source};

use super::{Result, floor};

/// Stops the profiler, and gives its number of samples.
pub type Finish = Box<dyn FnOnce() -> Result<u64>>;

pub fn start(contender: &str, rate: u32, file: &str) -> Result<Finish> {
    match contender {
        // These are started around the whole process.
        "none" | "outside" | "perf" | "perf-dwarf" => Ok(Box::new(|| Ok(0))),
        "floor" => floor::start(rate),
        "tickprof" => tickprof(Clock::Cpu, rate, file),
        "tickprof-wall" => tickprof(Clock::Wall, rate, file),
        "gperftools" | "gperftools-wall" => gperftools(contender.ends_with("wall"), rate, file),
        "pprof-rs" => pprof_rs(rate),
        _ => Err("no such contender".into()),
    }
}

fn tickprof(clock: Clock, rate: u32, file: &str) -> Result<Finish> {
    Builder::new().source(Source::Events).clock(clock).rate(rate).output(file).init()?;
    Ok(Box::new(|| Ok(hosted::status().map(|status| status.samples() + status.drained())?)))
}

fn pprof_rs(rate: u32) -> Result<Finish> {
    let guard = pprof::ProfilerGuard::new(rate as c_int)?;
    Ok(Box::new(move || Ok(guard.report().build_unresolved()?.data.values().sum::<isize>() as u64)))
}

fn gperftools(on_wall_clock: bool, rate: u32, file: &str) -> Result<Finish> {
    #[repr(C)]
    struct State {
        enabled: c_int,
        start_time: libc::time_t,
        file: [c_char; 1024],
        samples: c_int,
    }
    // SAFETY: there is no other thread yet, and the functions and `State` are as its header has them.
    unsafe {
        std::env::set_var("CPUPROFILE_FREQUENCY", rate.to_string());
        if on_wall_clock {
            std::env::set_var("CPUPROFILE_REALTIME", "1");
        }
        let library: &Library = Box::leak(Box::new(Library::new("libprofiler.so.0")?));
        let start = library.get::<extern "C" fn(*const c_char) -> c_int>(b"ProfilerStart")?;
        let get_state = library.get::<extern "C" fn(&mut State)>(b"ProfilerGetCurrentState")?;
        if start(CString::new(file)?.as_ptr()) == 0 {
            return Err("gperftools did not start".into());
        }
        Ok(Box::new(move || {
            let mut state: State = std::mem::zeroed();
            get_state(&mut state);
            Ok(state.samples as u64)
        }))
    }
}
