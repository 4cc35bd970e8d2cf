//! Numbers as people read them.

/// `1234567` as `1,234,567`.
pub fn thousands(number: u64) -> String {
    let digits = number.to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 sample`, `2,000 samples`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// A length of time to about three digits.
pub fn duration(seconds: f64) -> String {
    match seconds {
        0.0 => "0 s".to_owned(),
        1.0.. => format!("{} s", three_digits(seconds)),
        0.001.. => format!("{} ms", three_digits(seconds * 1e3)),
        0.000_001.. => format!("{} µs", three_digits(seconds * 1e6)),
        _ => format!("{} ns", three_digits(seconds * 1e9)),
    }
}

/// A size to about three digits.
pub fn bytes(mut size: f64) -> String {
    if size < 1024.0 {
        return format!("{size:.0} B");
    }
    let mut units = ["KiB", "MiB", "GiB"].into_iter();
    loop {
        size /= 1024.0;
        match units.next() {
            Some(_) if size >= 1024.0 => {}
            unit => return format!("{} {}", three_digits(size), unit.unwrap_or("TiB")),
        }
    }
}

pub fn hertz(rate: f64) -> String {
    if rate >= 100.0 || rate.fract() == 0.0 {
        format!("{} Hz", thousands(rate.round() as u64))
    } else {
        format!("{rate:.1} Hz")
    }
}

/// `part` as a percentage of `whole`; 0 of nothing.
pub fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}

pub fn three_digits(number: f64) -> String {
    match number {
        100.0.. => thousands(number.round() as u64),
        10.0.. => format!("{number:.1}"),
        _ => format!("{number:.2}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!([0, 999, 1000, 1234567].map(thousands), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([0.000_05, 0.0167, 1234.0].map(duration), ["50.0 µs", "16.7 ms", "1,234 s"]);
        assert_eq!([12.0, 1536.0, 3e9].map(bytes), ["12 B", "1.50 KiB", "2.79 GiB"]);
    }
}
