import { diagnosisOf } from '../../model/errors.ts'
import type { Finding } from '../../protocol/api.ts'
import { describeAccelerator, whyNotKvm } from './accelerator.ts'
import { listImages } from './images/catalog.ts'
import { qemuVersion } from './qemu/hardware.ts'
import { needTool } from './tools.ts'

/** The `doctor` check of the VM engine. It boots nothing. Few need this engine, so a missing part is only a warning. */
export function checkVmEngine(): Finding {
  const check = 'vm engine'
  try {
    const version = qemuVersion()
    if (!listImages().some(({ packages }) => packages)) needTool('mmdebstrap')
    const accelerator = whyNotKvm() ? describeAccelerator() : 'it uses KVM if a guest boots with that'
    return { check, status: 'ok', detail: `version ${version}; ${accelerator}` }
  } catch (error) {
    return { check, status: 'warning', ...diagnosisOf(error) }
  }
}
