#!/bin/sh
# Builds a guest's disk, kernel and initrd in the current directory. It runs as root of a user namespace, with SUITE,
# ARCH, PACKAGES, MIRROR and NPM set, and NODE if the suite's own Node is too old.
set -eu
here=$(dirname "$0")
root=$PWD/root
trap 'rm -rf --one-file-system "$root"' EXIT

# The kernel is only unpacked, because installing it would build a large initramfs.
add_kernel='mkdir "$1/build" && cd "$1/build" && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" &&
  apt-get -qq download $(apt-cache depends linux-image-$ARCH | awk "/Depends:/ { print \$2 }") &&
  dpkg-deb -x linux-image-*.deb kernel && rm linux-image-*.deb'

bootstrap() {
  mmdebstrap --mode=root --format=directory --architectures="$ARCH" --skip=check/qemu --include="$PACKAGES" \
    --aptopt='APT::Sandbox::User "root"' "$@" "$SUITE" "$root" $MIRROR
}

if [ "$ARCH" = arm64 ] && [ "$(uname -m)" != aarch64 ]; then
  # An emulated dpkg is very slow, so the packages are only unpacked.
  bootstrap --variant=extract --include='?essential' --include=mawk,passwd --extract-hook="$add_kernel"
  # Runs the image's programs through qemu-user. Since Linux 6.7 a user namespace can have its own binfmt_misc.
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  grep '^:' /usr/lib/binfmt.d/qemu-aarch64.conf > /proc/sys/fs/binfmt_misc/register
  touch "$root/dev/null"
  mount --bind /dev/null "$root/dev/null"
  mount -t proc proc "$root/proc"
  cat "$here/configure-unpacked.sh" "$here/set-up-image.sh" | chroot "$root" sh -eu
  umount -l "$root/dev/null" "$root/proc"
else
  bootstrap --variant=apt --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook="$add_kernel" --customize-hook="chroot \"\$1\" sh -eu < '$here/set-up-image.sh'"
fi

mv "$root"/build/kernel/boot/vmlinuz-* kernel
mv "$root/build/initrd" initrd
rm -rf "$root/build"

# Debian's npm is 300 packages, and Debian 12's Node is too old, so these come from this machine.
mkdir -p "$root/usr/local/lib/node_modules"
cp -r "$NPM" "$root/usr/local/lib/node_modules/npm"
ln -s ../lib/node_modules/npm/bin/npm-cli.js "$root/usr/local/bin/npm"
[ -z "$NODE" ] || cp "$NODE" "$root/usr/local/bin/node"

ssh-keygen -q -t ed25519 -N '' -C '' -f key
cp key.pub "$root/etc/ssh/authorized_keys"
mke2fs -q -t ext4 -E lazy_itable_init=0,nodiscard -d "$root" disk 8G
