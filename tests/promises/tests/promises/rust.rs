//! The release's ports in Rust. Its other examples are this package's doctests.

use xtask::arch::Arch;
use xtask::kernel::check_port;

use crate::release;

#[test]
fn the_release_s_ports_compile_without_a_warning() {
    check_port(&release::path("release/kernel.rs"), &Arch::ALL.map(Arch::triple)).unwrap();
}
