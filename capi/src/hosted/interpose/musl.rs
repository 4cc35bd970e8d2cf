//! Having musl's loader pass this library over, in a program that no stand-in has seen start: one
//! that a static program or Go starts, or that is preloaded by hand.
//!
//! It would end that program, for want of glibc's symbols. But it takes a library that defines these
//! two for another copy of the C library, and drops it. Under glibc both do what the originals do.

use core::ffi::{c_int, c_void};

use super::original::stand_in;

type Word = *mut c_void;

unsafe extern "C" {
    static mut _IO_2_1_stdin_: c_void;
}

#[unsafe(export_name = "stdin")]
static mut STDIN: Word = &raw mut _IO_2_1_stdin_;

// It ends in a jump to the original, and so is in no stack.
stand_in! {
    fn __libc_start_main(main: Word, count: c_int, words: Word, init: Word, fini: Word,
                         loader_fini: Word, stack_end: Word) -> c_int, else libc::abort(),
    |start| start(main, count, words, init, fini, loader_fini, stack_end);
}
