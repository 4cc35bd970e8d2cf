//! C++ names as GCC and Clang mangle them.
//!
//! `cpp_demangle` keeps to the standard, and GCC does not. What GCC adds is spelled anew here, as
//! something standard of the same length and shape.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// How deep the parser may go. The crate's own limit stops at about 20 nested templates.
const DEEPEST: u32 = 256;
/// A name is parsed once for each place that is spelled anew.
const MOST_RESPELLINGS: usize = 64;

/// GCC's spelling, and a standard one.
const RESPELLINGS: [(&[u8], &[u8]); 5] = [
    // The name of all a constructor's or destructor's variants together.
    (b"C5", b"C1"),
    (b"D5", b"D1"),
    (b"CI4", b"CI1"),
    (b"CI5", b"CI1"),
    // `Type::member`, for any type, becomes `dynamic_cast<Type>(member)`.
    (b"sr", b"dc"),
];
const CAST: &str = "dynamic_cast<";
/// What is printed for an empty parameter pack, and what is meant.
const EMPTY_PACKS: [(&str, &str); 4] = [(", >", ">"), (", )", ")"), (", &&)", ")"), ("(&&)", "()")];

pub fn demangle(symbol: &str) -> Option<String> {
    if !symbol.trim_start_matches('_').starts_with('Z') || !symbol.starts_with('_') {
        return None;
    }
    let name = whole(symbol.as_bytes()).or_else(|| respelled(symbol));
    let name = name.or_else(|| without_parameters(symbol))?;
    Some(EMPTY_PACKS.iter().fold(name, |name, (printed, meant)| name.replace(printed, meant)))
}

/// Whether the function may be one that only its own file can see.
pub fn may_be_private(symbol: &str) -> bool {
    let is_static = |pair: &[u8]| pair[0] == b'L' && pair[1].is_ascii_digit();
    symbol.contains("_GLOBAL__N") || symbol.as_bytes().windows(2).any(is_static)
}

fn parse_options() -> ParseOptions {
    ParseOptions::default().recursion_limit(DEEPEST)
}

fn print_options() -> DemangleOptions {
    DemangleOptions::new().no_return_type().hide_expression_literal_types().recursion_limit(DEEPEST)
}

fn whole(symbol: &[u8]) -> Option<String> {
    let parsed = Symbol::new_with_options(symbol, &parse_options()).ok()?;
    parsed.demangle_with_options(&print_options()).ok()
}

fn respelled(symbol: &str) -> Option<String> {
    let original = symbol.as_bytes();
    let (mut bytes, mut places) = (original.to_vec(), Vec::new());
    for start in 0..original.len() {
        let mut known = RESPELLINGS.iter();
        if let Some((_, new)) = known.find(|(old, _)| original[start..].starts_with(old)) {
            places.push(start..start + new.len());
            bytes[start..start + new.len()].copy_from_slice(new);
        }
    }
    let mut name = whole(&bytes).filter(|_| places.len() <= MOST_RESPELLINGS)?;
    // The same letters also occur in identifiers, where they must stay.
    for place in places {
        let mut restored = bytes.clone();
        restored[place.clone()].copy_from_slice(&original[place]);
        if let Some(better) = whole(&restored).filter(|other| other.len() == name.len()) {
            (bytes, name) = (restored, better);
        }
    }
    Some(casts_to_members(name))
}

/// Turns each `dynamic_cast<Type>(member)` back into `Type::member`.
fn casts_to_members(mut name: String) -> String {
    let closing = |text: &str, [open, close]: [u8; 2]| {
        let mut depth = 1;
        text.bytes().position(|byte| {
            depth += i32::from(byte == open) - i32::from(byte == close);
            depth == 0
        })
    };
    let rewrite = |name: &str| {
        let (before, rest) = name.rsplit_once(CAST)?;
        let (class, rest) = rest.split_at(closing(rest, *b"<>")?);
        let rest = rest.strip_prefix(">(")?;
        let (member, rest) = rest.split_at(closing(rest, *b"()")?);
        Some(format!("{before}{}::{member}{}", class.trim_end(), &rest[1..]))
    };
    while let Some(rewritten) = rewrite(&name) {
        name = rewritten;
    }
    name
}

/// For a function whose name can be read, but not its type.
fn without_parameters(symbol: &str) -> Option<String> {
    // Vector functions such as `_ZGVdN4v_sin` only start like C++ names.
    let symbol = Some(symbol).filter(|symbol| !symbol.starts_with("_ZGV"))?;
    let (parsed, _) = Symbol::with_tail_and_options(symbol, &parse_options()).ok()?;
    parsed.demangle_with_options(&print_options().no_params()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_gcc_adds_to_the_standard_is_read() {
        for (symbol, name) in [
            ("_ZN6ParcelC5ERKS_", Some("Parcel::Parcel(Parcel const&)")),
            ("_ZN4usrND5Ev", Some("usrN::~usrN()")),
            (
                "_Z4sortIiEv3TagIXsrSt6is_podIT_E5valueEES2_",
                Some("sort<int>(Tag<std::is_pod<int>::value>, int)"),
            ),
            ("_ZN5QueueIiJEE3popEv", Some("Queue<int>::pop()")),
            ("_ZN5QueueILm4EE3popEv", Some("Queue<4>::pop()")),
            ("_ZN5Queue4pushIiEEv!!", Some("Queue::push<int>")),
            ("_ZGVdN4v_sin", None),
            ("Zero", None),
        ] {
            assert_eq!(demangle(symbol).as_deref(), name);
        }
    }

    #[test]
    fn deep_templates_are_read_and_endless_ones_do_not_overflow_the_stack() {
        let nested =
            |depth| demangle(&format!("_Z1f{}i{}", "3SumI".repeat(depth), "E".repeat(depth)));
        let like_main = std::thread::Builder::new().stack_size(8 << 20);
        let names = like_main.spawn(move || [40, 100_000].map(nested)).unwrap().join().unwrap();
        assert_eq!(names.map(|name| Some(name?.matches("Sum<").count())), [Some(40), None]);
    }
}
