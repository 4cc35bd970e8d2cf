//! User programs, from `kernel_stub/user`.

use kernel_stub::profiling::{self, PROFILER, timer_config};
use kernel_stub::timer::Source;
use kernel_stub::{thread, user};
use tickprof::Module;

use crate::common::{MILLISECOND, rounds_while, sleep};

/// The kernel samples itself and two programs that are linked at one address.
pub fn programs() {
    profiling::start_from_timer(Source::Timer, timer_config().stop_after(6000)).unwrap();
    for name in ["collatz", "hostile"] {
        let program = user::start(name);
        PROFILER
            .add_module(Module::new(name).program(program.id as usize).build_id(program.build_id))
            .unwrap();
    }
    rounds_while(|| PROFILER.is_running());
}

/// The kernel only serves the system calls of a program that has its own profiler.
pub fn self_profile() {
    let program = user::start("primes");
    while thread::all().any(|thread| thread.id == program.main_thread) {
        sleep(100 * MILLISECOND);
    }
}
