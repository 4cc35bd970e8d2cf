//! Part of namesakes.rs.

#[inline(always)]
pub fn poll() {
    super::store(0x5ca1_ab03);
}
