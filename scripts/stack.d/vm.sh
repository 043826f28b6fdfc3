# shellcheck shell=bash
# Debian with a real systemd, under qemu's software emulation, so that it needs no KVM.

vm_fetch() {
  [[ $(dpkg --print-architecture) == amd64 ]] || die "the virtual machine needs an amd64 host"
  debian_fetch
  need_packages qemu-system-x86 e2fsprogs socat
  fetch_once vm download_vm "$DEBIAN_RELEASE"
}

# The kernel is unpacked, not installed: it boots from NVMe without an initrd.
download_vm() {
  local guest=$2 kernel
  cp -a "$CACHE/debian" "$guest"
  debian_in "$guest" apt-get -qq update
  debian_in "$guest" apt-get -qq install -y --no-install-recommends systemd iproute2 kmod socat
  kernel=$(debian_in "$guest" apt-cache depends linux-image-cloud-amd64 | sed -n 's/ *Depends: //p')
  debian_in "$guest" apt-get -qq download "$kernel"
  dpkg-deb --fsys-tarfile "$guest/$kernel"_*.deb | tar -x --keep-directory-symlink -C "$guest"
  debian_in "$guest" depmod "${kernel#linux-image-}"
  rm "$guest/$kernel"_*.deb "$guest/usr/sbin/policy-rc.d"
}

# vm_start PORT PACKAGE...: boots with the packages in /packages, and with what the first one depends on installed.
# All that the machine can reach is the host's 127.0.0.1:PORT, at that same address. Exports VM_SOCKET, which
# takes a script as a line of base64, and answers with the exit code, a space and the output in base64.
vm_start() {
  local port=$1 guest=$STACK_DIR/vm.root disk=$STACK_DIR/vm.img
  vm_fetch
  cp -a "$CACHE/vm" "$guest"
  {
    debian_in "$guest" apt-get -qq update
    debian_in "$guest" apt-get -qq satisfy -y --no-install-recommends "$(dpkg-deb --field "$2" Depends)"
  } >"$STACK_DIR/vm.apt" 2>&1 || die "could not install what $2 depends on: $(tail -n 20 "$STACK_DIR/vm.apt")"
  install -D -m 644 -t "$guest/packages" "${@:2}"
  install "$ROOT/tests/systemd/guest/agent" "$guest/usr/local/bin"
  install -m 644 "$ROOT/tests/systemd/guest/agent.service" "$guest/etc/systemd/system"
  echo '127.0.0.1 localhost' >"$guest/etc/hosts"
  : >"$guest/etc/resolv.conf"
  mkfs.ext4 -q -O ^has_journal -d "$guest" "$disk" 2G >/dev/null
  rm -rf "$guest"
  stack_export VM_SOCKET "$STACK_DIR/vm.socket"
  stack_run vm qemu-system-x86_64 -accel tcg -m 768 -nodefaults -display none -no-reboot \
    -kernel "$CACHE"/vm/boot/vmlinuz-* -append "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 \
      mitigations=off init=/lib/systemd/systemd systemd.unit=agent.service FORWARDED_PORT=$port" \
    -drive "file=$disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=disk \
    -netdev "user,id=net,restrict=on,ipv6=off,guestfwd=tcp:10.0.2.100:$port-cmd:socat STDIO TCP:127.0.0.1:$port" \
    -device virtio-net-pci,netdev=net,romfile= -serial stdio -serial "unix:$VM_SOCKET,server=on,wait=off"
  stack_wait_log vm 'The agent is ready'
}
