//! What the fuzz targets share.

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// Gives each line that starts with the marker the right checksum, which chance never would.
pub fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut repaired = Vec::new();
    for line in bytes.split(|&byte| byte == b'\n') {
        match line.strip_prefix(b"@tp1.") {
            Some(rest) => {
                let start = repaired.len();
                let body = rest.iter().take_while(|&&byte| byte != b'.');
                let digit = |&byte: &u8| {
                    if DIGITS.contains(&byte) { byte } else { DIGITS[usize::from(byte % 64)] }
                };
                repaired.extend(b"@tp1.".iter().copied().chain(body.map(digit)));
                let checksum = crc32fast::hash(&repaired[start..]);
                repaired.push(b'.');
                repaired.extend((0..5).map(|place| DIGITS[(checksum >> (6 * place)) as usize % 64]));
            }
            None => repaired.extend(line),
        }
        repaired.push(b'\n');
    }
    repaired.pop();
    repaired
}
