# Runs inside an image whose packages were only unpacked. It does the little of their install scripts that a guest needs.
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
cp /usr/share/libc-bin/nsswitch.conf /usr/share/base-files/profile /etc/
mkdir -p /usr/local/bin /mnt /opt /srv
ldconfig
ln -s mawk /usr/bin/awk
ln -s which.debianutils /usr/bin/which
pwconv
systemd-sysusers

echo 'auth required pam_unix.so' > /etc/pam.d/common-auth
echo 'account required pam_unix.so' > /etc/pam.d/common-account
echo 'password required pam_unix.so' > /etc/pam.d/common-password
echo 'session required pam_unix.so' > /etc/pam.d/common-session-noninteractive
printf 'session required pam_unix.so\nsession required pam_systemd.so\n' > /etc/pam.d/common-session

cp /usr/share/openssh/sshd_config /etc/ssh/
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
systemctl enable ssh.service
