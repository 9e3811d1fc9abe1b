// QEMU's command line for a guest. It always emulates, because /dev/kvm can exist and still hang a stock kernel.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'

/** An emulated kernel cannot measure its clock, and may hang trying. The host's `bogomips` is twice the rate. */
const KHZ = Math.round(500 * Number(/^bogomips\s*: (.*)$/im.exec(readFileSync('/proc/cpuinfo', 'latin1'))?.[1]))

/** Each CPU lacks the features that QEMU is slow at. */
const BOARDS = {
  amd64: {
    program: 'qemu-system-x86_64',
    flags: ['-M', 'q35,sata=off,smbus=off', '-cpu', 'max,erms=off,fsrm=off,la57=off'],
    line: `console=ttyS0 tsc_early_khz=${KHZ} tsc=reliable no_timer_check`,
  },
  arm64: { program: 'qemu-system-aarch64', flags: ['-M', 'virt', '-cpu', 'cortex-a72'], line: 'console=ttyAMA0' },
}

/** QEMU must translate code again whenever it has moved, so addresses are not randomised. */
const LINE = 'quiet mitigations=off norandmaps cryptomgr.notests net.ifnames=0 systemd.default_timeout_start_sec=900'

/** Gives the program and its arguments. Paths are relative to the guest's directory, and the console is stdout. */
export function qemuCommand({ arch, image, cpus, memory, disks, share, port, kernelArguments }) {
  const { program, flags, line } = BOARDS[arch]
  // With `unsafe` QEMU still hands flushed data to the host, so only a crash of the host would lose it.
  const drives = ['root', ...disks].flatMap((name) => [
    ...['-drive', `if=none,id=${name},file=${name}.qcow2,cache=unsafe`],
    ...['-device', `virtio-blk-pci,drive=${name},serial=${name}`],
  ])
  return [
    // In this namespace the shared files, which are the caller's, belong to the guest's user.
    ...(share ? ['unshare', '--map-user=1000', '--map-group=1000'] : []),
    program,
    ...['-nodefaults', '-no-user-config', '-display', 'none', '-serial', 'stdio', '-accel', 'tcg,tb-size=512'],
    ...[...flags, '-smp', String(cpus), '-m', memory, ...drives],
    ...['-kernel', join(image, 'kernel'), '-initrd', join(image, 'initrd')],
    ...['-append', `${line} ${LINE} ${kernelArguments}`],
    // The guest can reach neither the host nor the network.
    ...['-netdev', `user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:${port}-:22`],
    ...['-device', 'virtio-net-pci,netdev=net,romfile=', '-device', 'virtio-rng-pci'],
    ...(share ? ['-virtfs', 'local,path=share,mount_tag=share,security_model=none'] : []),
  ]
}
