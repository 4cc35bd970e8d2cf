//! Symbol names as their authors wrote them.

use super::itanium;

/// What compilers append to the name of a copy or a piece of a function.
const CLONE_SUFFIXES: [&str; 9] = [
    "cold",
    "constprop",
    "isra",
    "part",
    "lto_priv",
    "llvm",
    "localalias",
    "specialized",
    "__uniq",
];
/// What ends the name of a call stub, in ELF and in Mach-O.
pub const STUB_SUFFIXES: [&str; 2] = ["@plt", "@stub"];

/// Demangles a Rust or C++ name, leaving out hashes and the marks of compiler-made copies.
pub fn demangle(symbol: &str) -> String {
    for suffix in STUB_SUFFIXES {
        if let Some(callee) = symbol.strip_suffix(suffix) {
            return demangle(callee) + suffix;
        }
    }
    let symbol = without_clone_suffix(symbol);
    rust(symbol)
        .or_else(|| itanium::demangle(symbol))
        .or_else(|| msvc(symbol))
        .unwrap_or_else(|| symbol.into())
}

/// Whether `symbol` is the rarely run part of a function, which is jumped to and never called.
pub fn is_cold_part(symbol: &str) -> bool {
    symbol.split('.').skip(1).any(|part| part == "cold")
}

pub fn is_mangled(symbol: &str) -> bool {
    ["_Z", "_R", "?"].iter().any(|start| symbol.starts_with(start)) && demangle(symbol) != symbol
}

/// Whether no other function of a binary can have the name that `symbol` demangles to.
pub fn is_unique(symbol: &str) -> bool {
    match rust(without_clone_suffix(symbol)) {
        Some(name) => !name.ends_with("{{closure}}"),
        None => is_mangled(symbol) && !itanium::may_be_private(symbol),
    }
}

pub fn is_rust(symbol: &str) -> bool {
    rust(without_clone_suffix(symbol)).is_some()
}

pub fn without_clone_suffix(symbol: &str) -> &str {
    let starts_suffix = |&(dot, _): &(usize, &str)| {
        // Rust's older mangling writes `::` as two dots.
        let (name, rest) = (&symbol[..dot], &symbol[dot + 1..]);
        let word = rest.split('.').next().unwrap_or(rest);
        !name.is_empty() && !name.ends_with('.') && CLONE_SUFFIXES.contains(&word)
    };
    symbol.match_indices('.').find(starts_suffix).map_or(symbol, |(dot, _)| &symbol[..dot])
}

fn rust(symbol: &str) -> Option<String> {
    // The demangler also takes a bare `R` or `ZN`, which C names can start with.
    let demangled =
        rustc_demangle::try_demangle(symbol).ok().filter(|_| symbol.starts_with('_'))?;
    Some(format!("{demangled:#}"))
}

fn msvc(symbol: &str) -> Option<String> {
    let mangled = Some(symbol).filter(|name| name.starts_with('?'))?;
    msvc_demangler::demangle(mangled, msvc_demangler::DemangleFlags::NAME_ONLY).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_written() {
        for (symbol, name) in [
            ("_ZN6kernel5sched4tick17h0123456789abcdefE", "kernel::sched::tick"),
            ("_ZN6kernel4tick17h0123456789abcdefE.llvm.4711", "kernel::tick"),
            ("_ZN18$LT$a..part..B$GT$1f17h0123456789abcdefE", "<a::part::B>::f"),
            ("_RNvNtCs1234_6kernel5sched4tick", "kernel::sched::tick"),
            ("_ZN5shape4Ring4areaEi", "shape::Ring::area(int)"),
            ("_ZN5shape4Ring4areaEi.constprop.0.cold", "shape::Ring::area(int)"),
            ("?area@Ring@shape@@QEAAHH@Z", "shape::Ring::area"),
            ("copyout.part.0", "copyout"),
            ("start.loop", "start.loop"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
            ("i", "i"),
            ("_Znot mangled", "_Znot mangled"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
