//! The biases of a recording that was taken from outside an emulator.

use crate::model::summary::emulator::Emulator;
use crate::model::units::counted;
use crate::model::warning::Warning;

/// The percentage of the run from which waiting for a core, or for a stop to end, changes a profile.
const HEAVY: f64 = 20.0;
/// With fewer requests than one in this many stops, few of them meet one.
const STOPS_PER_REQUEST: u64 = 10;

pub fn warnings(emulator: &Emulator) -> Vec<Warning> {
    let &Emulator { stopped_percent, starved_percent, stops, disk_requests, resets, .. } = emulator;
    let icount = emulator.icount.then(|| {
        "QEMU ran with -icount, under which stops gather at device accesses, so the code that makes \
         them looks far slower than it is: record without -icount, or link the profiler in"
            .to_owned()
    });
    let wrong = emulator.wrong_binary.as_ref().map(|path| {
        format!(
            "{path} is not the code that the samples are in, so they lack its names: record again \
             with the build that the machine boots, for long enough to reach it"
        )
    });
    let turns = (emulator.cpus_take_turns && !emulator.icount).then(|| {
        "QEMU ran the CPUs in turn on one thread, so each was also sampled while it waited for its \
         turn: record with -accel tcg,thread=multi, or with one CPU"
            .to_owned()
    });
    let starved = (starved_percent >= HEAVY).then(|| {
        format!(
            "a guest CPU had no core of the host for {starved_percent:.0}% of the run, which makes \
             interrupts and lock waits look longer: free a core for each guest CPU, or use fewer"
        )
    });
    let stopped = (stopped_percent >= HEAVY).then(|| {
        format!(
            "the guest stood still for {stopped_percent:.0}% of the run to be sampled, and times \
             include that: lower --rate"
        )
    });
    let uses_disks = disk_requests > stops / STOPS_PER_REQUEST && stops >= 100;
    let disks = uses_disks.then(|| {
        format!(
            "the guest made {} while it was sampled, and each stop lets those finish, so waits for \
             the disk look shorter: link the profiler in to measure them",
            counted(disk_requests, "disk request")
        )
    });
    let reset = (resets > 0).then(|| {
        format!(
            "the guest was reset {}, so this profile holds several boots: give QEMU -no-reboot to \
             end at the first",
            counted(resets, "time")
        )
    });
    let all = [
        ("icount", icount),
        ("wrong_binary", wrong),
        ("cpus_take_turns", turns),
        ("emulator_starved", starved),
        ("long_stops", stopped),
        ("disk_waits", disks),
        ("guest_reset", reset),
    ];
    all.into_iter().filter_map(|(kind, message)| Some(Warning::new(kind, message?))).collect()
}
