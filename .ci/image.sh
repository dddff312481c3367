# Build the Dockerfile with buildah on a debootstrap base, which needs no engine and no registry, and serve from it.
. /etc/os-release
builder() { buildah --root "$WORK/storage" --runroot "$WORK/storage.run" --storage-driver vfs "$@"; }
export BUILDAH_ISOLATION=chroot
base=$WORK/base
if [ ! -d "$base" ]; then
  debootstrap --variant=minbase "$VERSION_CODENAME" "$base.part" >/dev/null
  # The base trusts what this machine trusts, in case its packages come through a mirror.
  cp /etc/ssl/certs/ca-certificates.crt "$base.part/etc/trusted.crt"
  mv "$base.part" "$base"
fi
container=$(builder from scratch)
builder add -q "$container" "$base" /
builder config --env PIP_CERT=/etc/trusted.crt --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$container"
builder commit -q --rm "$container" debootstrap >/dev/null
builder bud -q --pull-never --format docker --build-arg BASE_IMAGE=localhost/debootstrap -f deploy/Dockerfile -t poolhouse . >"$WORK/image.log"
trap 'builder rm --all >/dev/null; builder rmi --all >/dev/null' EXIT

builder inspect --type image poolhouse >"$WORK/image.json"
python -m tests.system.image "$WORK/image.json" "$(builder mount "$(builder from --pull-never poolhouse)")"
