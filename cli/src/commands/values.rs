//! The words and numbers that flags take.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::analysis::filter::{Flag, Idle};
use crate::analysis::flat::RowKey;
use crate::analysis::group::Key;
use crate::analysis::plumbing::Inline;
use crate::analysis::report::Sort;
use crate::model::measure::Measure;
use crate::model::profile::Mode;

/// Gives each variant of an enum its word, and its help if it needs any.
macro_rules! words {
    ($($kind:ty { $($variant:ident = $word:literal $(: $help:literal)?,)* })*) => {$(
        impl ValueEnum for $kind {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),*]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self {
                    $(Self::$variant => PossibleValue::new($word)$(.help($help))?,)*
                })
            }
        }
    )*};
}

words! {
    Measure {
        Time = "time": "Time",
        Bytes = "bytes": "Bytes allocated",
        Allocations = "allocations": "The number of allocations",
    }
    Mode { Kernel = "kernel", User = "user", Firmware = "firmware", }
    Idle { Include = "include", Exclude = "exclude", Only = "only", }
    Flag {
        Masked = "masked": "Interrupts were off",
        Guessed = "guessed": "The stack was found by scanning",
        Truncated = "truncated": "The stack was deeper than the limit",
        OutOfBounds = "out-of-bounds": "The stack went on past the bound that the walk was given",
        Broken = "broken": "The walk failed before the root",
        Cut = "cut": "The stack did not reach its root, for any of those reasons",
    }
    Key {
        Process = "process",
        Thread = "thread",
        Cpu = "cpu",
        Mode = "mode",
        Program = "program",
        Label = "label",
        Phase = "phase",
        Time = "time",
    }
    RowKey { Function = "function", Line = "line", Module = "module", }
    Sort { Own = "self", Total = "total", }
    Inline {
        Own = "own": "All but those of the standard library",
        All = "all": "Every one",
        None = "none": "No inlined function",
    }
}

pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a number from 0 to 100")
}

/// Unlike a share, growth can pass 100%.
pub fn parse_growth(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse::<f64>().ok();
    number.filter(|of| of.is_finite() && *of >= 0.0).ok_or("give a percentage, such as 5%")
}

pub fn parse_count(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (1e-9..=1e18).contains(number));
    number.ok_or("give a number above 0, such as the requests that were served")
}

/// Reads `16ms`, `1.5s` or `2 min` as seconds.
pub fn parse_duration(text: &str) -> Result<f64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim().parse::<f64>().ok().filter(|n| n.is_finite() && *n >= 0.0);
    let seconds = number.and_then(|number| match unit.trim() {
        "ns" => Some(number / 1e9),
        "us" | "µs" => Some(number / 1e6),
        "ms" => Some(number / 1e3),
        "s" => Some(number),
        "m" | "min" => Some(number * 60.0),
        "h" => Some(number * 3600.0),
        "" if number == 0.0 => Some(0.0),
        _ => None,
    });
    seconds.ok_or_else(|| "give a number and a unit (ns, us, ms, s, min or h), such as 16ms".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_its_unit() {
        assert_eq!(parse_duration("16ms"), Ok(0.016));
        assert_eq!(parse_duration("1.5 min"), Ok(90.0));
        assert_eq!(parse_duration("0"), Ok(0.0));
        for bad in ["16", "-1s", "fast", "1,5s", "infs", ""] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }
}
