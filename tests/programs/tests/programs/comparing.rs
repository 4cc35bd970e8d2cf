//! `diff` on the runs of a real program.

use std::process::Command;

use serde_json::Value;
use testkit::{run_within, tickprof_path};

use crate::harness::{LIMIT, PROFILE, Program, Run};

fn diff(old: &[Run], new: &[Run]) -> (Option<i32>, Value) {
    let mut diff = Command::new(tickprof_path());
    diff.args(["diff", "--json", "--fail-over", "5%"]);
    diff.arg("--old").args(old.iter().map(|run| run.path(PROFILE)));
    diff.arg("--new").args(new.iter().map(|run| run.path(PROFILE)));
    let finished = run_within(&mut diff, LIMIT);
    (finished.status.code(), serde_json::from_str(&finished.stdout).expect(&finished.stderr))
}

#[test]
fn a_slowdown_of_a_tenth_fails_and_is_blamed_on_its_function() {
    // Enough for the 250 Hz that timers give where there are no perf events.
    let runs = |scenario| [(); 3].map(|()| Program::preloaded("comparing", &[]).run(scenario));
    let (before, after) = (runs("before"), runs("after"));
    let (status, slower) = diff(&before, &after);
    assert_eq!(status, Some(3), "{}", slower["busy_time"]);
    let has_changed = |name: &str| {
        let row = slower["rows"].as_array().unwrap().iter().find(|row| row["name"] == name);
        row.unwrap()["total_time"]["significant"] == true
    };
    assert!(has_changed("changed") && !has_changed("unchanged"), "{}", slower["rows"]);
    assert_eq!(diff(&after, &before).0, Some(0));
    assert_eq!(diff(&before[..1], &before[1..]).0, Some(0));
}
