//! Questions about a profile, asked of its folded stacks.

use std::ffi::OsStr;
use std::path::Path;

use crate::tickprof;

/// A profile's stacks, root first, each with its weight.
#[derive(Debug)]
pub struct Folded(pub Vec<(Vec<String>, u64)>);

impl Folded {
    /// Exports `dump`, with `options` such as `--elf PATH`.
    #[track_caller]
    pub fn export(dump: &Path, options: &[&str]) -> Self {
        let export = ["export", "--format", "folded"].iter().chain(options).map(OsStr::new);
        let text = tickprof(export.chain([dump.as_os_str()])).stdout;
        let stacks = text.lines().map(|line| {
            let (frames, weight) = line.rsplit_once(' ').expect("a stack, a space and a weight");
            (frames.split(';').map(String::from).collect(), weight.parse().expect("a weight"))
        });
        Self(stacks.collect())
    }

    /// The weight of all stacks.
    pub fn total(&self) -> u64 {
        self.under(&[])
    }

    /// The weight of all samples, without the time that has none.
    pub fn sampled(&self) -> u64 {
        self.total() - self.under(&["[never sampled]"])
    }

    /// The weight of the stacks that have a frame of each of `names`, in that order. See [`is_named`].
    pub fn under(&self, names: &[&str]) -> u64 {
        self.weight_where(|frames| has_in_order(frames, names))
    }

    /// The weight of the stacks that are under both `first` and `second`.
    pub fn under_both(&self, first: &[&str], second: &[&str]) -> u64 {
        self.weight_where(|frames| has_in_order(frames, first) && has_in_order(frames, second))
    }

    /// The weight of the stacks that `accept` chooses.
    pub fn weight_where(&self, accept: impl Fn(&[String]) -> bool) -> u64 {
        self.0.iter().filter(|(frames, _)| accept(frames)).map(|(_, weight)| weight).sum()
    }

    /// What percentage each of `names` has of the weight under all of them.
    #[track_caller]
    pub fn shares<const N: usize>(&self, names: [&str; N]) -> [f64; N] {
        let weights = names.map(|name| self.under(&[name]) as f64);
        let sum: f64 = weights.iter().sum();
        assert!(sum > 0.0, "none of {names:?} is in the profile: {self:?}");
        weights.map(|weight| 100.0 * weight / sum)
    }
}

fn has_in_order(frames: &[String], names: &[&str]) -> bool {
    let mut rest = frames.iter();
    names.iter().all(|name| rest.any(|frame| is_named(frame, name)))
}

/// Whether `frame` is `name` or a closure in it, with or without its path and what tells it from a
/// namesake. A name that ends in `*` stands for all that begin so.
pub fn is_named(frame: &str, name: &str) -> bool {
    let ends = [" [", " (", "::{{closure}}"].into_iter().filter_map(|mark| frame.find(mark));
    let function = &frame[..ends.min().unwrap_or(frame.len())];
    let ends_of_path = function.match_indices("::").map(|(place, _)| &function[place + 2..]);
    [frame, function].into_iter().chain(ends_of_path).any(|spelled| match name.strip_suffix('*') {
        Some(start) => spelled.starts_with(start),
        None => spelled == name,
    })
}

#[cfg(test)]
mod tests {
    use super::is_named;

    #[test]
    fn a_name_is_a_whole_function() {
        for frame in ["main", "app::main", "main [sh]", "app::main::{{closure}} (main.rs:4)"] {
            assert!(is_named(frame, "main"), "{frame}");
        }
        for frame in ["kernel_main", "main_loop", "main::helper", "app::domain", "0x40 [main]"] {
            assert!(!is_named(frame, "main"), "{frame}");
        }
        assert!(is_named("main [sh]", "main [sh]") && !is_named("main [cat]", "main [sh]"));
        assert!(
            is_named("app::jobs::first", "jobs::*") && !is_named("app::odd_jobs::a", "jobs::*")
        );
    }
}
