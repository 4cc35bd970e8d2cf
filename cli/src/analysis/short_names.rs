//! Names without generic arguments, parameters or long paths, but for what tells them apart.

use std::fmt::Write;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::model::catalog::Catalog;
use crate::model::name_parts::{Name, Part, bracketed, is_word_character};
use crate::{Map, Set};

/// Names that differ only further in, or further left, are shown in full.
const MOST_DETAIL: usize = 8;

/// The short form of each label that stands in one table or picture.
#[derive(Default)]
pub struct ShortNames<'a>(Map<&'a str, String>);

impl<'a> ShortNames<'a> {
    /// With none, if `code` is to keep its full names.
    pub fn in_view_of(catalog: &Catalog, labels: impl IntoIterator<Item = &'a str>) -> Self {
        if catalog.has_full_names { Self::default() } else { Self::new(labels) }
    }

    fn new(labels: impl IntoIterator<Item = &'a str>) -> Self {
        let labels = Set::from_iter(labels);
        let mut short = Map::default();
        let mut pending = alike(labels.iter().copied(), Detail::LEAST);
        while let Some((text, detail, group)) = pending.pop() {
            if let [label] = group[..] {
                short.insert(label, text);
                continue;
            }
            let mut splits = detail.more().map(|detail| alike(group.iter().copied(), detail));
            pending.extend(splits.find(|groups| groups.len() > 1).unwrap_or_default());
        }
        // Two may have come to one text by different ways, or to another's full name.
        let mut uses: Map<String, usize> = Map::default();
        for &label in &labels {
            *uses.entry(short.get(label).map_or(label, |text| text).to_owned()).or_default() += 1;
        }
        short.retain(|_, text| uses[text.as_str()] == 1);
        Self(short)
    }

    /// `label` itself, if it has no short form.
    pub fn of<'b>(&'b self, label: &'b str) -> &'b str {
        self.0.get(label).map_or(label, |text| text)
    }
}

pub fn shortest(label: &str) -> String {
    Detail::LEAST.show(label)
}

/// The first character of the part of `name` that tells most: the last that is no closure.
pub fn key_part(name: &str) -> usize {
    let parts = Name::parse(name).map(|name| name.parts).unwrap_or_default();
    let key = parts.iter().rfind(|part| !part.is_anonymous() && part.word != "operator()");
    key.map_or(0, |key| name[..key.word.as_ptr().addr() - name.as_ptr().addr()].chars().count())
}

/// Whether some table could show `label` as `text`.
pub fn is_short_for(text: &str, label: &str) -> bool {
    let Some((wanted, name)) = Name::parse(text).zip(Name::parse(label)) else {
        return shortest(label) == text;
    };
    let last_word = |name: &Name<'_>| name.parts.last().map(|part| shorten_type(part.word, 0));
    if last_word(&wanted) != last_word(&name) {
        return false;
    }
    let mut details = Set::from_iter([Detail::LEAST]);
    let mut next = 0;
    while let Some(&detail) = details.get_index(next) {
        let shown = detail.show(label);
        if shown == text {
            return true;
        }
        // More detail never makes a name shorter.
        details.extend(detail.more().filter(|_| shown.len() < text.len()));
        next += 1;
    }
    false
}

/// Groups labels by how they read with `detail`.
fn alike<'a>(
    labels: impl Iterator<Item = &'a str>,
    detail: Detail,
) -> Vec<(String, Detail, Vec<&'a str>)> {
    let mut groups: Map<String, Vec<&str>> = Map::default();
    labels.for_each(|label| groups.entry(detail.show(label)).or_default().push(label));
    groups.into_iter().map(|(text, group)| (text, detail, group)).collect()
}

/// How much of a name to show.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Detail {
    /// How many parts, from the end. Closures do not count.
    parts: usize,
    has_trait: bool,
    has_parameters: bool,
    /// How many levels of generic arguments.
    levels: usize,
}

impl Detail {
    const LEAST: Self = Self { parts: 2, has_trait: false, has_parameters: false, levels: 0 };

    /// Each way to show one thing more, the most telling first.
    fn more(self) -> impl Iterator<Item = Self> {
        ((self.parts + 1..=MOST_DETAIL).map(move |parts| Self { parts, ..self }))
            .chain([Self { has_trait: true, ..self }, Self { has_parameters: true, ..self }])
            .chain((self.levels + 1..=MOST_DETAIL).map(move |levels| Self { levels, ..self }))
    }

    fn show(self, label: &str) -> String {
        let Some(Name { parts, tail }) = Name::parse(label) else { return without_folders(label) };
        let named = parts.iter().enumerate().rev().filter(|(_, part)| !part.is_anonymous());
        let first = named.take(self.parts).last().map_or(0, |(at, _)| at);
        let mut text = String::new();
        for (at, part) in parts.iter().enumerate().skip(first) {
            if part.word.starts_with("(anonymous") {
                continue;
            }
            text += if text.is_empty() { "" } else { "::" };
            self.show_part(part, &mut text);
            // A type without a path, such as `&T`, says less than its trait.
            if let Some(name) = part.as_trait.filter(|_| self.has_trait || at == 0) {
                text = format!("<{text} as {}>", shorten_type(name, self.levels));
            }
        }
        text + tail
    }

    fn show_part(self, part: &Part<'_>, text: &mut String) {
        match part.word.strip_prefix("{lambda(").and_then(|rest| rest.rsplit_once(')')) {
            Some((_, number)) if !self.has_parameters => _ = write!(text, "{{lambda{number}"),
            _ if part.word.starts_with("operator") => *text += part.word,
            _ => *text += &shorten_type(part.word, self.levels),
        }
        if let Some(inside) = part.arguments.strip_prefix('<').filter(|_| self.levels > 0) {
            let gap = if part.word.ends_with('<') { " " } else { "" };
            _ = write!(text, "{gap}<{}", shorten_type(inside, self.levels - 1));
        }
        if self.has_parameters {
            *text += &shorten_type(part.parameters, self.levels);
        }
    }
}

