//! Hands libFuzzer's inputs to the target that `FUZZ_TARGET` names. Run it with `scripts/fuzz`.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use spark_offset_sync::fuzzing::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
    TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names a target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET(input, Path::new("scratch"));
});
