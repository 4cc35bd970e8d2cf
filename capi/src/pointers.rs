//! Arguments that C passes by pointer. Each is a type, so that the promise which the header asks
//! of the caller is relied on in one place.

use core::ffi::{c_char, c_void};
use core::slice;

use crate::error::Failure;

/// Null, or text with a terminator that lasts for the call. Only C can make one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn get(&self) -> Result<&str, Failure> {
        str::from_utf8(self.bytes()?).map_err(|_| Failure::Invalid)
    }

    pub fn bytes(&self) -> Result<&[u8], Failure> {
        if self.is_null() {
            return Err(Failure::Invalid);
        }
        let mut length = 0;
        // SAFETY: the text is readable up to its terminator. A volatile read keeps the loop from
        // becoming a call to `strlen`, which a kernel may lack.
        while unsafe { self.0.add(length).read_volatile() } != 0 {
            length += 1;
        }
        // SAFETY: these bytes were just read.
        Ok(unsafe { slice::from_raw_parts(self.0.cast(), length) })
    }
}

/// Null, or the start of an array that lasts for the call. Only C can make one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Array<T>(*const T);

impl<T> Array<T> {
    /// # Safety
    /// `length` is the one that C gave with this array.
    pub unsafe fn get(&self, length: usize) -> Result<&[T], Failure> {
        match length {
            0 => Ok(&[]),
            _ if self.0.is_null() => Err(Failure::Invalid),
            // SAFETY: C gave this pointer and length together.
            _ => Ok(unsafe { slice::from_raw_parts(self.0, length) }),
        }
    }
}

/// What C wants passed back to one of its callbacks, which may trust it. Only C can make one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(*mut c_void);

/// C's way of leaving a number out is 0.
pub fn given<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

/// Words that later versions will give a meaning to, so none but zero may be accepted now.
#[repr(transparent)]
pub struct Reserved<const WORDS: usize>([usize; WORDS]);

impl<const WORDS: usize> Reserved<WORDS> {
    pub fn is_zero(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }
}
