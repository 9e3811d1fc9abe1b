// The virtual hardware that a guest runs on. Saved memory can be resumed only on exactly the same.
import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { readFileSync, statSync } from 'node:fs'
import { PawlError } from '../../../model/errors.ts'
import { beyondLimit, GUEST_CPUS, LEAST_GUEST_MEMORY } from '../../../model/limits.ts'
import { formatBytes, GiB, MiB } from '../../../model/units.ts'
import { PORTS } from '../../../protocol/guest.ts'
import type { Resources } from '../../../protocol/live.ts'
import { needTool } from '../tools.ts'

export type Accelerator = 'kvm' | 'tcg'

export interface Hardware {
  accelerator: Accelerator
  cpus: number
  /** Bytes. */
  memory: number
}

/** The hardware's version. Increase it when the devices below, or the EROFS bytes written for a tree, change. */
export const MACHINE = 'microvm-1'
export const CONSOLE = 'console'
export const DISK_BYTES = 64 * GiB
const USUAL = { cpus: 1, memory: 1 * GiB }
/** The CPU for emulation, without fast string moves, which QEMU does a byte at a time, or slow five-level paging. */
const EMULATED_CPU = 'max,erms=off,fsrm=off,la57=off'
const versions = new Map<string, string>()

export function sizeFor({ cpus = USUAL.cpus, memory = USUAL.memory }: Resources): Omit<Hardware, 'accelerator'> {
  if (memory < LEAST_GUEST_MEMORY)
    throw beyondLimit(`a virtual machine needs at least ${formatBytes(LEAST_GUEST_MEMORY)} of memory`)
  if (cpus > GUEST_CPUS) throw beyondLimit(`a virtual machine has at most ${GUEST_CPUS} cores`)
  return { cpus: Math.ceil(cpus), memory: Math.ceil(memory / (2 * MiB)) * 2 * MiB }
}

export function qemuProgram(): string {
  return needTool('qemu-system-x86_64')
}

/** QEMU's major and minor version, such as `7.2`. Releases that share it save device state in the same format. */
export function qemuVersion(): string {
  const program = qemuProgram()
  const build = `${program} ${statSync(program).ctimeMs}`
  const version =
    versions.get(build) ?? /version (\d+\.\d+)/.exec(execFileSync(program, ['--version'], { encoding: 'latin1' }))?.[1]
  if (!version) throw new PawlError('unsupported', `${program} does not say which version of QEMU it is`)
  versions.set(build, version)
  return version
}

export function cpuName(accelerator: Accelerator): string {
  if (accelerator === 'tcg') return EMULATED_CPU
  const features = createHash('sha256').update(cpuField('flags')).digest('hex').slice(0, 8)
  return `${cpuField('model name')} with features ${features}`
}

/**
 * QEMU's arguments for the machine, with paths relative to its working directory. A template gets dummies for all disks
 * but `system`.
 */
export function machineArguments({ accelerator, cpus, memory }: Hardware, isTemplate: boolean): string[] {
  const drive = (name: string, options: string): string[] => [
    '-drive',
    `if=none,id=${name},${isTemplate && name !== 'system' ? 'driver=null-co,read-zeroes=on' : `file=${name},format=raw,file.locking=off`}${options}`,
    '-device',
    `virtio-blk-device,drive=${name},serial=${name}`,
  ]
  const port = (name: string): string[] => [
    ...['-chardev', `socket,id=${name},path=${name}.sock,server=on,wait=off`],
    ...['-device', `virtserialport,chardev=${name},name=${name}`],
  ]
  return [
    ...['-nodefaults', '-no-user-config', '-display', 'none', '-no-reboot', '-no-shutdown'],
    ...['-sandbox', 'on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny'],
    ...['-M', 'microvm,rtc=on,memory-backend=ram,suppress-vmdesc=on', '-m', `${memory / MiB}M`, '-smp', String(cpus)],
    ...(accelerator === 'kvm'
      ? ['-accel', 'kvm', '-cpu', 'host']
      : ['-accel', 'tcg,tb-size=128', '-cpu', EMULATED_CPU]),
    // Neither file is written: pages go to private memory, and blocks to an overlay that ends with the process.
    ...['-object', `memory-backend-file,id=ram,size=${memory},mem-path=ram,share=off`],
    ...['system', 'image', 'snapshot'].flatMap((name) => drive(name, ',readonly=on')),
    ...drive('work', isTemplate ? '' : ',snapshot=on'),
    ...['-device', 'virtio-serial-device,max_ports=4', ...Object.values(PORTS).flatMap(port)],
    ...['-chardev', `ringbuf,id=${CONSOLE},size=32768`, '-serial', `chardev:${CONSOLE}`],
    ...['-global', 'migration.send-configuration=off'],
  ]
}

export function bootArguments(accelerator: Accelerator): string[] {
  const emulated = [
    // An emulated kernel cannot measure its clock, and may hang trying. The host's `bogomips` is twice the rate.
    `tsc_early_khz=${Math.round(500 * Number(cpuField('bogomips')))} tsc=reliable no_timer_check mitigations=off`,
    // QEMU must translate code that is new or has moved. That costs the supervisor more than JIT compilation gains.
    'norandmaps NODE_FLAGS="--jitless --no-flush-bytecode"',
  ]
  const line = ['console=ttyS0 quiet panic=-1 reboot=t audit=0', ...(accelerator === 'tcg' ? emulated : [])].join(' ')
  return ['-kernel', 'kernel', '-initrd', 'initrd', '-append', line]
}

function cpuField(name: string): string {
  return new RegExp(`^${name}\\s*: (.*)$`, 'm').exec(readFileSync('/proc/cpuinfo', 'latin1'))?.[1] ?? ''
}
