//! Names come from the profiled program. These keep them inert and short enough.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use regex_lite::Regex;
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether `c` would act on a terminal, reorder the text around it, or be illegal in XML.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{fdd0}'..='\u{fdef}' | '\u{fffe}' | '\u{ffff}')
}

/// Spells out the characters of `text` that would not show as themselves.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            _ if !is_active(c) => escaped.push(c),
            '\0'..='\x7f' => write!(escaped, "\\x{:02x}", c as u8).expect("a String takes all"),
            _ => escaped.extend(c.escape_unicode()),
        }
    }
    escaped.into()
}

/// Fits a name into `columns`. Generic arguments go first, deepest first; then the modules of
/// the types in it; then its middle.
pub fn shorten(name: &str, columns: usize) -> Cow<'_, str> {
    if name.width() <= columns {
        return name.into();
    }
    let mut folded = String::new();
    for depth in (0..4).rev() {
        folded = fold_generics(name, depth);
        if folded.width() <= columns {
            return folded.into();
        }
    }
    static MODULES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(?:[a-z_][a-z0-9_]*::)+([A-Z])").expect("it is valid"));
    let bare = MODULES.replace_all(&folded, "$1");
    if bare.width() <= columns {
        return bare.into_owned().into();
    }
    // The end of a name says more than its start.
    let head: String = take_columns(bare.chars(), columns.saturating_sub(1) / 3).collect();
    format!("{head}{}", cut_start(&bare, columns - head.width())).into()
}

/// Fits `text` into `columns` by cutting its start.
pub fn cut_start(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    let tail: Vec<char> = take_columns(text.chars().rev(), columns.saturating_sub(1)).collect();
    ['…'].into_iter().chain(tail.into_iter().rev()).collect()
}

/// Fits `text` into `columns` by cutting its end.
pub fn cut(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    take_columns(text.chars(), columns.saturating_sub(1)).chain(['…']).collect()
}

/// Breaks the lines of styled `text` that are wider than `columns`. One that opens with a short
/// styled label goes on below what follows that.
pub fn wrap(text: &str, columns: usize) -> String {
    const LONGEST_LABEL: usize = 10;
    let wrap = |line: &str| {
        if display_width(line) <= columns {
            return format!("{line}\n");
        }
        let label = line.split_once("\x1b[0m").filter(|_| line.starts_with('\x1b'));
        let label = label.map(|(_, rest)| display_width(line) - display_width(rest.trim_start()));
        let indent =
            " ".repeat(label.filter(|&of| of <= LONGEST_LABEL.min(columns / 4)).unwrap_or(2));
        let options = Options::new(columns).word_splitter(WordSplitter::NoHyphenation);
        textwrap::fill(line, options.subsequent_indent(&indent[..indent.len().min(columns / 2)]))
            + "\n"
    };
    text.lines().map(wrap).collect()
}

fn take_columns(chars: impl Iterator<Item = char>, mut room: usize) -> impl Iterator<Item = char> {
    chars.take_while(move |c| match room.checked_sub(c.width().unwrap_or(0)) {
        Some(left) => {
            room = left;
            true
        }
        None => false,
    })
}

/// Replaces what is nested in more than `keep` angle brackets with an ellipsis.
fn fold_generics(name: &str, keep: usize) -> String {
    // The bracket that opens `<T as Trait>::method` holds the name, not its arguments.
    let keep = keep + usize::from(name.starts_with('<'));
    let (mut folded, mut depth, mut previous) = (String::new(), 0usize, ' ');
    for c in name.chars() {
        if c == '>' && previous != '-' {
            depth = depth.saturating_sub(1);
        }
        if depth <= keep {
            folded.push(c);
        }
        if c == '<' {
            if depth == keep {
                folded.push('…');
            }
            depth += 1;
        }
        previous = c;
    }
    // Brackets that never close are an operator's name.
    if depth == 0 { folded } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_reordering_characters_are_spelled_out() {
        assert_eq!(escape("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\x1b[2J\x0a\u{9b}\u{202e}é");
    }

    #[test]
    fn generics_go_before_the_path_does() {
        let name = "<map::Map<Vec<u8>, fn() -> u8> as Drop>::drop";
        assert_eq!(shorten(name, 44), "<map::Map<Vec<…>, fn() -> u8> as Drop>::drop");
        assert_eq!(shorten(name, 30), "<map::Map<…> as Drop>::drop");
        assert_eq!(shorten(name, 25), "<Map<…> as Drop>::drop");
        assert_eq!(shorten(name, 13), "<Map…p>::drop");
    }

    #[test]
    fn shortened_names_always_fit() {
        for name in ["std::operator<<(stream&, int)", "関数関数関数関数関数::名前", ">>>><"]
        {
            for columns in 1..40 {
                assert!(shorten(name, columns).width() <= columns, "{name} in {columns}");
                assert!(cut(name, columns).width() <= columns, "{name} in {columns}");
            }
        }
    }
}