/// Leaves out the paths of the types in `text`, and their arguments past `levels`.
fn shorten_type(mut text: &str, levels: usize) -> String {
    let (mut short, mut level) = (String::new(), 0usize);
    while let Some(c) = text.chars().next() {
        let follows_word = short.ends_with(is_word_character);
        let mut length = c.len_utf8();
        match c {
            // A closure is known by the function that it is in.
            ':' if follows_word && text.starts_with("::") && !text.starts_with("::{") => {
                if !text.starts_with("::<") {
                    short.truncate(short.trim_end_matches(is_word_character).len());
                }
                length = 2;
            }
            '<' if follows_word && level >= levels => length = bracketed(text).unwrap_or(length),
            // C++ closes nested templates with `> >`.
            ' ' if text.starts_with(" >") => {}
            _ => {
                level += usize::from(c == '<');
                level = level.saturating_sub(usize::from(c == '>' && !short.ends_with('-')));
                short.push(c);
            }
        }
        text = &text[length..];
    }
    short
}

/// For Go's `net/http.Serve`, and an interpreter's `run:/usr/lib/script.py`.
fn without_folders(label: &str) -> String {
    static FOLDERS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(^|[ :])(?:[\w.@+-]*/)+([\w@+-]+\.[\w(])").expect("it is valid")
    });
    if label.starts_with('[') { label.to_owned() } else { FOLDERS.replace(label, "$1$2").into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_alone_keeps_its_last_two_parts() {
        for (name, short) in [
            ("kernel::sched::tick", "sched::tick"),
            ("alloc::vec::Vec<T,A>::push", "Vec::push"),
            ("<alloc::vec::Vec<[u8; 4]> as core::ops::drop::Drop>::drop", "Vec::drop"),
            ("<app::Map<fn() -> u8>>::get::<&str>", "Map::get"),
            ("<&T as core::fmt::Debug>::fmt", "<&T as Debug>::fmt"),
            ("core::fmt::num::<impl core::fmt::Display for u32>::fmt", "<u32 as Display>::fmt"),
            ("<&mut a::b::Reader<R> as a::Read>::read", "Reader::read"),
            ("core::slice::<impl [T]>::sort", "[T]::sort"),
            ("app::net::serve::{{closure}}::{{closure}}", "net::serve::{{closure}}::{{closure}}"),
            ("std::map<int, std::less<int> >::find(int const&) const", "map::find"),
            ("ns::(anonymous namespace)::name[abi:cxx11](int)", "ns::name"),
            ("std::operator<< <char>(std::ostream&, char)", "std::operator<<"),
            ("run(int)::{lambda(a::B)#1}::operator()(a::B) const", "run::{lambda#1}::operator()"),
            ("operator new(unsigned long)@plt", "operator new@plt"),
            ("a::b::new<T> (lock.rs:5) [kernel] #2", "b::new (lock.rs:5) [kernel] #2"),
            ("github.com/a/b.(*Conn).serve", "b.(*Conn).serve"),
            ("py::run:/usr/lib/script.py", "py::run:script.py"),
        ] {
            assert_eq!(shortest(name), short);
            assert!(is_short_for(short, name), "{short}");
        }
    }

    #[test]
    fn other_text_stays_as_it_is() {
        for text in
            ["main", "<module>", "<b>x</b>", "0x12 [a.so]", "[a/b.c]", "GET /a/b", "a<b", "", "é::"]
        {
            assert_eq!(shortest(text), text);
        }
    }

    #[test]
    fn names_that_would_look_alike_show_what_differs() {
        let cases = [
            ("app::net::Conn::new", "net::Conn::new"),
            ("app::db::Conn::new", "db::Conn::new"),
            ("<app::Id as core::fmt::Debug>::fmt", "<Id as Debug>::fmt"),
            ("<app::Id as core::fmt::Display>::fmt", "<Id as Display>::fmt"),
            ("geo::area(geo::Ring<float> const&)", "geo::area(Ring const&)"),
            ("geo::area(int)", "geo::area(int)"),
            ("a::sum<std::list<int> >()", "a::sum<list>"),
            ("a::sum<std::set<int> >()", "a::sum<set<int>>"),
            ("a::sum<std::set<long> >()", "a::sum<set<long>>"),
            ("a::b::f<x::T>", "a::b::f<x::T>"),
            ("a::b::f<y::T>", "a::b::f<y::T>"),
        ];
        let names = ShortNames::new(cases.map(|(name, _)| name));
        assert_eq!(cases.map(|(name, _)| names.of(name)), cases.map(|(_, short)| short));
        assert!(is_short_for("a::sum<set<int>>", cases[7].0));
        assert!(!is_short_for("a::sum<set<int>>", cases[8].0));
    }

    #[test]
    fn any_text_is_taken_and_no_two_read_alike() {
        let pieces = "a|b|é|::|<|>|(|)|{|}| as |<impl | for |operator| |->| const|/|.|[abi:|]";
        let pieces = Vec::from_iter(pieces.split('|'));
        let mut random = fastrand::Rng::with_seed(1);
        let mut text =
            || String::from_iter((0..random.u8(..9)).flat_map(|_| random.choice(&pieces)).copied());
        let labels: Set<String> = (0..20_000).map(|_| text()).collect();
        let names = ShortNames::new(labels.iter().map(String::as_str));
        assert_eq!(Set::from_iter(labels.iter().map(|label| names.of(label))).len(), labels.len());
    }
}
