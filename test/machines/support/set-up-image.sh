# Runs inside a new image: adds the user, the network and sshd's settings, and makes an initrd that mounts /dev/vda.
useradd --create-home --shell /bin/bash --password '*' user
printf '[user]\nname = Test\nemail = test@example.invalid\n' > /home/user/.gitconfig
chown user: /home/user/.gitconfig
echo guest > /etc/hostname
printf '127.0.0.1 localhost guest\n::1 localhost\n' > /etc/hosts
echo '/dev/vda / ext4 defaults 0 1' > /etc/fstab
: > /etc/resolv.conf
systemd-machine-id-setup

cat > /etc/ssh/sshd_config.d/guest.conf << END
AuthorizedKeysFile /etc/ssh/authorized_keys
MaxSessions 100
SetEnv PATH=/home/user/.local/bin:/usr/local/bin:/usr/bin:/usr/sbin LANG=C.UTF-8
END

# The harness waits for this unit's line on the console.
cat > /etc/systemd/system/ready.service << END
[Unit]
After=ssh.service systemd-logind.service systemd-user-sessions.service
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'busybox ip address add 10.0.2.15/24 dev eth0; busybox ip link set eth0 up; echo guest is ready > /dev/console'
[Install]
WantedBy=multi-user.target
END
systemctl enable ready.service

# These cost time under emulation, and no test needs them.
systemctl mask user@0.service getty.target apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
  e2scrub_all.timer e2scrub_reap.service fstrim.timer systemd-tmpfiles-clean.timer ldconfig.service \
  systemd-hwdb-update.service systemd-journal-catalog-update.service

modules=$(find /build/kernel -type d -path '*/lib/modules/*' -prune)
release=$(basename "$modules")
(cd "$modules/kernel" && rm -rf sound && find drivers -type f | grep -vE 'virtio|failover|/(loop|dummy|tun|veth)\.ko' | xargs rm)
mkdir -p /usr/lib/modules
mv "$modules" /usr/lib/modules/
cp /build/kernel/boot/config-* /boot/
depmod "$release"

mkdir -p /build/early/dev /build/early/root
cd /build/early
cp "$(command -v busybox)" .
printf '#!/busybox sh\n/busybox mount -t devtmpfs dev /dev\n' > init
for module in $(modprobe -a -S "$release" --show-depends virtio_pci virtio_blk virtio_net crc32c_generic ext4 |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
  name=$(basename "$module" .xz)
  case $module in *.xz) busybox xzcat "$module" ;; *) cat "$module" ;; esac > "$name"
  echo "/busybox insmod /$name" >> init
done
cat >> init << END
/busybox mount -t ext4 -o ro /dev/vda /root
/busybox mount -o move /dev /root/dev
exec /busybox switch_root /root /sbin/init
END
chmod +x init
find . | busybox cpio -o -H newc > /build/initrd
