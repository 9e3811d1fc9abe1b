// Tells a workspace's supervisor which paths to close, as its rules now stand.

import { cliIn, prose } from '../model/hints.ts'
import { readable } from '../model/paths.ts'
import type { Gate } from '../model/rules.ts'
import { abridge } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import { shownPath } from '../tree/layout.ts'
import type { WorkingCopy, Workspace } from '../workspace/index.ts'
import { gatesForAbsent } from './absent.ts'
import { gatesOf, homeOf, mountRules } from './gates.ts'
import { hardLinkNotices } from './hard-links.ts'

/** Like `raiseGates`, but queues the notices for the next command or rule change. */
export async function raiseGatesQuietly(workspace: Workspace, workingCopy: WorkingCopy): Promise<void> {
  const notices = await raiseGates(workspace, workingCopy)
  workingCopy.inForce.queueNotices(notices)
}

export async function raiseGates(workspace: Workspace, workingCopy: WorkingCopy): Promise<Notice[]> {
  const { workingState, subject, engine } = workspace
  const own = gatesOf(workspace)
  if (workingCopy.inForce.gates === own) return workingCopy.inForce.takeNotices()
  const home = workingState.disk?.world.builtHome ? homeOf(workspace) : undefined
  const before = new Set(workingCopy.inForce.gates?.map(({ path }) => path))
  const { behind } = await workingCopy.channel.call('gate', {
    gates: [...gatesForAbsent(workspace), ...(engine.usesHostSystem ? own : own.map(unshare))],
    home: home?.entries,
  })
  workingCopy.inForce.noteHomeBuilt(home)
  workingCopy.inForce.noteGatesRaised(own)

  const notices = workingCopy.inForce.takeNotices()
  const stop = prose`restart it with ${cliIn(subject)`stop`}, which keeps its files`
  if (behind.length > 0) {
    const message = `processes of step ${abridge(behind.map(String))} in ${workspace.name} were past a new rule already: they are in the directory, have the file open, or have mounts of their own`
    notices.push(
      worded({ code: 'rule-not-enforced', message, hint: prose`end them with ${cliIn(subject)`kill STEP`}` }),
    )
  }
  if (!workingCopy.idle && JSON.stringify(workingState.disk?.mountRules) !== JSON.stringify(mountRules(workspace)))
    notices.push(
      worded({
        code: 'rule-not-enforced',
        message: `a \`hide\` or \`allow\` outside the project takes full effect once nothing runs in ${workspace.name}`,
        hint: stop,
      }),
    )
  const unshared = own.filter(({ path, rule }) => rule === 'share' && !engine.usesHostSystem && !before.has(path))
  if (unshared.length > 0) {
    const names = abridge(unshared.map(({ path }) => readable(shownPath(workspace.layout, path))))
    notices.push({
      code: 'rule-not-enforced',
      message: `a virtual machine shares nothing with the host, so \`share\` only allows ${names}`,
    })
  }
  if (workspace.seesHost) notices.push(...hardLinkNotices(workspace.layout, own, before))
  return notices
}

function unshare(gate: Gate): Gate {
  return gate.rule === 'share' ? { ...gate, rule: 'allow' } : gate
}
