//! Choosing functions by name.

use anyhow::{Result, anyhow};
use regex_lite::Regex;

use super::short_names::{is_short_for, shortest};
use crate::model::catalog::{Catalog, FunctionId};
use crate::model::function::Function;

/// The functions that some patterns match.
pub struct Matches(Vec<bool>);

impl Matches {
    /// A pattern is a regular expression, unless it stands as typed in some function's name:
    /// `[truncated]`, `{{closure}}` and `operator()` mean themselves. So does a short name as a table
    /// shows it, and a pattern that matches no full name is tried on the short ones.
    pub fn of(catalog: &Catalog, patterns: &[impl AsRef<str>]) -> Result<Self> {
        let mut matches: Vec<bool> = catalog.functions().map(|_| false).collect();
        for pattern in patterns {
            let more = matching(catalog, pattern.as_ref())?;
            matches.iter_mut().zip(more).for_each(|(matched, more)| *matched |= more);
        }
        Ok(Self(matches))
    }

    pub fn contains(&self, function: FunctionId) -> bool {
        self.0[function.0 as usize]
    }
}

fn matching(catalog: &Catalog, pattern: &str) -> Result<Vec<bool>> {
    let each = |test: &dyn Fn(&Function) -> bool| Vec::from_iter(catalog.functions().map(test));
    let is_short = |function: &Function| {
        is_short_for(pattern, &function.name)
            || (function.label != function.name && is_short_for(pattern, &function.label))
    };
    // A dot is in many a name by chance.
    let as_typed = pattern != "."
        && catalog
            .functions()
            .any(|function| function.label.contains(pattern) || is_short(function));
    // A pattern for names must not also catch the files and binaries in labels.
    let is_label = as_typed && pattern.contains([' ', '(', '[']);
    let source = if as_typed { regex_lite::escape(pattern) } else { pattern.to_owned() };
    let regex = Regex::new(&source).map_err(|error| {
        anyhow!(
            "`{pattern}` is in no function's name, and is not a regular expression ({error}): put \\ \
             before a bracket or sign that is meant as itself"
        )
    })?;
    let matches = each(&|function| {
        regex.is_match(&function.name)
            || (is_label && regex.is_match(&function.label))
            || (as_typed && is_short(function))
    });
    if matches.contains(&true) {
        return Ok(matches);
    }
    Ok(each(&|function| regex.is_match(&shortest(&function.name))))
}
