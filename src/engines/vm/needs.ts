// Whether saved memory can be resumed here.

import { PawlError } from '../../model/errors.ts'
import type { MemoryNeeds } from '../../protocol/api.ts'
import { SUPERVISOR_PROTOCOL } from '../../protocol/supervisor.ts'
import { whyNotKvm } from './accelerator.ts'
import type { Image } from './images/catalog.ts'
import { cpuName, type Hardware, MACHINE, qemuVersion } from './qemu/hardware.ts'

/** What a host must have to resume a guest's saved memory. */
export interface Needs extends Hardware, MemoryNeeds {
  system: Image
  image: Image
}

export function needsOf(hardware: Hardware, system: Image, image: Image): Needs {
  const cpu = cpuName(hardware.accelerator)
  return { ...hardware, qemu: qemuVersion(), machine: MACHINE, cpu, protocol: SUPERVISOR_PROTOCOL, system, image }
}

/** Why this host cannot resume the memory, as words that follow "its memory …". Undefined if it can. */
export function whyUnmet(needs: Needs): string | undefined {
  let here: Needs
  try {
    here = needsOf(needs, needs.system, needs.image)
  } catch (error) {
    if (error instanceof PawlError) return `was saved by QEMU ${needs.qemu}, and ${error.message}`
    throw error
  }
  const noKvm = needs.accelerator === 'kvm' && whyNotKvm()
  if (noKvm) return `was saved with KVM, and ${noKvm}`
  const names = { qemu: 'QEMU', machine: 'the machine', cpu: 'the CPU', protocol: 'supervisor protocol' }
  const differing = (Object.keys(names) as (keyof typeof names)[]).find((name) => needs[name] !== here[name])
  return differing && `needs ${names[differing]} ${needs[differing]}, and here it is ${here[differing]}`
}
