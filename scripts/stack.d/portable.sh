# shellcheck shell=bash
# The tools that make the portable build, and an old glibc to run it under.

# That of RHEL 7. Amazon Linux 2 has 2.26, and RHEL 8 has 2.28.
PORTABLE_GLIBC=2.17

portable_fetch() { fetch_python portable-tools ziglang==0.17.1 cargo-zigbuild==0.24.1 wheel==0.48.0; }

old-glibc_fetch() { fetch_conda "glibc-$PORTABLE_GLIBC" "sysroot_linux-64=$PORTABLE_GLIBC"; }
