//! Choosing functions by name.

use anyhow::{Result, anyhow};
use regex_lite::Regex;

use crate::model::code::{Code, FunctionId};

/// The functions that some patterns match.
pub struct Matches(Vec<bool>);

impl Matches {
    /// A pattern is a regular expression, unless it stands as typed in some function's name:
    /// `[truncated]`, `{{closure}}` and `operator()` mean themselves.
    pub fn of(code: &Code, patterns: &[impl AsRef<str>]) -> Result<Self> {
        let mut matches: Vec<bool> = code.functions().map(|_| false).collect();
        for pattern in patterns.iter().map(AsRef::as_ref) {
            let as_typed = code.functions().any(|function| function.label.contains(pattern));
            // A pattern for names must not also catch the files and binaries in labels.
            let is_label = as_typed && pattern.contains([' ', '(', '[']);
            let source = if as_typed { regex_lite::escape(pattern) } else { pattern.to_owned() };
            let regex = Regex::new(&source).map_err(|error| {
                anyhow!(
                    "`{pattern}` is in no function's name, and is not a regular expression \
                     ({error}): put \\ before a bracket or sign that is meant as itself"
                )
            })?;
            for (matched, function) in matches.iter_mut().zip(code.functions()) {
                *matched |=
                    regex.is_match(&function.name) || (is_label && regex.is_match(&function.label));
            }
        }
        Ok(Self(matches))
    }

    pub fn contains(&self, function: FunctionId) -> bool {
        self.0[function.0 as usize]
    }
}
