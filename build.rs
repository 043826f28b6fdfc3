//! Gives the linker `src/layout.ld` in a release build.

fn main() {
    println!("cargo::rerun-if-changed=src/layout.ld");
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        println!("cargo::rustc-link-arg-bins=-Wl,-T,{}/src/layout.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
