//! The profiler thread's own loop, suspending simulated threads on a simulated clock. It shows
//! exactly what a real system shows only roughly, and Wine not at all.

mod profile;
mod program;
mod system;
mod tests;

const MICRO: u64 = 1000;
const MILLI: u64 = 1000 * MICRO;
const SECOND: u64 = 1000 * MILLI;
