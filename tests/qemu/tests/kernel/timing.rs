//! Time that a naive timer gets wrong: masked, idle, and in step with the scheduler's tick.

use xtask::arch::Arch;
use xtask::kernel::Image;

use crate::harness::{Profile, SHIFT, assert_near, list, number, percent, prepare, scenario};

on!(unmaskable: masked_code_gets_its_half);
on!(all:
    an_ordinary_timer_warns_of_masked_code,
    missed_ticks_are_counted_between_pauses,
    idle_time_stands_apart,
    jitter_finds_a_task_in_step_with_the_tick,
    a_target_that_ends_costs_counted_samples,
);

fn share(profile: &Profile, options: &[&str], function: &str) -> f64 {
    let folded = profile.folded(options);
    percent(folded.under(&[function]), folded.total())
}

fn masked_code_gets_its_half(arch: Arch) {
    let profile = scenario(arch, "masked way=unmaskable");
    assert!(number(&profile.whole(&[], 10_000)["samples"]) >= 10_000);
    assert_near([share(&profile, &[], "with_interrupts_off")], [50.0], 2.0);

    let (all, flagged) = (profile.folded(&[]), profile.folded(&["--flag", "masked"]));
    assert_eq!(flagged.under(&["with_interrupts_off"]), all.under(&["with_interrupts_off"]));
    assert_eq!(flagged.under(&["with_interrupts_on"]), 0);
    assert_eq!(profile.warnings(), [""; 0]);
}

fn an_ordinary_timer_warns_of_masked_code(arch: Arch) {
    let profile = scenario(arch, "masked way=timer samples=3000");
    assert_eq!(profile.folded(&[]).under(&["with_interrupts_off"]), 0);
    assert!(profile.warning("interrupt_pile_up").contains("NMI"));
    assert!(profile.warnings().contains(&"ticks_missed".into()));

    let info = profile.whole(&[], 3000);
    let (due, arrived) = (profile.fact("milliseconds"), number(&info["taken"]));
    assert!(due - arrived > 500, "{due} were due and {arrived} arrived");
    assert_near([percent(number(&info["ticks_missed"]), due - arrived)], [100.0], 5.0);
}

fn missed_ticks_are_counted_between_pauses(arch: Arch) {
    let profile = scenario(arch, "masked_after_pauses");
    let info = profile.whole(&[], 1500);
    let missed = profile.fact("milliseconds") - number(&info["taken"]);
    assert!(missed > 300, "only {missed} were missed");
    assert_near([percent(number(&info["ticks_missed"]), missed)], [100.0], 5.0);
}

fn idle_time_stands_apart(arch: Arch) {
    let profile = scenario(arch, "idle");
    let info = profile.whole(&[], 8000);
    let idle = percent(number(&info["flags"]["idle"]), number(&info["samples"]));
    assert_near([idle], [75.0], 2.0);
    assert_near([share(&profile, &["--idle", "only"], "thread::idle")], [100.0], 0.0);

    let report = profile.report(&[]);
    let rows = list(&report["groups"][0]["rows"]);
    let busy =
        rows.iter().find(|row| row["name"].as_str().unwrap().ends_with("work_until")).unwrap();
    assert_near([busy["total"]["percent"].as_f64().unwrap()], [100.0], 3.0);
}

fn jitter_finds_a_task_in_step_with_the_tick(arch: Arch) {
    let task = |options: &str| {
        let (machine, profile) =
            prepare(arch, Image::SCENARIOS, &format!("scenario=in_step {options}"));
        // On a slower machine, the tick's own trap would take several points of each tick.
        machine.icount(SHIFT - 2).run().unwrap();
        share(&profile, &[], "first_part_of_tick")
    };
    assert_near([task("way=timer"), task("way=thread")], [30.0; 2], 3.0);
    let without_jitter = task("way=periodic samples=300");
    assert!(!(5.0..95.0).contains(&without_jitter), "the trap is not set: {without_jitter}");
}

fn a_target_that_ends_costs_counted_samples(arch: Arch) {
    let profile = scenario(arch, "target_ends");
    let info = profile.whole(&[], profile.fact("signals"));
    assert!(number(&info["samples"]) >= 90, "{info}");
    assert!(number(&info["lost"]) >= 1, "{info}");
}
