//! The runtime's code generator for x86_64.

pub type Function = extern "sysv64" fn(u64);

/// A function with a frame pointer that counts its argument down to zero.
#[rustfmt::skip]
pub const COUNTDOWN: &[u8] = &[
    0x55,                   // push rbp
    0x48, 0x89, 0xe5,       // mov rbp, rsp
    0x48, 0x0f, 0xaf, 0xc0, // imul rax, rax
    0x48, 0xff, 0xcf,       // dec rdi
    0x75, 0xf7,             // jnz to the imul
    0x5d,                   // pop rbp
    0xc3,                   // ret
];
pub const LOOP_OFFSET: u32 = 4;

pub fn flush_instruction_cache(_code: &[u8]) {}
