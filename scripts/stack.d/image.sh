# shellcheck shell=bash
# The Dockerfile's image, built by buildah with no daemon and no registry.
#
# Its base images are stand-ins, made from a minimal Debian and this machine's Rust. The result stays in $IMAGE_DIR:
# root/ is its file system, config.json its settings, and `daemon` runs it for another suite, as DAEMON_BINARY.

IMAGE_DIR=$CACHE/image

image_fetch() {
  debian_fetch
  need_packages buildah jq
}

# image_build [BINARY]: with a binary, that takes the place of the stage that compiles.
image_build() {
  local flags=(--build-arg BUILD_IMAGE=localhost/rust --build-arg RUN_IMAGE=localhost/debian) container
  image_fetch
  mkdir -p "$IMAGE_DIR/tmp"
  container=$(image_buildah from scratch)
  image_buildah add --quiet "$container" "$CACHE/debian" / >/dev/null
  image_buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  image_buildah commit --quiet "$container" localhost/debian >/dev/null
  image_buildah config --env PATH=/rust/bin:/usr/sbin:/usr/bin --env CARGO_HOME=/cargo --env CARGO_NET_OFFLINE=true \
    "$container"
  image_buildah commit --quiet --rm "$container" localhost/rust >/dev/null
  if (($#)); then
    install -D -s "$1" "$STACK_DIR/compiled/out/bin/spark-offset-sync"
    flags+=(--build-context "compile=$STACK_DIR/compiled")
  else
    local registry=${CARGO_HOME:-$HOME/.cargo}/registry
    (cd "$ROOT" && cargo fetch --locked)
    flags+=(--volume "$(rustc --print sysroot):/rust:ro" --volume "$registry/index:/cargo/registry/index:ro"
      --volume "$registry/cache:/cargo/registry/cache:ro")
  fi
  image_buildah build --isolation chroot --pull-never "${flags[@]}" --tag localhost/spark-offset-sync "$ROOT" >&2
  image_unpack
}

image_unpack() {
  local container
  container=$(image_buildah from --pull-never localhost/spark-offset-sync)
  rm -rf "$IMAGE_DIR/root"
  cp -a "$(image_buildah mount "$container")" "$IMAGE_DIR/root"
  image_buildah inspect --type image localhost/spark-offset-sync | jq .OCIv1.config >"$IMAGE_DIR/config.json"
  image_buildah rm "$container" >/dev/null
  printf '#!/bin/bash\nexec %q %q mapped "$@"\n' "$ROOT/tests/image/enter" "$IMAGE_DIR" |
    install /dev/stdin "$IMAGE_DIR/daemon"
}

# Cache mounts live under TMPDIR, so a second build compiles only what changed.
image_buildah() {
  TMPDIR=$IMAGE_DIR/tmp buildah --storage-driver vfs --root "$STACK_DIR/buildah" --runroot "$STACK_DIR/buildah.run" "$@"
}
