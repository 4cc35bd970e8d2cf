//! Each warning about a program is provoked, its advice is followed, and it goes away.

use testkit::tickprof_json;

use crate::harness::{PROFILE, Program};

type Settings<'a> = &'a [(&'static str, &'a str)];

/// Makes the scenario itself do as advised.
const FIXED: (&str, &str) = ("FIXED", "1");

struct Case<'a> {
    source: &'a str,
    flags: &'a [&'a str],
    scenario: &'a str,
    is_linked: bool,
    settings: Settings<'a>,
    /// Each command, and the kind of warning that it gives.
    warnings: &'a [(&'a str, &'a str)],
}

impl<'a> Case<'a> {
    fn preloaded(scenario: &'a str, warnings: &'a [(&'a str, &'a str)]) -> Self {
        Self { source: "advice", flags: &[], scenario, is_linked: false, settings: &[], warnings }
    }

    fn linked(scenario: &'a str, warnings: &'a [(&'a str, &'a str)]) -> Self {
        Self { is_linked: true, ..Self::preloaded(scenario, warnings) }
    }

    /// The words of each warning, in a run with `more` settings.
    fn said(&self, more: Settings<'_>) -> Vec<String> {
        let build = if self.is_linked { Program::linked } else { Program::preloaded };
        let program = build(self.source, &[self.flags, &["-Wno-unused-function"]].concat());
        let settings = self.settings.iter().chain(more);
        let run =
            settings.fold(program, |of, (name, value)| of.with(name, value)).end(self.scenario);
        assert_eq!(run.output.stdout, "");
        let path = run.path(PROFILE);
        let message = |&(command, kind): &(&str, &str)| {
            let all = tickprof_json(command.split(' ').chain(["--json", path.to_str().unwrap()]));
            let of_kind =
                all["warnings"].as_array().unwrap().iter().filter(|of| of["kind"] == kind);
            of_kind.map(|warning| warning["message"].as_str().unwrap()).collect()
        };
        self.warnings.iter().map(message).collect()
    }

    /// Each warning must have each fix's words, and be gone with its settings.
    #[track_caller]
    fn assert_cured(&self, fixes: &[(&str, Settings<'_>)]) -> String {
        let said = self.said(&[]);
        for (words, settings) in fixes {
            assert!(said.iter().all(|message| message.contains(words)), "no {words:?} in {said:?}");
            assert_eq!(self.said(settings).concat(), "", "after {words}");
        }
        said.concat()
    }
}

const FEW: &[(&str, &str)] = &[("report", "few_samples")];

#[test]
fn few_samples() {
    let slowly = Case { settings: &[("TICKPROF_RATE", "200")], ..Case::preloaded("computes", FEW) };
    slowly.assert_cured(&[("run for longer", &[FIXED])]);

    let waiting = Case {
        settings: &[("TICKPROF_RATE", "20"), ("TICKPROF_CLOCK", "wall")],
        ..Case::preloaded("waits", FEW)
    };
    let faster = [("TICKPROF_RATE", "2000")];
    let said = waiting.said(&[]).concat();
    assert!(said.contains("raise TICKPROF_RATE"), "{said}");
    assert_eq!(waiting.said(&faster).concat(), "");
}

#[test]
fn a_program_that_mostly_waits_needs_the_wall_clock() {
    let wall = [("TICKPROF_CLOCK", "wall"), ("TICKPROF_RATE", "2000")];
    for scenario in ["waits", "mostly_waits"] {
        Case::preloaded(scenario, FEW).assert_cured(&[("set TICKPROF_CLOCK=wall", &wall)]);
    }
}

#[test]
fn the_kernels_tick_is_not_to_be_outrun() {
    let settings = &[("TICKPROF_SOURCE", "timers"), ("TICKPROF_RATE", "5000")];
    let said = Case { settings, ..Case::preloaded("computes", FEW) }.said(&[]).concat();
    assert!(said.ends_with("run for longer"), "{said}");
}

#[test]
fn brief_threads_need_more_work_and_no_higher_rate() {
    let case = Case::linked("brief_threads", &[("report", "unsampled_time")]);
    let said = case.assert_cured(&[("too brief: give each more work", &[FIXED])]);
    assert!(!said.contains("rate") && !said.contains("signal"), "{said}");
}

#[test]
fn a_blocked_signal() {
    let warnings = [("report", "unsampled_time"), ("report", "heavy_loss")];
    Case::preloaded("blocks_the_signal", &warnings).assert_cured(&[
        ("leave it unblocked", &[FIXED]),
        ("TICKPROF_SIGNAL", &[("TICKPROF_SIGNAL", "USR1")]),
    ]);
}

#[test]
fn cut_stacks() {
    let cut = &[("report --focus ^work$", "cut_stacks")];
    Case::preloaded("large_stack", cut)
        .assert_cured(&[("raise TICKPROF_STACK_KIB", &[("TICKPROF_STACK_KIB", "256")])]);
    Case { settings: &[("TICKPROF_DEPTH", "4")], ..Case::preloaded("shallow_stack", cut) }
        .assert_cured(&[("TICKPROF_DEPTH", &[("TICKPROF_DEPTH", "64")])]);
}

#[test]
fn code_that_cannot_be_unwound() {
    let said = |flag| {
        let flags = &["-fno-asynchronous-unwind-tables", "-g0", flag];
        let cut = &[("report --focus ^work$", "cut_stacks")];
        Case { flags, ..Case::preloaded("shallow_stack", cut) }.said(&[]).concat()
    };
    let without = said("-fomit-frame-pointer");
    assert!(without.contains("with unwind tables or frame pointers"), "{without}");
    assert_eq!(["-fasynchronous-unwind-tables", "-fno-omit-frame-pointer"].map(said), ["", ""]);
}

#[test]
fn with_perf_events_stacks_that_find_no_buffer() {
    let case = Case {
        source: "late_wakeups",
        flags: &["-rdynamic"],
        settings: &[("TICKPROF_RATE", "10000")],
        ..Case::preloaded("outruns_the_collector", &[("report", "heavy_loss")])
    };
    case.assert_cured(&[("were unwound; lower TICKPROF_RATE", &[("TICKPROF_RATE", "100")])]);
}

#[test]
fn a_program_that_is_killed() {
    Case::preloaded("is_killed", &[("report", "cut_short")]).assert_cured(&[
        ("let it exit", &[FIXED]),
        ("TICKPROF_FLUSH_ON_SIGNALS=1", &[("TICKPROF_FLUSH_ON_SIGNALS", "1")]),
    ]);
}

#[test]
fn settings_in_code_are_named_as_c_has_them() {
    Case::linked("stops_early", FEW)
        .assert_cured(&[("raise `tickprof_options.stop_after`", &[FIXED])]);
}

#[test]
fn full_queues() {
    Case::linked("bursts", &[("info", "names_refused"), ("events --thread 0", "events_refused")])
        .assert_cured(&[("`tickprof_flush`", &[FIXED])]);
}

#[test]
fn a_full_memory() {
    Case::linked("fills_its_memory", &[("report", "heavy_loss")])
        .assert_cured(&[("raise `tickprof_options.in_memory_kib`", &[FIXED])]);
}
