//! Tunes the C library's allocator.

/// glibc gives threads separate heaps, and what one heap frees is of no use to the others. With
/// 10,000 queries that wastes a tenth of the memory. Must be called before any thread starts.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "no safe crate wraps mallopt")]
pub fn share_one_heap() {
    // SAFETY: the call takes no pointer, and no other thread allocates yet.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

#[cfg(not(target_env = "gnu"))]
pub fn share_one_heap() {}
