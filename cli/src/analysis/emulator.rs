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
    let unseen = (emulator.unseen_percent >= 2.0 * HEAVY).then(|| {
        format!(
            "{:.0}% of the time that the host spent running the guest shows as idle, since stops \
             waited for its short bursts of work to end: free a core of the host, or link the \
             profiler in",
            emulator.unseen_percent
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
        ("bursts_missed", unseen),
        ("long_stops", stopped),
        ("disk_waits", disks),
        ("guest_reset", reset),
    ];
    all.into_iter().filter_map(|(kind, message)| Some(Warning::new(kind, message?))).collect()
}

#[cfg(test)]
mod tests {
    use tickprof::format;

    use super::*;

    /// Of a run of ten seconds.
    fn kinds(ran_millis: u64, seen_millis: u64, stopped_millis: u64) -> Vec<&'static str> {
        let emulator = Emulator::of(&format::Emulator {
            micros: 10_000_000,
            ran_micros: ran_millis * 1000,
            seen_micros: seen_millis * 1000,
            stopped_micros: stopped_millis * 1000,
            ..Default::default()
        });
        warnings(&emulator).iter().map(|warning| warning.kind).collect()
    }

    #[test]
    fn work_that_no_sample_saw_is_warned_of_unless_it_is_a_sliver() {
        assert_eq!(kinds(2300, 600, 0), ["bursts_missed"]);
        assert!(kinds(2300, 2100, 0).is_empty() && kinds(400, 100, 0).is_empty());
        assert!(kinds(5000, 10_000, 0).is_empty());
    }

    #[test]
    fn long_stops_are_warned_of_until_the_rate_is_lowered() {
        assert_eq!(kinds(0, 0, 3000), ["long_stops"]);
        assert!(kinds(0, 0, 3000 / 4).is_empty());
    }
}
