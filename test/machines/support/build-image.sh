#!/bin/sh
# Builds a guest's disk, kernel and initrd in the current directory. It runs as root of a user namespace, with SUITE,
# ARCH, PACKAGES, MIRROR and NPM set, and NODE if the suite's own Node is too old.
set -eu
here=$(dirname "$0")
root=$PWD/root
trap 'rm -rf --one-file-system "$root"' EXIT

# Runs the image's programs through qemu-user. Since Linux 6.7 a user namespace can have its own binfmt_misc.
if [ "$ARCH" = arm64 ] && [ "$(uname -m)" != aarch64 ]; then
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  grep '^:' /usr/lib/binfmt.d/qemu-aarch64.conf > /proc/sys/fs/binfmt_misc/register
fi

# The kernel is only unpacked, because installing it would build a large initramfs.
mmdebstrap --mode=root --variant=apt --format=directory --architectures="$ARCH" --skip=check/qemu --include="$PACKAGES" \
  --aptopt='APT::Sandbox::User "root"' --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook='mkdir "$1/build" && cd "$1/build" && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" &&
    apt-get -qq download $(apt-cache depends linux-image-$ARCH | awk "/Depends:/ { print \$2 }") &&
    dpkg-deb -x linux-image-*.deb kernel && rm linux-image-*.deb' \
  --customize-hook="chroot \"\$1\" sh -eu < '$here/set-up-image.sh'" \
  "$SUITE" "$root" $MIRROR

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
