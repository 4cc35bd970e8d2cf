//! A kernel that runs the test scenario named by `scenario=` on its command line.
//!
//! The assertions are in `tests/qemu`, in files of the same names. A scenario prints what only the
//! kernel knows as `name=number`.

#![no_std]
#![no_main]

extern crate alloc;

mod addresses;
mod bench;
mod common;
mod output;
mod runtime;
mod smp;
mod timing;
mod user;
mod walk;

use kernel_stub::options;

const SCENARIOS: &[(&str, fn())] = &[
    ("foreign", addresses::foreign),
    ("bench", bench::run),
    ("jos", output::jos),
    ("panic", output::panic),
    ("after", output::after),
    ("key", output::key),
    ("drain", output::drain),
    ("crash", output::crash),
    ("allocations", runtime::allocations),
    ("counted", runtime::counted),
    ("events", runtime::events),
    ("control", runtime::control),
    ("smp", smp::run),
    ("masked", timing::masked),
    ("idle", timing::idle),
    ("masked_after_pauses", timing::masked_after_pauses),
    ("in_step", timing::in_step),
    ("target_ends", timing::target_ends),
    ("programs", user::programs),
    ("secrets", user::secrets),
    ("self_profile", user::self_profile),
    ("bad_frames", walk::bad_frames),
    ("page_tables", walk::page_tables),
    ("registers", walk::registers),
    ("nested", walk::nested),
];

kernel_stub::entry!(main);

fn main() {
    let name = options::text("scenario").expect("the command line names no scenario=");
    let scenario = SCENARIOS.iter().find(|(known, _)| *known == name);
    scenario.unwrap_or_else(|| panic!("there is no scenario {name}")).1();
}
