//! Stacks are whole and true, without frame pointers.

use std::sync::LazyLock;

use testkit::Folded;

use crate::harness::{assert_mostly, plugins, scenario};

fn depth(frames: &[String]) -> usize {
    frames.iter().filter(|frame| testkit::is_named(frame, "descend")).count()
}

#[test]
fn the_caller_of_a_frameless_leaf_is_never_missing() {
    let folded = scenario("frameless_leaf").run().folded();
    assert_mostly(&folded, &["spin"], &["frameless_leaf", "function_a", "function_b", "spin"], 100);
    assert_mostly(&folded, &["function_b"], &["frameless_leaf", "function_a", "function_b"], 100);
}

#[test]
fn a_deep_stack_is_whole() {
    let folded = scenario("deep_stack").args(&["1200", "64"]).run().folded();
    assert_mostly(&folded, &["spin"], &["main", "deep_stack", "descend", "spin"], 100);
    assert!(folded.weight_where(|frames| depth(frames) >= 1200) * 10 > folded.sampled() * 9);
    assert_eq!(folded.under(&["[truncated]"]), 0);
}

#[test]
fn a_stack_that_is_cut_is_marked() {
    for (limit, kib, frames) in [("frames", "512", 2000..2048), ("bytes", "8", 100..1025)] {
        let folded = scenario("deep_stack").args(&["3000", kib]).run().folded();
        assert_mostly(&folded, &["spin"], &["[truncated]", "descend", "spin"], 100);
        let as_expected = folded.weight_where(|stack| frames.contains(&depth(stack)));
        assert!(as_expected * 10 > folded.sampled() * 9, "cut by {limit}");
    }
}

#[test]
fn a_counted_stack_keeps_both_ends() {
    let folded = scenario("deep_stack").args(&["500", "64", "40"]).run().folded();
    assert_mostly(&folded, &["spin"], &["main", "deep_stack", "[elided]", "descend", "spin"], 100);
}

#[test]
fn stacks_go_through_the_c_library() {
    let folded = scenario("through_the_c_library").run().folded();
    assert_mostly(&folded, &["compare_slowly"], &["main", "sort_in_c", "compare_slowly"], 100);
}

/// The profile of two libraries that are loaded in turn, and how often they had one address.
static PLUGINS: LazyLock<(Folded, f64)> = LazyLock::new(|| {
    let run = scenario("plugins").args(plugins()).run();
    (run.folded(), run.measured("shared_address"))
});

#[test]
fn the_plugins_are_libraries_that_share_an_address() {
    assert!(PLUGINS.1 > 0.0);
}

#[test]
fn an_address_is_never_given_another_librarys_name() {
    let folded = &PLUGINS.0;
    assert_mostly(
        folded,
        &["spin_in_red"],
        &["plugins", "call_red", "plugin_entry", "spin_in_red"],
        100,
    );
    assert_mostly(
        folded,
        &["spin_in_tan"],
        &["plugins", "call_tan", "plugin_entry", "spin_in_tan"],
        100,
    );
}
