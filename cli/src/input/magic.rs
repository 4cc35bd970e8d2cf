//! Telling kinds of file by their first bytes.

pub const RECORDING_START: &str = "This is a recording of tickprof.";
pub const PDB_MAGIC: &[u8] = b"Microsoft C/C++ MSF 7.00";
const MAGICS: [&[u8]; 7] = [
    b"\x7fELF",
    b"MZ",
    b"\xcf\xfa\xed\xfe",
    b"\xce\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",
    b"\xca\xfe\xba\xbf",
    PDB_MAGIC,
];

/// Whether a file that starts with these bytes is an ELF, PE, Mach-O or PDB file.
pub fn is_binary(start: &[u8]) -> bool {
    // Two letters are too few to tell a PE file from a log.
    let is_text = start.starts_with(b"MZ") && !start.iter().take(64).any(|&byte| byte == 0);
    MAGICS.iter().any(|magic| start.starts_with(magic)) && !is_text
}
