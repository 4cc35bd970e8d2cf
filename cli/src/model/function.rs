//! A function is its binary and its definition. Its label shows as much of those as it takes.

use std::hash::Hash;
use std::rc::Rc;

use crate::{Map, Set};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: Rc<str>,
    /// The name, with what tells it from the profile's other functions of that name.
    pub label: Rc<str>,
    pub binary: Binary,
    pub definition: Option<Definition>,
    /// Whether the name alone finds it in its binary, whatever file it is written in.
    pub has_unique_name: bool,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    #[default]
    Code,
    /// A marker between stacks, such as `[interrupt]`.
    Crossing,
    /// A marker for frames that are not known, such as `[truncated]`.
    Gap,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Binary {
    /// The end of its path, or a word in brackets. Empty for a marker such as `[truncated]`.
    pub name: Rc<str>,
    pub path: Rc<str>,
}

/// Where a function is written, which tells it from others of its name in the same binary.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    /// Without what differs from one build to the next, such as the build's directory.
    pub file: Rc<str>,
    /// How many functions of the same name come before it in the file.
    pub rank: u32,
    /// Where it starts, or its first line with code. An edit moves it, so it is only for showing.
    pub line: Option<u32>,
}

impl Definition {
    /// For a function of which only the file is known.
    pub fn in_file(file: &str) -> Self {
        Self { file: file.into(), rank: 0, line: None }
    }
}

impl Binary {
    /// Whether it is `other`, whose name may since have been lengthened.
    pub fn is(&self, other: &Self) -> bool {
        self.path == other.path && (self.name == other.name || !self.path.is_empty())
    }
}

impl Function {
    /// One with no definition. Without a binary either, it is a marker.
    pub fn named(name: Rc<str>, binary: Binary) -> Self {
        Self { label: name.clone(), name, binary, ..Self::default() }
    }

    pub fn is_marker(&self) -> bool {
        self.binary.name.is_empty()
    }
}

/// Gives distinct binaries distinct names, and distinct functions distinct labels.
pub fn tell_apart(functions: &mut [Function]) {
    for same_name in groups(functions, |function| function.binary.name.clone()) {
        let paths: Set<_> = same_name.iter().map(|&at| functions[at].binary.path.clone()).collect();
        for &at in same_name.iter().filter(|_| paths.len() > 1) {
            let binary = &mut functions[at].binary;
            if !binary.path.is_empty() {
                binary.name = distinct_end(&binary.path, &paths).into();
            }
        }
    }
    for same_name in groups(functions, |function| function.name.clone()) {
        let namesakes: Vec<Function> = same_name.iter().map(|&at| functions[at].clone()).collect();
        let binaries = groups(&namesakes, |function| function.binary.clone());
        for in_binary in &binaries {
            let definitions = in_binary.iter().filter_map(|&at| namesakes[at].definition.as_ref());
            let files = Vec::from_iter(definitions.map(|definition| definition.file.clone()));
            let distinct_files = Set::from_iter(files.iter().cloned());
            for &at in in_binary {
                let Function { name, binary, definition, .. } = &namesakes[at];
                let mut label = name.to_string();
                if let Some(definition) = definition.as_ref().filter(|_| in_binary.len() > 1) {
                    let shares_file = files.iter().filter(|&of| *of == definition.file).count() > 1;
                    let line = match definition.line {
                        _ if !shares_file => String::new(),
                        Some(line) => format!(":{line}"),
                        None => format!(" #{}", definition.rank + 1),
                    };
                    label +=
                        &format!(" ({}{line})", distinct_end(&definition.file, &distinct_files));
                }
                if binaries.len() > 1 && !binary.name.is_empty() {
                    label += &format!(" [{}]", binary.name.trim_matches(['[', ']']));
                }
                functions[same_name[at]].label = label.into();
            }
        }
    }
    // Functions on one line, as a macro makes them, still read alike.
    for same_label in groups(functions, |function| function.label.clone()) {
        for (&at, number) in same_label.iter().zip(1..).skip(1) {
            functions[at].label = format!("{} #{number}", functions[at].label).into();
        }
    }
}

/// The indices of the functions that have each `key`.
fn groups<K: Eq + Hash>(functions: &[Function], key: impl Fn(&Function) -> K) -> Vec<Vec<usize>> {
    let mut groups: Map<K, Vec<usize>> = Map::default();
    for (index, function) in functions.iter().enumerate() {
        groups.entry(key(function)).or_default().push(index);
    }
    groups.into_values().collect()
}

/// The fewest last parts of `path` that none of the other `paths` ends in.
fn distinct_end<'a>(path: &'a str, paths: &Set<Rc<str>>) -> &'a str {
    let is_separator = |character| matches!(character, '/' | '\\');
    let ends_in = |other: &str, end: &str| {
        other.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with(is_separator))
    };
    let mut ends = path.rmatch_indices(is_separator).map(|(at, _)| &path[at + 1..]);
    let is_distinct = |end: &&str| paths.iter().all(|of| **of == *path || !ends_in(of, end));
    ends.find(is_distinct).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(name: &str, path: &str, definition: Option<(&str, u32, u32)>) -> Function {
        let binary = Binary { name: path.rsplit('/').next().unwrap().into(), path: path.into() };
        let definition = definition.map(|(file, rank, line)| Definition {
            file: file.into(),
            rank,
            line: Some(line),
        });
        Function { definition, ..Function::named(name.into(), binary) }
    }

    #[test]
    fn a_label_shows_no_more_than_it_takes() {
        let cases = [
            (function("alone", "kernel", Some(("a.c", 0, 1))), "alone"),
            (function("main", "kernel", Some(("main.c", 0, 1))), "main [kernel]"),
            (function("main", "user/one/sh", Some(("sh.c", 0, 1))), "main [one/sh]"),
            (function("main", "user/two/sh", None), "main [two/sh]"),
            (function("new", "kernel", Some(("src/lock.rs", 0, 5))), "new (lock.rs)"),
            (function("new", "kernel", Some(("src/net/mod.rs", 0, 5))), "new (net/mod.rs)"),
            (function("new", "kernel", Some(("src/fs/mod.rs", 0, 5))), "new (fs/mod.rs:5)"),
            (function("new", "kernel", Some(("src/fs/mod.rs", 1, 9))), "new (fs/mod.rs:9)"),
            (function("new", "kernel", Some(("src/fs/mod.rs", 2, 9))), "new (fs/mod.rs:9) #2"),
            (function("new", "kernel", None), "new"),
        ];
        let mut functions = cases.clone().map(|(function, _)| function);
        tell_apart(&mut functions);
        assert_eq!(functions.map(|of| of.label.to_string()), cases.map(|(_, label)| label));
    }
}
