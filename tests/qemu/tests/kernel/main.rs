//! Boots kernel_stub under QEMU and reads its profile with the `tickprof` command.
//!
//! The kernel's side of each test is in `kernel_stub/scenarios`, in a file of the same name.
//! What a test leaves behind is in `target/qemu/<test>/`.

/// Makes a module of tests that call the function `$test` with each of the architectures.
macro_rules! on {
    (all: $($test:ident),+ $(,)?) => {
        $(on!($test: x86_64 X86_64, aarch64 Aarch64, riscv64 Riscv64);)+
    };
    (unmaskable: $($test:ident),+ $(,)?) => {
        $(on!($test: x86_64 X86_64, aarch64 Aarch64);)+
    };
    (narrow: $($test:ident),+ $(,)?) => {
        $(on!($test: i386 I386, riscv32 Riscv32);)+
    };
    ($test:ident: $($name:ident $arch:ident),+) => {
        mod $test {
            $(#[test]
            fn $name() {
                super::$test(xtask::arch::Arch::$arch);
            })+
        }
    };
}

mod addresses;
mod boards;
mod costs;
mod demo;
mod harness;
mod narrow;
mod output;
mod runtime;
mod smp;
mod soak;
mod timing;
mod user;
mod walk;
