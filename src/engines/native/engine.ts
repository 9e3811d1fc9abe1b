import type { Preserved } from '../../protocol/live.ts'
import type { Engine } from '../engine.ts'
import { limitGroups, removeGroups } from './cgroups.ts'
import { findSupervisor, killSupervisor } from './launch.ts'

const FILES: Preserved = { files: true, processes: false, terminals: false, reboot: true }
const IN_MEMORY: Preserved = { files: true, processes: true, terminals: true, reboot: false }

export const nativeEngine: Engine = {
  name: 'native',
  preserves: { fork: FILES, stop: FILES, pause: IN_MEMORY, resize: IN_MEMORY },
  find: findSupervisor,
  pause: ({ channel }) => channel.call('freeze', { frozen: true }),
  resume: ({ channel }) => channel.call('freeze', { frozen: false }),
  async limit({ directory, channel }, resources) {
    const { files, obstacle } = limitGroups(directory, resources)
    if (files.length > 0) await channel.call('enclose', { files })
    return obstacle
  },
  abort: killSupervisor,
  release: removeGroups,
}
