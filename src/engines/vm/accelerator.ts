// Chooses KVM where a guest really boots with it, and emulation otherwise. /dev/kvm can exist and still hang a stock
// kernel.
import { accessSync, constants, existsSync, readFileSync, writeFileSync } from 'node:fs'
import { release } from 'node:os'
import { PawlError, tolerate } from '../../model/errors.ts'
import { cachePath } from './cache.ts'
import { type Accelerator, qemuVersion } from './qemu/hardware.ts'

const DEVICE = '/dev/kvm'
const KVM_TRIAL = 'kvm-failed'

/** The reason not to use KVM, or undefined if it is worth trying. */
export function whyNotKvm(): string | undefined {
  const chosen = process.env.PAWL_ACCELERATOR
  if (chosen && chosen !== 'kvm' && chosen !== 'tcg')
    throw new PawlError('invalid', `PAWL_ACCELERATOR is kvm or tcg, and not ${JSON.stringify(chosen)}`)
  if (chosen === 'tcg') return 'PAWL_ACCELERATOR says so'
  if (!existsSync(DEVICE)) return `there is no ${DEVICE}`
  if (!tolerate(['EACCES', 'EPERM'], () => accessSync(DEVICE, constants.R_OK | constants.W_OK) ?? true))
    return `you may not use ${DEVICE} (usually the group kvm may: \`sudo usermod -aG kvm $USER\`)`
  const hasFailed = !chosen && tolerate(['ENOENT'], () => readFileSync(cachePath(KVM_TRIAL), 'utf8')) === setting()
  return hasFailed ? 'a guest did not boot with KVM here' : undefined
}

export function bestAccelerator(): Accelerator {
  return whyNotKvm() ? 'tcg' : 'kvm'
}

/** Remembers that a guest did not boot with KVM. KVM is tried again once the kernel or QEMU changes. */
export function noteKvmFailure(): void {
  writeFileSync(cachePath(KVM_TRIAL), setting())
}

export function describeAccelerator(): string {
  const why = whyNotKvm()
  return why ? `QEMU emulates the guest, which is many times slower than KVM: ${why}` : 'QEMU runs the guest with KVM'
}

function setting(): string {
  return `Linux ${release()}, QEMU ${qemuVersion()}\n`
}
