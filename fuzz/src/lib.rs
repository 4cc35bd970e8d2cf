//! What the fuzz targets share.

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// Gives each line that starts with the marker the right checksum, which chance never would.
pub fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut mended = Vec::new();
    for line in bytes.split(|&byte| byte == b'\n') {
        match line.strip_prefix(b"@tp1.") {
            Some(rest) => {
                let start = mended.len();
                let body = rest.iter().take_while(|&&byte| byte != b'.');
                let digit = |&byte: &u8| {
                    if DIGITS.contains(&byte) { byte } else { DIGITS[usize::from(byte % 64)] }
                };
                mended.extend(b"@tp1.".iter().copied().chain(body.map(digit)));
                let checksum = crc32fast::hash(&mended[start..]);
                mended.push(b'.');
                mended.extend((0..5).map(|place| DIGITS[(checksum >> (6 * place)) as usize % 64]));
            }
            None => mended.extend(line),
        }
        mended.push(b'\n');
    }
    mended.pop();
    mended
}
