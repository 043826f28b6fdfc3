# shellcheck shell=bash
# A minimal Debian in $CACHE/debian, from which the virtual machine and the base images are made.

DEBIAN_RELEASE=bookworm

debian_fetch() {
  ((EUID == 0)) || die "making a Debian root folder needs root. Run this suite as root"
  need_packages debootstrap debian-archive-keyring
  fetch_once debian download_debian "$DEBIAN_RELEASE"
}

# Like Debian's slim image, it has no manuals, translations or package lists.
download_debian() {
  debootstrap --variant=minbase "$1" "$2"
  printf '%s\n' force-unsafe-io >"$2/etc/dpkg/dpkg.cfg.d/fast"
  printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$2/usr/sbin/policy-rc.d"
  rm -rf "$2"/var/cache/apt/{*.bin,archives/*.deb} "$2"/var/lib/apt/lists/* "$2"/usr/share/{doc,info,locale,man}/*
}

# debian_in ROOT COMMAND...: runs a command inside such a folder.
debian_in() {
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive "$(command -v chroot)" "$@"
}
