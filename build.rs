//! Gives the linker `src/layout.ld` in a release build.

fn main() {
    println!("cargo::rerun-if-changed=src/layout.ld");
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        // The path is relative, since checkouts may share a target folder and so this output.
        println!("cargo::rustc-link-arg-bins=-Wl,-T,src/layout.ld");
    }
}
