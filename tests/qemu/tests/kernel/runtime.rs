//! Allocations, counted stacks, events and control calls, inside a kernel.

use xtask::arch::Arch;

use crate::harness::{assert_near, assert_workload, list, number, percent, scenario};

on!(all:
    allocation_sites_get_their_bytes,
    counted_stacks_are_taken_while_sampling_goes_on,
    slow_frames_are_found_by_their_events,
    a_paused_profiler_thread_sleeps,
);

fn allocation_sites_get_their_bytes(arch: Arch) {
    for by in ["wrapper", "hook"] {
        let profile = scenario(arch, &format!("allocations by={by}"));
        let allocations = &profile.json("info", &[])["allocations"];
        assert!(
            number(&allocations["samples"]) >= 4000 && allocations["lost"] == 0,
            "{allocations}"
        );

        let bytes = profile.folded(&["--measure", "bytes"]);
        assert_near(bytes.shares(["small_pieces", "large_pieces"]), [70.0, 30.0], 3.0);
        assert_near([percent(bytes.total(), profile.fact("bytes"))], [100.0], 5.0);
        let counts = profile.folded(&["--measure", "allocations"]);
        assert_near([percent(counts.total(), profile.fact("allocations"))], [100.0], 5.0);
    }
}

fn counted_stacks_are_taken_while_sampling_goes_on(arch: Arch) {
    let profile = scenario(arch, "counted");
    let info = profile.whole(&[], profile.fact("ticks"));
    assert!(profile.fact("stacks") * 2 < profile.fact("ticks"));
    assert_eq!(info["lost"], 0, "{info}");
    assert_workload(&profile.folded(&[]), 10_000);
}

fn slow_frames_are_found_by_their_events(arch: Arch) {
    let profile = scenario(arch, "events");
    profile.whole(&[], profile.fact("ticks"));
    let events = &profile.json("events", &[])["events"];
    let of_kind =
        |kind: &str| list(events).iter().filter(|event| event["kind"] == kind).collect::<Vec<_>>();
    assert_eq!(of_kind("frame").len(), 101);
    assert_eq!(of_kind("mark").iter().filter(|mark| mark["text"] == "cache flushed").count(), 10);
    let codes: Vec<u64> = of_kind("event").iter().map(|event| number(&event["code"])).collect();
    assert_eq!(codes, (0..100).step_by(10).collect::<Vec<_>>());

    // Every tenth frame has 30 ms in the phase beside its usual 10 ms.
    let slow = profile.folded(&["--slower-than", "20ms"]);
    assert_near([slow.total() as f64], [400.0], 20.0);
    assert_near(slow.shares(["flush_cache", "draw"]), [75.0, 25.0], 3.0);
    let in_phase = profile.folded(&["--phase", "flushing"]);
    assert_eq!(in_phase.under(&["flush_cache"]), slow.under(&["flush_cache"]));
    assert_eq!(in_phase.under(&["draw"]), 0);
}

fn a_paused_profiler_thread_sleeps(arch: Arch) {
    let profile = scenario(arch, "control");
    profile.whole(&[], profile.fact("signals"));
    let folded = profile.folded(&[]);
    assert_near([folded.under(&["while_sampling"]) as f64], [600.0], 10.0);
    assert_eq!(folded.under(&["while_off"]), 0);
    assert_eq!(profile.fact("wake_ups_while_off"), 0);
}
