//! The parts of a demangled Rust or C++ name.

/// Longest first, so that `operator<<` is not read as `operator<` with arguments.
const OPERATORS: &str = "<=> <<= >>= ->* () [] << >> <= >= == != && || ++ -- -> += -= *= /= %= &= \
                         |= ^= < > + - * / % & | ^ ~ ! = ,";
const QUALIFIERS: [&str; 5] = [" const", " volatile", " noexcept", " &&", " &"];
/// Types in types deeper than this are not taken apart.
const DEEPEST: usize = 8;

pub struct Name<'a> {
    /// At least one. `<a::Type as Trait>::method` has `a`, `Type` and `method`.
    pub parts: Vec<Part<'a>>,
    /// What tells a label from others of its name, or `@plt`.
    pub tail: &'a str,
}

/// What stands between two `::`. Brackets are kept.
#[derive(Clone, Copy, Default)]
pub struct Part<'a> {
    /// A word, an operator, a closure in braces, or a type that has no path.
    pub word: &'a str,
    pub arguments: &'a str,
    /// With `const` and the like.
    pub parameters: &'a str,
    /// The trait that this type has the rest of the name from.
    pub as_trait: Option<&'a str>,
}

impl<'a> Name<'a> {
    /// `None` for any other text.
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::parse_within(text, DEEPEST)
    }

    fn parse_within(mut text: &'a str, depth: usize) -> Option<Self> {
        let mut parts: Vec<Part<'a>> = Vec::new();
        loop {
            let part = Part::take(&mut text)?;
            match parts.last_mut() {
                _ if !part.word.is_empty() => parts.push(part),
                Some(last) if !part.arguments.starts_with("<impl ") => {
                    last.arguments = part.arguments;
                }
                _ if text.starts_with("::") => parts = implementor(part.arguments, depth)?,
                _ => return None,
            }
            let Some(rest) = text.strip_prefix("::") else { break };
            text = rest;
        }
        let is_tail = [" (", " [", " #", "@"].iter().any(|start| text.starts_with(start));
        (text.is_empty() || is_tail).then_some(Self { parts, tail: text })
    }

    /// Without arguments, parameters or trait.
    pub fn path(&self) -> String {
        Vec::from_iter(self.parts.iter().map(|part| part.word)).join("::")
    }

    /// A C++ name has parameters, and a C name has no path.
    pub fn is_rust(&self) -> bool {
        self.parts.len() > 1 && self.parts.iter().all(|part| part.parameters.is_empty())
    }

    pub fn as_trait(&self) -> Option<&'a str> {
        self.parts.iter().find_map(|part| part.as_trait)
    }
}

impl<'a> Part<'a> {
    /// Whether the compiler made its name up.
    pub fn is_anonymous(&self) -> bool {
        self.word.starts_with(['{', '$']) || self.word.starts_with("(anonymous")
    }

    fn take(text: &mut &'a str) -> Option<Self> {
        let word = take(text, word_length(text)?);
        while text.starts_with("[abi:") {
            take(text, bracketed(text)?);
        }
        // `operator<< <T>` has a space.
        *text = text.strip_prefix(' ').filter(|rest| rest.starts_with('<')).unwrap_or(text);
        let arguments = if text.starts_with('<') { take(text, bracketed(text)?) } else { "" };
        let mut length = if text.starts_with('(') { bracketed(text)? } else { 0 };
        while let Some(qualifier) = QUALIFIERS.iter().find(|of| text[length..].starts_with(**of)) {
            length += qualifier.len();
        }
        let parameters = take(text, length);
        let is_empty = word.is_empty() && arguments.is_empty();
        (!is_empty).then_some(Self { word, arguments, parameters, as_trait: None })
    }
}

/// The parts of the type in `<Type>`, `<Type as Trait>`, `<impl Type>` or `<impl Trait for Type>`.
fn implementor(brackets: &str, depth: usize) -> Option<Vec<Part<'_>>> {
    let inside = &brackets[1..brackets.len() - 1];
    let (own, as_trait) = match inside.strip_prefix("impl ") {
        Some(rest) => split_outside(rest, " for ").map_or((rest, None), |(a, b)| (b, Some(a))),
        None => split_outside(inside, " as ").map_or((inside, None), |(a, b)| (a, Some(b))),
    };
    let referent = own.trim_start_matches("&mut ").trim_start_matches('&');
    let named = if referent.contains("::") { referent } else { own };
    let mut parts = match Name::parse_within(named, depth.checked_sub(1)?) {
        Some(Name { parts, tail: "" }) => parts,
        _ => vec![Part { word: own, ..Part::default() }],
    };
    parts.last_mut()?.as_trait = as_trait;
    Some(parts)
}

pub fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$' | '~')
}

fn word_length(text: &str) -> Option<usize> {
    let length = text.find(|c| !is_word_character(c)).unwrap_or(text.len());
    let (word, rest) = text.split_at(length);
    let more = match word {
        "operator" if rest.starts_with(' ') => rest.find(['(', '@']).unwrap_or(rest.len()),
        "operator" => OPERATORS.split(' ').find(|of| rest.starts_with(of)).map_or(0, str::len),
        _ if rest.starts_with('{') || text.starts_with("(anonymous") => bracketed(rest)?,
        _ => 0,
    };
    Some(length + more)
}

fn take<'a>(text: &mut &'a str, length: usize) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(length);
    taken
}

/// Each byte's index, and how many brackets are open after it.
fn depths(text: &str) -> impl Iterator<Item = (usize, isize)> {
    text.bytes().enumerate().scan(0, |depth, (at, byte)| {
        *depth += match byte {
            b'<' | b'(' | b'[' | b'{' => 1,
            b'>' if text[..at].ends_with('-') => 0,
            b'>' | b')' | b']' | b'}' => -1,
            _ => 0,
        };
        Some((at, *depth))
    })
}

/// The length of the brackets that `text` starts with, if they close.
pub fn bracketed(text: &str) -> Option<usize> {
    depths(text).find(|&(_, depth)| depth == 0).map(|(at, _)| at + 1)
}

/// Splits at the first `separator` that is in no brackets.
fn split_outside<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let is_there = |at: usize| text.as_bytes()[at..].starts_with(separator.as_bytes());
    let (at, _) = depths(text).find(|&(at, depth)| depth == 0 && is_there(at))?;
    Some((&text[..at], &text[at + separator.len()..]))
}
