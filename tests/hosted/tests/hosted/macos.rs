//! Mach ports.

use crate::harness::scenario;

#[test]
fn no_port_of_a_thread_that_has_ended_is_kept() {
    let run = scenario("ports").run();
    assert!(run.measured("after") < run.measured("before") + 20.0, "{:?}", run.output);
}
